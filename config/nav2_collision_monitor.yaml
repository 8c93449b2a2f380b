# Nav2's collision monitor for an indoor robot, for Humble and Jazzy. See docs/downstream.md.
# It slows the robot so that it always stays time_before_collision away from an obstacle or a drop.
# Unlike a zone that stops the robot, this still lets it turn and back away.
collision_monitor:
  ros__parameters:
    use_sim_time: false
    base_frame_id: base_footprint  # The heights below are z in this frame, which is on the floor.
    odom_frame_id: odom
    cmd_vel_in_topic: cmd_vel_smoothed
    cmd_vel_out_topic: cmd_vel
    transform_tolerance: 0.3
    # Seconds. Keep it above the depth's latency. Humble ignores an older cloud, and Jazzy stops.
    source_timeout: 0.7
    base_shift_correction: true
    polygons: [approach]
    approach:
      type: circle
      radius: 0.3  # The robot's, with a margin.
      action_type: approach
      time_before_collision: 1.5
      simulation_time_step: 0.1
      max_points: 3  # So many points are ignored. Jazzy accepts this name with a warning.
    observation_sources: [lidar, depth]
    lidar:
      type: pointcloud
      topic: /lidar/points
      min_height: 0.1
      max_height: 1.5
    depth:
      type: pointcloud
      topic: /depth/obstacles
      min_height: -1.0  # The cloud has no ground, and a ramp may lead down.
      max_height: 1.5
