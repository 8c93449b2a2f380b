# The node's parameters, at their defaults. docs/node.md says which can change while it runs.
/**:
  ros__parameters:
    # default means generated (Apache-2.0). Or large (non-commercial), or an ONNX file from `export`.
    model: default
    # auto is tensorrt where that can run, else onnxruntime on the CPU. classical uses no network.
    backend: auto
    precision: auto  # fp16 with tensorrt, fp32 on the CPU; or int8
    threads: 0  # for onnxruntime; 0 is one per core, up to 4
    engine_cache: ""  # empty: ~/.cache/jetson_completion/engines
    # Larger images are scaled down to this many pixels (1216 x 352) for the network.
    pixel_budget: 428032
    # A gap in the returns with more than this radius is NaN. 0 follows the beam spacing.
    support_radius_px: 0.0

    # x y z qx qy qz qw, taking LiDAR points into the camera's optical frame. Unset: from TF.
    # camera_from_lidar: [0.0, -0.08, -0.27, 0.5, -0.5, 0.5, 0.5]

    decoder: native  # or ros: cv_bridge and sensor_msgs_py

    camera:
      rectified: false  # true if the images are; a topic named like image_rect says so too
      raw: false  # true if they are not, whatever the topic's name
      info_file: ""  # a ROS, OpenCV or Kalibr calibration file, used instead of the topic
      mask_file: ""  # a picture of the image's size, black where the camera sees the robot's body
      image_topic: ""  # in place of remapping `image`
      info_topic: ""  # empty: beside image_topic

    # Several cameras in one process: see cameras.yaml.
    # cameras: [front, rear]

    lidar:
      weather_range_m: 5.0  # isolated returns nearer than this are rain, dust or snow; 0 keeps them
      topic: ""  # in place of remapping `points`
      deskewed: false  # true if the clouds are; a topic named like cloud_deskewed says so too
      # Further LiDARs. Each may have a pose like camera_from_lidar (else from TF), and a time offset.
      # extra_topics: [/bumper/points]
      # extra_poses: [0.0, 0.4, 0.3, 0.5, -0.5, 0.5, 0.5]
      # extra_offsets_s: [0.0]

    sync:
      policy: nearest  # or message_filters' approximate, exact
      rate: lidar  # or camera: depth for every image, from the latest scan
      tolerance_s: 0.055  # most time between an image and its scan
      max_scan_age_s: 0.3  # at the camera's rate, an older scan is not used
      queue_size: 15
      clock: stamp  # or arrival, where stamps are 0 or on different clocks
      lidar_offset_s: 0.0  # added to every scan's time

    # The rig's motion is measured from the images and the scans. Odometry is the first guess.
    motion:
      source: auto  # the one named below, or the only Odometry topic, or TF's odom; or none
      odometry_topic: ""
      fixed_frame: ""
      # The LiDAR's pose in the odometry's child frame. Unset: from TF.
      # body_from_lidar: [0.0, 0.0, 1.7, 0.0, 0.0, 0.0, 1.0]

    memory:
      seconds: 4.0  # how long a return may be remembered; 0 completes each scan alone

    ground:  # what depth/obstacles leaves out
      max_slope_deg: 15.0  # a steeper slope is an obstacle
      max_step_m: 0.04  # a higher step is an obstacle, and a deeper one is a drop

    output:
      size: image  # or network, which is cheaper for a large camera
      even_size: false  # true crops an odd width or height by a pixel, as nvblox needs
      depth: surface  # or mean, which has a lower RMSE and puts phantom obstacles behind edges
      min_confidence: 0.0  # depth with less confidence is NaN
      min_depth_m: 0.0  # nearer depth is NaN
      max_depth_m: 0.0  # farther depth is NaN; 0 is no limit
      when_far_off: stop  # or publish, even while the calibration is judged to be wrong
      points_stride: 2  # depth/points has a point per 2 x 2 network pixels
