# `make demo` and `make test` set up .venv by themselves.
PYTHON ?= python3
PIP = .venv/bin/python -m pip install --quiet --disable-pip-version-check

# Real rclpy and Fast DDS as wheels. They exist for x86-64 Linux with Python 3.10 to 3.14.
ROS_WHEELS = 'ros-rclpy[fastrtps]==7.1.6' ros-sensor-msgs==5.3.6 ros-diagnostic-msgs==5.3.6 \
	ros-geometry-msgs==5.3.6 ros-nav-msgs==5.3.6 ros-std-srvs==5.3.6 ros-rosgraph-msgs==2.0.3
HAS_ROS_WHEELS = .venv/bin/python -c 'import platform, sys; sys.exit(not (platform.system() == "Linux" \
	and platform.machine() == "x86_64" and (3, 10) <= sys.version_info[:2] <= (3, 14)))'
PACKAGE = setup.py pyproject.toml jetson_completion_core/extras.py Makefile
NATIVE = $(wildcard jetson_completion_core/frame/native/*)

export ROS_AUTOMATIC_DISCOVERY_RANGE = LOCALHOST
export ROS_LOCALHOST_ONLY = 1

.PHONY: demo test installs lint sanitise

demo: .venv/.demo
	.venv/bin/python -m jetson_completion_core demo

test: .venv/.test
	.venv/bin/python -m compileall -q jetson_completion_core jetson_completion_ros
	.venv/bin/python -m pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder \
		-m 'not gpu and not installs' $(ARGS)

installs: .venv/.test
	.venv/bin/python -m pytest --numprocesses 2 -m installs test/test_installs.py

lint: .venv/.test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/clang-format --dry-run --Werror $(NATIVE)

sanitise: .venv/.test
	.ci/sanitise .venv/bin/python

# Installing compiles the C++, so it is repeated when that changes.
.venv/.demo: $(PACKAGE) $(NATIVE)
	$(PYTHON) -m venv .venv
	$(PIP) --editable '.[opencv]'
	if $(HAS_ROS_WHEELS); then $(PIP) $(ROS_WHEELS); else echo "There are no rclpy wheels for this machine."; fi
	touch $@

.venv/.test: $(PACKAGE) .ci/requirements.txt | .venv/.demo
	$(PIP) --requirement .ci/requirements.txt --editable '.[bags,train,teach]'
	touch $@
