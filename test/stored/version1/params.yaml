/**:
  ros__parameters:
    model: default
    backend: auto
    precision: auto
    threads: 0
    engine_cache: ""
    pixel_budget: 428032
    support_radius_px: 0.0
    camera_from_lidar: [0, 0, 0, 0.5, -0.5, 0.5, 0.5]
    decoder: native
    camera:
      rectified: false
      info_file: ""
    sync:
      policy: nearest
      rate: camera
      tolerance_s: 0.055
      max_scan_age_s: 0.3
      queue_size: 15
      clock: stamp
      lidar_offset_s: 0.0
    motion:
      odometry_topic: /odom
      body_from_lidar: [0, 0, 1.7, 0, 0, 0, 1]
      fixed_frame: ""
    output:
      size: image
      min_confidence: 0.0
      points_stride: 3
