"""Runs the real node on loopback, for the demo and the soak test."""
