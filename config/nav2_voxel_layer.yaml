# Nav2's local costmap with voxel layers, for Foxy, Humble and Jazzy. See docs/downstream.md.
# A column has at most 16 voxels, here 2.4 m. A sensor above its top cannot clear anything.
# Heights are z in global_frame. Ranges are from the sensor; Foxy reads those without min or max.
local_costmap:
  local_costmap:
    ros__parameters:
      use_sim_time: false  # Humble's launch files set this only where it is already present.
      global_frame: odom
      robot_base_frame: base_link
      transform_tolerance: 0.3
      update_frequency: 10.0
      publish_frequency: 2.0
      rolling_window: true
      width: 32  # whole metres, and over twice the range
      height: 32
      resolution: 0.1
      robot_radius: 0.5
      # Each sensor has its own layer, and the layers combine by their maximum. Completed depth
      # can then add obstacles, but never erase one that the LiDAR measured.
      plugins: [lidar_layer, depth_layer, inflation_layer]

      # Nav2 drops points outside a source's heights before it clears. So each layer has two
      # sources: one without the ground to mark, and one with the ground to clear.
      lidar_layer:
        plugin: "nav2_costmap_2d::VoxelLayer"
        enabled: true
        combination_method: 1
        footprint_clearing_enabled: true
        min_obstacle_height: -100.0  # The default drops all that is below the frame's origin.
        max_obstacle_height: 2.0
        origin_z: 0.0
        z_resolution: 0.15
        z_voxels: 16
        mark_threshold: 0
        unknown_threshold: 15
        publish_voxel_map: false
        observation_sources: lidar_marks lidar_clears
        lidar_marks:
          topic: /lidar/points
          data_type: PointCloud2
          marking: true
          clearing: false
          min_obstacle_height: 0.25
          max_obstacle_height: 2.0
          obstacle_min_range: 0.5
          obstacle_max_range: 15.0
          obstacle_range: 15.0
          expected_update_rate: 0.5  # seconds; without the LiDAR, the costmap is stale
        lidar_clears:
          topic: /lidar/points
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -0.5
          max_obstacle_height: 100.0  # A ray that ends on a ceiling clears the voxels on its way.
          raytrace_min_range: 0.0
          raytrace_max_range: 15.5
          raytrace_range: 15.5

      depth_layer:
        plugin: "nav2_costmap_2d::VoxelLayer"
        enabled: true
        combination_method: 1
        footprint_clearing_enabled: true
        min_obstacle_height: -100.0  # The default drops all that is below the frame's origin.
        max_obstacle_height: 2.0
        origin_z: 0.0
        z_resolution: 0.15
        z_voxels: 16
        mark_threshold: 0
        unknown_threshold: 15
        publish_voxel_map: false
        observation_sources: depth_marks depth_clears
        depth_marks:
          topic: /depth/obstacles
          data_type: PointCloud2
          marking: true
          clearing: false
          # Seconds. With 0, Nav2 would mark the last cloud for ever. Keep it above the latency.
          observation_persistence: 0.7
          min_obstacle_height: -100.0  # The cloud has no ground, and a road may lead downhill.
          max_obstacle_height: 2.0
          obstacle_min_range: 0.0
          obstacle_max_range: 15.0
          obstacle_range: 15.0
          expected_update_rate: 0.0  # without depth, the robot goes on by the LiDAR
        depth_clears:
          topic: /depth/points
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -100.0
          max_obstacle_height: 100.0  # A ray that ends on a ceiling clears the voxels on its way.
          raytrace_min_range: 0.0
          raytrace_max_range: 15.5
          raytrace_range: 15.5

      inflation_layer:
        plugin: "nav2_costmap_2d::InflationLayer"
        inflation_radius: 0.9
        cost_scaling_factor: 3.0
