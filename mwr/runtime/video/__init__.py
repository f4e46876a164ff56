"""From the frames of a video to its faces, their ranks and their tracks."""
