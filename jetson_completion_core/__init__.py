"""Dense metric depth from a camera and a sparse LiDAR. Nothing in this package needs ROS."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .errors import CompletionError

if TYPE_CHECKING:
    from .completer import Completion, DepthCompleter

__all__ = ["Completion", "CompletionError", "DepthCompleter"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """Imports late, so that an install without OpenCV gets as far as saying how to mend it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .extras import naming_the_cure

    with naming_the_cure():
        from . import completer

    return getattr(completer, name)
