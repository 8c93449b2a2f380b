"""Nav2's own costmap, with the shipped files, on the low robot's generated drive.

    python3 test/trials/nav2_costmap.py --picture docs/costmap.png

Source Humble and Nav2 first. The node's clouds are recorded once, and played to each costmap.
Simulated time waits for the costmap's updates, so the machine's speed does not matter.
"""

import argparse
import contextlib
import copy
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import yaml
from ament_index_python import get_package_prefix
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from nav2_common.launch import RewrittenYaml
from nav2_msgs.srv import ClearEntireCostmap, GetCostmap
from rclpy.qos import DurabilityPolicy, QoSProfile

from launch import LaunchContext

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

from jetson_completion_core.commands.make_bag import records as made
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.simulation.drive import SCENES, Drive
from jetson_completion_ros.harness.loopback import Player, loopback_environment, node_and_player
from jetson_completion_ros.messages import MESSAGES, message_class

LETHAL, LATCHED = 254, QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
CLOUDS = "/depth/points", "/depth/obstacles"
THINGS = {"parcel": 7, "fork": 8, "table": 2, "barrier": 0}  # Their places among the solids.
HALF_LANE_M, MARGIN_M, NEAR_M, FAR_M, TRAIL_S = 0.4, 0.25, 4.0, 8.0, 1.0


def recorded(drive):
    """For each scan: its time, and what a costmap would have heard since the one before."""
    records, frames, pending = list(made.generated_records(drive, MESSAGES)), [], []
    kinds = {each.topic: type(each.message) for each in records if each.topic != made.TRUE_DEPTH}
    with node_and_player(PipelineSettings()) as player:
        for topic, kind in kinds.items():
            player.advertise(topic, kind, LATCHED)
        heard = {topic: player.listen(topic, "sensor_msgs/PointCloud2") for topic in CLOUDS}
        player.spin(2)
        for record in records:
            player.play([record])
            player.spin(0.01)
            if record.topic in (made.TF, made.TF_STATIC, made.POINTS):
                pending.append(record[1:])
            if record.topic == made.POINTS:
                player.wait_for(lambda: all(heard.values()), "the node's clouds")
                pending += [(topic, clouds.pop()[0]) for topic, clouds in heard.items()]
                frames.append((record.time_ns, pending))
                pending = []
    return frames


class Costmap:
    """Nav2's costmap node, in a process of its own."""

    def __init__(self, stack, file, layers):
        self._player = player = Player(loopback_environment())
        stack.callback(player.close)
        # As Nav2's launch files set the clock.
        timed = RewrittenYaml(str(file), {"use_sim_time": "true"}, convert_types=True)
        content = yaml.safe_load(Path(timed.perform(LaunchContext())).read_text())
        content["local_costmap"]["local_costmap"]["ros__parameters"]["plugins"] = layers
        params = Path(stack.enter_context(tempfile.TemporaryDirectory()), "costmap.yaml")
        params.write_text(yaml.safe_dump(content))
        program = Path(get_package_prefix("nav2_costmap_2d"), "lib/nav2_costmap_2d/nav2_costmap_2d")
        command = [program, "--ros-args", "--params-file", params, "--log-level", "error"]
        player.watched = stack.enter_context(subprocess.Popen(command))
        stack.callback(player.watched.kill)
        self._clients, self._active = {}, False
        self._change(Transition.TRANSITION_CONFIGURE)
        footprints = "/local_costmap/published_footprint"
        self._updates = player.listen(footprints, "geometry_msgs/PolygonStamped")

    def update(self, time_ns, messages):
        """The middles of the lethal cells, Nx2, once the costmap has taken these in."""
        player, stamp = self._player, MESSAGES.header(time_ns, "").stamp
        messages = [("/clock", message_class("rosgraph_msgs/Clock")(clock=stamp)), *messages]
        for topic, message in messages:
            if topic not in player.publishers:
                player.publishers[topic] = player.node.create_publisher(
                    type(message), topic, LATCHED
                )
                player.spin(0.3)
            player.publishers[topic].publish(message)
        if not self._active:  # It waits for the robot's pose, and only then subscribes to clouds.
            self._active = self._change(Transition.TRANSITION_ACTIVATE)
            player.spin(1)
            return self.update(time_ns, messages)
        seen = len(self._updates)
        player.wait_for(lambda: len(self._updates) >= seen + 3, "an update of the costmap")
        grid = self.call(GetCostmap, "get_costmap").map
        about = grid.metadata
        rows, columns = np.divmod(np.flatnonzero(np.array(grid.data) == LETHAL), about.size_x)
        corner_m = about.origin.position.x, about.origin.position.y
        return (np.column_stack([columns, rows]) + 0.5) * about.resolution + corner_m

    def _change(self, step):
        answer = self.call(
            ChangeState, "local_costmap/change_state", transition=Transition(id=step)
        )
        assert answer.success
        return True

    def call(self, kind, name, **fields):
        if name not in self._clients:
            self._clients[name] = self._player.node.create_client(kind, f"/local_costmap/{name}")
            self._player.wait_for(self._clients[name].service_is_ready, name)
            self._player.spin(0.5)
        answer = self._clients[name].call_async(kind.Request(**fields))
        self._player.wait_for(answer.done, f"an answer from {name}")
        return answer.result()


def mapped(frames, file, layer):
    """The lethal cells after each frame, after a second without any cloud, and after a reset."""
    time_ns, messages = frames[-1][0] + 10**9, frames[-1][1]
    pose = copy.deepcopy(dict(messages)[made.TF])
    pose.transforms[0].header.stamp = MESSAGES.header(time_ns, "").stamp
    with contextlib.ExitStack() as stack:
        costmap = Costmap(stack, file, [layer])
        maps = [costmap.update(*frame) for frame in (*frames, (time_ns, [(made.TF, pose)]))]
        costmap.call(ClearEntireCostmap, "clear_entirely_local_costmap")
        return [*maps, costmap.update(time_ns, [])]


def over(cells_m, solids, margin_m):
    """Which cells lie over any of these solids."""
    halves_m = [(np.abs(each.rotation) @ each.half_size_m)[:2] + margin_m for each in solids]
    inside = [np.abs(cells_m - s.centre_m[:2]) < half_m for s, half_m in zip(solids, halves_m)]
    return np.all(inside, 2).any(0)


def covered(cells_m, solid):
    """The share of a solid's width, as the robot sees it, that has a marked cell."""
    across_m = solid.centre_m[1] + np.linspace(-1, 1, 50) * solid.half_size_m[1]
    marked_m = cells_m[over(cells_m, [solid], 0.1), 1]
    return (np.abs(across_m[:, None] - marked_m) < 0.06).any(1).mean()


def upright(drive, time_s):
    return [solid for solid in drive._around(time_s) if 0.02 < solid.centre_m[2] < 2.5]


def walker(drive, time_s):
    return drive._around(time_s)[len(drive._aisle._standing) :]


def figures(drive, maps):
    marked, lane, trail, stray, followed = {name: [] for name in THINGS}, [], [], [], []
    for time_s, cells_m in zip(drive.sweep_times_s + drive.sweep_s, maps):
        for name, index in THINGS.items():
            thing = drive._around(time_s)[index]
            if thing.centre_m[0] - drive.pose(time_s)[0, 3] < NEAR_M:
                marked[name].append(covered(cells_m, thing))
        followed.append(over(cells_m, walker(drive, time_s), 0.1).any())
        cells_m = cells_m[np.linalg.norm(cells_m - drive.pose(time_s)[:2, 3], axis=1) < FAR_M]
        recent_s = np.linspace(time_s - TRAIL_S, time_s, 6)
        free_m = cells_m[~over(cells_m, [s for t in recent_s for s in upright(drive, t)], MARGIN_M)]
        walked = over(
            free_m, [s for t in np.linspace(0, time_s, 20) for s in walker(drive, t)], 0.1
        )
        lane.append((np.abs(free_m[~walked, 1]) < HALF_LANE_M).sum())
        trail.append(walked.sum())
        stray.append(len(free_m))
    shares = {name: f"{np.mean(m):.0%}" for name, m in {**marked, "walker": followed}.items()}
    counts = {"lane": lane, "trail": trail, "anywhere": stray}
    counts = {name: f"{np.mean(cells):.1f}, at most {max(cells)}" for name, cells in counts.items()}
    return {**shares, **counts, "at the end, 1 s later, after a reset": list(map(len, maps[-3:]))}


def panel(drive, title, cells_m, time_s):
    """BGR: a map from above, over the true obstacles. The robot drives to the right."""
    y_m, x_m = np.mgrid[3:-3:-0.0125, 2:8.5:0.0125]
    places_m = np.column_stack([x_m.ravel(), y_m.ravel()])
    bgr = np.full((*x_m.shape, 3), 250, np.uint8)
    bgr[np.abs(y_m) < HALF_LANE_M] = 220, 240, 220
    bgr[over(places_m, upright(drive, time_s), 0.01).reshape(x_m.shape)] = 190

    def pixel(x_m, y_m):
        return round((x_m - 2) * 80), round((3 - y_m) * 80)

    def write(text, place):
        cv2.putText(bgr, text, place, cv2.FONT_HERSHEY_SIMPLEX, 0.55, (0, 0, 0), 1, cv2.LINE_AA)

    for x, y in cells_m.tolist():
        cv2.rectangle(
            bgr, pixel(x - 0.035, y + 0.035), pixel(x + 0.035, y - 0.035), (170, 80, 20), -1
        )
    cv2.circle(bgr, pixel(*drive.pose(time_s)[:2, 3].tolist()), 28, (60, 130, 60), 2, cv2.LINE_AA)
    things = {name: drive._around(time_s)[index] for name, index in THINGS.items()}
    for name, solid in {**things, "walker": walker(drive, time_s)[0]}.items():
        x, y = solid.centre_m[:2]
        left_m = x + 0.2 if name == "barrier" else x - solid.half_size_m[0] - 1.05
        write(name, pixel(left_m, y + 0.8 * (name == "barrier")))
    bgr = cv2.copyMakeBorder(bgr, 30, 0, 5, 5, cv2.BORDER_CONSTANT, value=(255,) * 3)
    write(title, (8, 21))
    return bgr


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", help="Gets the obstacle layers, 3 s into the drive")
    picture, drive = parser.parse_args().picture, Drive(SCENES["aisle"])
    frames, panels = recorded(drive), []
    for kind in "obstacle", "voxel":
        for title, layer in ("Raw LiDAR", "lidar_layer"), ("JetsonCompletion", "depth_layer"):
            maps = mapped(frames, ROOT / f"config/nav2_{kind}_layer.yaml", layer)
            print(kind, layer, figures(drive, maps), flush=True)
            panels.append(panel(drive, title, maps[29], 3.0))
    if picture:
        cv2.imwrite(picture, np.hstack(panels[:2]))


if __name__ == "__main__":
    main()
