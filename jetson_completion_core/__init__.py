"""Dense metric depth from a camera and a sparse LiDAR. Nothing in this package needs ROS."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from .errors import CompletionError

if TYPE_CHECKING:
    from .frame.completer import Completion, DepthCompleter

__all__ = ["Completion", "CompletionError", "DepthCompleter"]
__version__ = "0.3.0"

# Both libraries report usage to their makers unless these are set before they are imported.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")


def __getattr__(name: str) -> Any:
    """Imports late, so that an install without OpenCV gets as far as saying how to fix it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .extras import install_hints

    with install_hints():
        from .frame import completer

    return getattr(completer, name)
