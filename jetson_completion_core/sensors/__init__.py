"""From sensor messages to an image and a sparse depth map. Nothing here imports ROS."""
