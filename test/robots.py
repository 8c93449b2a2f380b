"""A generated robot with two LiDARs and two cameras, and its messages."""

import numpy as np
from rigs import PLAIN, SECOND, START_NS, Rig, box, cloud_of, wall

from jetson_completion_core.geometry.transforms import (
    OPTICAL_FROM_BODY,
    apply,
    rigid,
    rotation_from_angles,
)

MS = SECOND // 1000
MAIN, EXTRA = "/low/points", "/high/points"


class TwoLidars:
    """The low LiDAR sees the left of the view. The high one, which is rotated, sees the right."""

    def __init__(self):
        solids = [wall(), box(3, -0.6)]
        self.rig = low = Rig(solids)
        high = Rig(solids, above_m=0.5, elevations_deg=(20, -30, 50))
        turned = rigid(rotation_from_angles(0, 0, 1.0))
        self.camera_from = {
            "low": low.camera_from_lidar,
            "high": high.camera_from_lidar @ np.linalg.inv(turned),
        }
        self.points_m = {
            "low": low.points_m[low.points_m[:, 1] > -0.02 * low.points_m[:, 0]],
            "high": apply(turned, high.points_m[high.points_m[:, 1] < 0]),
        }

    def cloud(self, lidar, time_ns, messages=PLAIN, ahead_m=0.0):
        """`ahead_m` is how far ahead of its place in the image the robot was during the scan."""
        lidar_from_body = np.linalg.inv(self.camera_from[lidar]) @ OPTICAL_FROM_BODY
        points_m = self.points_m[lidar] - lidar_from_body[:3, 0] * ahead_m
        return cloud_of(points_m, time_ns, lidar, messages)

    def links(self, messages=PLAIN):
        poses = {"camera": np.eye(4), **self.camera_from}
        return [
            messages.transform(messages.header(0, "body"), frame, OPTICAL_FROM_BODY.T @ pose)
            for frame, pose in poses.items()
        ]

    def entries(self, messages, frames=3, cameras=("front", "rear")):
        """For a bag. The cameras look the same way, and the last one stamps 10 ms later."""
        static = messages.new("tf2_msgs/TFMessage", transforms=self.links(messages))
        result = [["/tf_static", START_NS, static]]
        for time_ns in range(START_NS, START_NS + frames * 100 * MS, 100 * MS):
            link = messages.transform(messages.header(time_ns, "odom"), "body", np.eye(4))
            result.append(["/tf", time_ns, messages.new("tf2_msgs/TFMessage", transforms=[link])])
            for index, name in enumerate(cameras):
                at_ns = time_ns + index * 10 * MS
                result.append([f"/{name}/camera_info", at_ns, self.rig.info(at_ns, messages)])
                result.append([f"/{name}/image_raw", at_ns + 1, self.rig.image(at_ns, messages)])
            for topic, lidar in (MAIN, "low"), (EXTRA, "high"):
                result.append([topic, time_ns + 20 * MS, self.cloud(lidar, time_ns, messages)])
        return result

    def assert_whole(self, depth_m):
        """Both halves have true depth, and the wall behind the box does not show through it."""
        known = depth_m > 0
        assert known[:, :150].sum() > 1000 and known[:, 170:].sum() > 1000
        assert (np.abs(depth_m - self.rig.truth_m)[known] < 0.2).mean() > 0.95
        assert np.nanmax(depth_m[60:130, 185:255]) < 3.3
