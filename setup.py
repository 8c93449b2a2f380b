"""One package for colcon and for pip."""

import os
import runpy
from pathlib import Path

from setuptools import find_packages, setup

NAME = "jetson_completion_ros"
CORE = Path("jetson_completion_core")

extras = {
    name: list(packages.values())
    for name, packages in runpy.run_path(str(CORE / "extras.py"))["EXTRAS"].items()
}
# OpenCV is an extra because a robot has its own, and a second one breaks cv_bridge.
required = [
    "numpy>=1.21",
    # TensorRT 8.5, which a Xavier has, fails with NumPy 1.24. cv_bridge fails with NumPy 2.
    'numpy<1.24; platform_machine == "aarch64" and python_version < "3.9"',
    'numpy<2; platform_machine == "aarch64" and python_version < "3.13"',
    "onnx>=1.14",
    "onnxruntime>=1.16",
    "PyYAML",
    "tqdm",
]
shared = {
    ".": ["package.xml"],
    "launch": ["*.launch.py"],
    "config": ["*.yaml", "*.xml", "*.rviz"],
    "config/training": ["*.yaml"],
    "models": ["*.onnx", "*.safetensors", "README.md"],
}

setup(
    name=NAME,
    version="0.2.0",
    python_requires=">=3.8",
    packages=find_packages(include=["jetson_completion_*"]),
    package_data={
        CORE.name: ["commands/replay/report.html", "commands/benchmark/paper_shape.onnx"]
    },
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        *(
            (
                str(Path("share", NAME, folder)),
                sorted(str(p) for g in globs for p in Path(folder).glob(g)),
            )
            for folder, globs in shared.items()
        ),
    ],
    # A robot's packages come from rosdep and docs/install.md. Listed here, Ubuntu 20.04's setuptools
    # would stop the node for an equivalent, such as onnxruntime-gpu. colcon sets this variable.
    install_requires=[] if "COLCON" in os.environ else required,
    extras_require={
        **extras,
        "desktop": extras["opencv"] + extras["bags"],
        "test": ["pytest", "hypothesis"],  # `colcon test` runs pytest only if it is named here.
    },
    entry_points={
        "console_scripts": [
            "jetson-completion = jetson_completion_core.commands:program",
            f"completion_node = {NAME}.process:main",
        ]
    },
)
