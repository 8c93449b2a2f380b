# depth_image_proc's point_cloud_xyzrgb_node. docs/downstream.md has the command and its remappings.
/**:
  ros__parameters:
    exact_sync: true  # Our image, depth and CameraInfo have the same stamp.
    queue_size: 5
