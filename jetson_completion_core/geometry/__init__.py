"""Transforms, motion, projection and visibility, on arrays alone."""
