"""Dense metric depth from a camera and a sparse LiDAR. Nothing in this package needs ROS."""

from .completer import Completion, DepthCompleter
from .errors import CompletionError

__all__ = ["Completion", "CompletionError", "DepthCompleter"]
__version__ = "0.1.0"
