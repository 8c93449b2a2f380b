"""Measuring latency, memory and power."""
