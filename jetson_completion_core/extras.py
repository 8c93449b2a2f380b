"""The optional packages, by the extra that installs them. setup.py reads this file on its own."""

from __future__ import annotations

import contextlib
import shlex
import sys
from pathlib import Path
from typing import Iterator

# Extra: {module: requirement}.
EXTRAS = {
    "opencv": {"cv2": "opencv-python-headless"},
    "bags": {
        "rosbags": "rosbags>=0.11",
        "mcap": "mcap>=1.6",
        "zstandard": "zstandard",
        "lz4": "lz4",
        "jinja2": "jinja2",
        "matplotlib": "matplotlib>=3.6",
        "scipy": "scipy",
    },
    "train": {
        "torch": "torch>=2.4",
        "safetensors": "safetensors",
        "tensorboard": "tensorboard",
        "PIL": "pillow",
        "h5py": "h5py",
        "scipy": "scipy",
    },
    "teach": {"transformers": "transformers>=4.45", "PIL": "pillow"},
}
_REQUIRED = {
    "numpy": "numpy",
    "yaml": "PyYAML",
    "tqdm": "tqdm",
    "onnx": "onnx",
    "onnxruntime": "onnxruntime",
}


@contextlib.contextmanager
def install_hints() -> Iterator[None]:
    """Gives the error for a missing package the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        groups = [*EXTRAS.values(), *({name: package} for name, package in _REQUIRED.items())]
        for group in groups:
            if module in group:
                command = f"run: python3 -m pip install {shlex.join(group.values())}"
                if group is EXTRAS["bags"] and sys.version_info < (3, 10):
                    command = (
                        "bags need Python 3.10 or later, so copy the bag to a laptop and run this "
                        "command there"
                    )
                if module == "cv2":
                    command += " (beside ROS, use: sudo apt install python3-opencv)"
                raise ModuleNotFoundError(
                    f"{module} is not installed; {command}", name=module
                ) from error
        raise
    except ImportError as error:
        if "'_native'" not in str(error):
            raise
        raise ModuleNotFoundError(
            f"the C++ in {Path(__file__).parent} has not been compiled for this Python; run "
            "`colcon build` or `pip install` again, and start from a folder outside the repository",
            name="_native",
        ) from error
