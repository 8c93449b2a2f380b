# Isaac ROS 3.2's nvblox_node. docs/downstream.md has the command and its remappings.
# Start our node with output.even_size: true, because nvblox throws on an odd width or height.
/**:
  ros__parameters:
    global_frame: odom
    use_tf_transforms: true
    num_cameras: 1
    use_depth: true
    use_color: true
    # In one map, the depth's many pixels would outvote the LiDAR's returns. So the LiDAR gets a
    # costmap layer of its own, in nav2_nvblox_layer.yaml.
    use_lidar: false
    input_qos: DEFAULT  # reliable
    mapping_type: static_tsdf
    voxel_size: 0.1
    esdf_mode: 2d
    publish_esdf_distance_slice: true
    map_clearing_frame_id: base_link
    map_clearing_radius_m: 20.0
    decay_tsdf_rate_hz: 5.0
    static_mapper:
      projective_integrator_max_integration_distance_m: 15.0
      # These are z in global_frame.
      esdf_slice_height: 0.5
      esdf_slice_min_height: 0.25
      esdf_slice_max_height: 2.0
      tsdf_decay_factor: 0.95  # What is not seen again fades, which clears moving objects.
