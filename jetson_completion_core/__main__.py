"""`python -m jetson_completion_core`."""

from .cli import main

raise SystemExit(main())
