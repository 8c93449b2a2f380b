# Nav2's two costmaps for an indoor robot, for Foxy, Humble and Jazzy. See docs/downstream.md.
# Heights are z in global_frame. Ranges are from the sensor; Foxy reads those without min or max.
# Keep every max_obstacle_height above the robot's top, and under the top of its doorways.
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
      width: 12  # whole metres, and over twice the range
      height: 12
      resolution: 0.05
      robot_radius: 0.25
      # Each sensor has its own layer, and the layers combine by their maximum. Completed depth
      # can then add obstacles, but never erase one that the LiDAR measured.
      plugins: [lidar_layer, depth_layer, inflation_layer]

      # Nav2 drops points outside a source's heights before it clears. So each layer has two
      # sources: one without the ground to mark, and one with the ground to clear.
      lidar_layer:
        plugin: "nav2_costmap_2d::ObstacleLayer"
        enabled: true
        combination_method: 1
        footprint_clearing_enabled: true
        min_obstacle_height: -100.0  # The default drops all that is below the frame's origin.
        max_obstacle_height: 1.5
        observation_sources: lidar_marks lidar_clears
        lidar_marks:
          topic: /lidar/points
          data_type: PointCloud2
          marking: true
          clearing: false
          min_obstacle_height: 0.1
          max_obstacle_height: 1.5
          obstacle_min_range: 0.3
          obstacle_max_range: 5.0
          obstacle_range: 5.0
          expected_update_rate: 0.5  # seconds; without the LiDAR, the costmap is stale
        lidar_clears:
          topic: /lidar/points
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -0.5
          max_obstacle_height: 1.5
          raytrace_min_range: 0.0
          raytrace_max_range: 5.5
          raytrace_range: 5.5

      depth_layer:
        plugin: "nav2_costmap_2d::ObstacleLayer"
        enabled: true
        combination_method: 1
        footprint_clearing_enabled: true
        min_obstacle_height: -100.0  # The default drops all that is below the frame's origin.
        max_obstacle_height: 1.5
        observation_sources: depth_marks depth_clears
        depth_marks:
          topic: /depth/obstacles
          data_type: PointCloud2
          marking: true
          clearing: false
          # Seconds. With 0, Nav2 would mark the last cloud for ever. Keep it above the latency.
          observation_persistence: 0.7
          min_obstacle_height: -100.0  # The cloud has no ground, and a ramp may lead down.
          max_obstacle_height: 1.5
          obstacle_min_range: 0.0
          obstacle_max_range: 5.0
          obstacle_range: 5.0
          expected_update_rate: 0.0  # without depth, the robot goes on by the LiDAR
        depth_clears:
          topic: /depth/points
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -100.0
          max_obstacle_height: 1.5
          raytrace_min_range: 1.0  # Nearer, a low obstacle may be under the view, and rays pass over it.
          raytrace_max_range: 5.5
          raytrace_range: 5.5

      inflation_layer:
        plugin: "nav2_costmap_2d::InflationLayer"
        inflation_radius: 0.7
        cost_scaling_factor: 3.0

# The planner reads this one. It has the same layers, over the building's map.
global_costmap:
  global_costmap:
    ros__parameters:
      use_sim_time: false
      global_frame: map
      robot_base_frame: base_link
      transform_tolerance: 0.3
      update_frequency: 2.5  # Each cloud of obstacles persists for longer than one period.
      publish_frequency: 1.0
      resolution: 0.05
      robot_radius: 0.25
      track_unknown_space: true
      plugins: [static_layer, lidar_layer, depth_layer, inflation_layer]

      static_layer:
        plugin: "nav2_costmap_2d::StaticLayer"
        map_subscribe_transient_local: true

      lidar_layer:
        plugin: "nav2_costmap_2d::ObstacleLayer"
        enabled: true
        combination_method: 1
        footprint_clearing_enabled: true
        min_obstacle_height: -100.0
        max_obstacle_height: 1.5
        observation_sources: lidar_marks lidar_clears
        lidar_marks:
          topic: /lidar/points
          data_type: PointCloud2
          marking: true
          clearing: false
          min_obstacle_height: 0.1
          max_obstacle_height: 1.5
          obstacle_min_range: 0.3
          obstacle_max_range: 5.0
          obstacle_range: 5.0
          expected_update_rate: 0.5
        lidar_clears:
          topic: /lidar/points
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -0.5
          max_obstacle_height: 1.5
          raytrace_min_range: 0.0
          raytrace_max_range: 5.5
          raytrace_range: 5.5

      depth_layer:
        plugin: "nav2_costmap_2d::ObstacleLayer"
        enabled: true
        combination_method: 1
        footprint_clearing_enabled: true
        min_obstacle_height: -100.0
        max_obstacle_height: 1.5
        observation_sources: depth_marks depth_clears
        depth_marks:
          topic: /depth/obstacles
          data_type: PointCloud2
          marking: true
          clearing: false
          observation_persistence: 0.7
          min_obstacle_height: -100.0
          max_obstacle_height: 1.5
          obstacle_min_range: 0.0
          obstacle_max_range: 5.0
          obstacle_range: 5.0
          expected_update_rate: 0.0
        depth_clears:
          topic: /depth/points
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -100.0
          max_obstacle_height: 1.5
          raytrace_min_range: 1.0
          raytrace_max_range: 5.5
          raytrace_range: 5.5

      inflation_layer:
        plugin: "nav2_costmap_2d::InflationLayer"
        inflation_radius: 0.7
        cost_scaling_factor: 3.0
