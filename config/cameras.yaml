# Several cameras and LiDARs in one process. Copy this file, and start it with:
#   ros2 launch jetson_completion_ros completion.launch.py params_file:=cameras.yaml
# `jetson-completion check BAG --cameras all` prints such a file for your own robot.
/**:
  ros__parameters:
    # Each gets a node and a namespace, such as /front/depth/dense.
    cameras: [front, rear]
    # Anything from completion.yaml that is set here holds for all cameras.
    lidar:
      topic: /lidar/points
      # extra_topics: [/bumper_lidar/points]
    output:
      size: network

/front/jetson_completion:
  ros__parameters:
    camera:
      image_topic: /front/image_raw

/rear/jetson_completion:
  ros__parameters:
    camera:
      image_topic: /rear/image_raw/compressed
      # mask_file: /home/robot/rear_mask.png
    output:
      max_depth_m: 20.0
