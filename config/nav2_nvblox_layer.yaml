# With nvblox, merge these keys into those of nav2_obstacle_layer.yaml. See docs/downstream.md.
# nvblox's layer combines by the maximum, so it cannot erase what the LiDAR's layer has marked.
local_costmap:
  local_costmap:
    ros__parameters:
      plugins: [lidar_layer, nvblox_layer, inflation_layer]
      nvblox_layer:
        plugin: "nvblox::nav2::NvbloxCostmapLayer"
        enabled: true
        nav2_costmap_global_frame: odom
        nvblox_map_slice_topic: /nvblox_node/static_map_slice
        convert_to_binary_costmap: true
