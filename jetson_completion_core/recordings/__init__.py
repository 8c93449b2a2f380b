"""Bags: reading and writing them, replaying them through the pipeline, and checking them."""
