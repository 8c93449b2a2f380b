"""`python -m jetson_completion_ros --ros-args ...`."""

from .process import main

raise SystemExit(main())
