"""A thin bundle: one without its encoder's public weights, which its first use downloads.

So a package can offer a model on a large frozen encoder, and hold only what was trained.
"""
