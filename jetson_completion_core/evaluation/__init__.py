"""Scores, timings and the reports made from them."""
