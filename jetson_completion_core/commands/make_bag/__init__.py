"""`make-bag`: a drive as a ROS 2 bag."""
