# RTAB-Map's `rtabmap` node as an RGB-D mapper. docs/downstream.md has the command and its remappings.
/**:
  ros__parameters:
    frame_id: base_link
    odom_frame_id: odom  # The pose comes from TF, so no odometry topic has to match our stamps.
    map_frame_id: map
    wait_for_transform: 0.2
    subscribe_rgb: true
    subscribe_depth: true
    approx_sync: false  # Our image, depth and CameraInfo have the same stamp.
    qos_image: 1  # reliable
    qos_camera_info: 1
    topic_queue_size: 5
    sync_queue_size: 10

    # The library's own parameters must be text. Heights are above base_link.
    Grid/Sensor: "1"  # from the depth image
    Grid/CellSize: "0.1"
    Grid/DepthDecimation: "1"  # A larger one is cheaper. Choose one that divides the image's sides.
    Grid/RangeMax: "15.0"
    Grid/NormalsSegmentation: "false"
    Grid/MaxGroundHeight: "0.25"
    Grid/MaxObstacleHeight: "2.0"
    Grid/RayTracing: "true"  # clears the space in front of each obstacle
