<?xml version="1.0"?>
<package format="3">
  <name>jetson_completion_ros</name>
  <version>0.3.0</version>
  <description>Dense metric depth from a camera and a sparse LiDAR, in real time on a Jetson or a CPU.</description>
  <maintainer email="maintainers@users.noreply.jetsoncompletion.example">JetsonCompletion maintainers</maintainer>
  <!-- The code, and the weights models/generated.* -->
  <license>Apache-2.0</license>
  <!-- The weights models/default.* and models/large.*, which are for non-commercial use: see models/README.md -->
  <license>CC-BY-NC-SA-3.0</license>

  <!-- For the C++ in jetson_completion_core/frame/native. rosdep has no key for the compiler. -->
  <build_depend>pybind11-dev</build_depend>
  <build_depend>python3-dev</build_depend>

  <!-- onnx, onnxruntime and pycuda come from pip, and TensorRT from JetPack: see docs/install.md -->
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>cv_bridge</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>message_filters</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-tqdm</exec_depend>
  <exec_depend>python3-yaml</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>sensor_msgs_py</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>tf2_ros</exec_depend>
  <exec_depend condition="$ROS_DISTRO != foxy">tf2_ros_py</exec_depend>

  <test_depend>launch_testing</test_depend>
  <test_depend>python3-hypothesis</test_depend>
  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
