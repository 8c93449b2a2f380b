"""Remembered returns, and whether they and the poses still hold."""
