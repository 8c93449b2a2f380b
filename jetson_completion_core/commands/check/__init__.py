"""`check`: why a bag does or does not work."""
