"""`python -m jetson_completion_core`."""

from .commands import program

raise SystemExit(program())
