"""`python -m jetson_completion_core`."""

from .commands import main

raise SystemExit(main())
