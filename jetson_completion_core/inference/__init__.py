"""An image and sparse depth in, dense depth out: the completer, its masks and its backends."""
