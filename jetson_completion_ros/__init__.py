"""The ROS 2 node around jetson_completion_core. It uses only what Foxy, Humble and Jazzy share."""

import jetson_completion_core  # noqa: F401  It switches telemetry off.
