"""From PyTorch's weights to a bundle in FP32. Only this part of export needs PyTorch."""
