# RTAB-Map's `rtabmap` node as an RGB-D mapper. docs/downstream.md has the command and its remappings.
/**:
  ros__parameters:
    frame_id: base_link
    odom_frame_id: odom  # The pose comes from TF, so no odometry topic has to match our stamps.
    map_frame_id: map
    wait_for_transform: 0.2
    subscribe_rgb: true
    subscribe_depth: true
    subscribe_scan_cloud: true
    approx_sync: true  # The scan has a stamp of its own.
    qos_scan: 2  # best-effort, which hears every driver
    qos_image: 1  # reliable
    qos_camera_info: 1
    topic_queue_size: 5
    sync_queue_size: 10

    # The library's own parameters must be text. Heights are above base_link.
    # The grid comes from the LiDAR alone: in one grid, completed depth could clear what it measured.
    Grid/Sensor: "0"
    Grid/CellSize: "0.1"
    Grid/RangeMax: "15.0"
    Grid/NormalsSegmentation: "false"
    Grid/MaxGroundHeight: "0.25"
    Grid/MaxObstacleHeight: "2.0"
    Grid/RayTracing: "true"  # clears the space in front of each obstacle
