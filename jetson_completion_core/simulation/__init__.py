"""Generated scenes with exact depth, seen by a camera and by a LiDAR apart from it."""
