"""Accuracy, per pixel and in 3D, and the baselines to compare it with."""
