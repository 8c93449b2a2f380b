"""One package for colcon and for pip."""

import os
import runpy
import shlex
import shutil
import subprocess
import sysconfig
from importlib.util import find_spec
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

NAME = "jetson_completion_ros"
CORE = Path("jetson_completion_core")
NATIVE = CORE / "frame/native"
# Each header that the loops need, with the package that has it on Ubuntu.
HEADERS = {
    "Python.h": f"python{sysconfig.get_python_version()}-dev",
    "pybind11/pybind11.h": "pybind11-dev",
}


class BuildLoops(build_ext):
    """Compiles the loops of a frame, or says in one line what must be installed first."""

    def build_extension(self, extension: Extension) -> None:
        compiler = self.compiler.compiler_cxx
        if not shutil.which(compiler[0]):
            raise SystemExit(f"error: {compiler[0]} is missing; run: sudo apt install g++")
        # pip brings pybind11 along. Under colcon, rosdep has put it where the compiler looks.
        from_pip = find_spec("pybind11")
        folders = [Path(from_pip.origin).parent / "include"] if from_pip else []
        # As system headers, these and Python's own cause no warnings.
        extension.extra_compile_args += [f"-isystem{each}" for each in folders + self.include_dirs]
        question = "".join(f'#if !__has_include(<{h}>)\n"{h}"\n#endif\n' for h in HEADERS)
        probe = [*compiler, *extension.extra_compile_args, "-E", "-P", "-x", "c++", "-"]
        answer = subprocess.run(probe, input=question, text=True, stdout=subprocess.PIPE).stdout
        missing = [header for header in HEADERS if header in answer]
        if missing:
            cure = "sudo apt install " + " ".join(HEADERS[header] for header in missing)
            raise SystemExit(f"error: the compiler cannot find {' or '.join(missing)}; run: {cure}")
        super().build_extension(extension)


loops = Extension(
    f"{CORE.name}.frame._native",
    sorted(map(str, NATIVE.glob("*.cpp"))),
    depends=sorted(map(str, NATIVE.glob("*.h"))),
    language="c++",
    extra_compile_args=[
        # CXXFLAGS may override these two. Older setuptools would not read it by itself.
        *("-O3", "-g0", *shlex.split(os.environ.get("CXXFLAGS", ""))),
        *("-std=c++17", "-fvisibility=hidden"),
        # These let loops with square roots and comparisons vectorise. NaN keeps its meaning.
        *("-ftree-vectorize", "-fno-math-errno", "-fno-trapping-math"),
        # Without fused multiply-adds, Arm rounds as x86 does.
        "-ffp-contract=off",
    ],
)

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
    version="0.3.0",
    python_requires=">=3.8",
    packages=find_packages(include=["jetson_completion_*"]),
    ext_modules=[loops],
    cmdclass={"build_ext": BuildLoops},
    package_data={
        CORE.name: [
            "commands/replay/report.html",
            "commands/benchmark/paper_shape.onnx",
            "frame/native/*.h",  # Or older setuptools would leave them out of an sdist.
        ]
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
