"""Occupancy grids from /depth/points and from the raw LiDAR, by the shipped Nav2 configuration.

    python test/trials/occupancy.py --picture docs/occupancy.png

This follows the rules of Nav2's obstacle layer for marking and clearing. It does not run Nav2.
"""

import argparse
import sys
from pathlib import Path

import cv2
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

from jetson_completion_core.commands.make_bag import records as make_bag
from jetson_completion_core.geometry.frames import FrameTree
from jetson_completion_core.geometry.transforms import apply
from jetson_completion_core.pipeline.intake import Intake
from jetson_completion_core.pipeline.pipeline import Pipeline
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.sensors.decoder import Decoder
from jetson_completion_core.sensors.images import decode_depth
from jetson_completion_core.sensors.messages import Messages
from jetson_completion_core.settings import read_yaml, updated
from jetson_completion_core.simulation.drive import Drive, DriveSettings

RECIPE = read_yaml(ROOT / "config/nav2_obstacle_layer.yaml")
COSTMAP = RECIPE["local_costmap"]["local_costmap"]["ros__parameters"]
CELL_M = COSTMAP["resolution"]
CORNER_M, SIZE_M = np.array([-2.0, -16.0]), np.array([52.0, 32.0])
SHAPE = tuple(np.rint(SIZE_M / CELL_M).astype(int)[::-1])
HALF_LANE_M, PHANTOM_M = 1.2, 0.3
# What Nav2 assumes for a key that a source leaves out.
SOURCE_DEFAULTS = {
    "data_type": "LaserScan",
    "marking": True,
    "clearing": False,
    "min_obstacle_height": 0.0,
    "max_obstacle_height": 0.0,
    "obstacle_min_range": 0.0,
    "obstacle_max_range": 2.5,
    "raytrace_max_range": 3.0,
}


def cells(points_m):
    return np.floor((points_m[..., :2] - CORNER_M) / CELL_M).astype(int)


def grid_of(points_m):
    columns, rows = cells(points_m).T
    inside = (columns >= 0) & (columns < SHAPE[1]) & (rows >= 0) & (rows < SHAPE[0])
    grid = np.zeros(SHAPE, np.uint8)
    grid[rows[inside], columns[inside]] = 1
    return grid


def near(grid, distance_m):
    return cv2.dilate(grid, np.ones((2 * round(distance_m / CELL_M) + 1,) * 2, np.uint8)) > 0


class Layer:
    """One obstacle layer, on a map that holds the whole drive."""

    def __init__(self, parameters):
        names = parameters["observation_sources"].split()
        self.sources = [{**SOURCE_DEFAULTS, **parameters[name]} for name in names]
        self.top_m = parameters["max_obstacle_height"]
        self.grid = np.zeros(SHAPE, np.uint8)

    def update(self, points_m, sensor_m):
        """Clear, then mark. Returns the cells that this cloud marked."""
        marks = np.zeros(SHAPE, np.uint8)
        for source in self.sources:
            low_m, high_m = source["min_obstacle_height"], source["max_obstacle_height"]
            kept_m = points_m[(points_m[:, 2] >= low_m) & (points_m[:, 2] <= high_m)]
            range_m = np.linalg.norm(kept_m[:, :2] - sensor_m[:2], axis=1)
            if source["data_type"] != "PointCloud2":
                continue
            if source["clearing"]:
                share = np.minimum(source["raytrace_max_range"] / np.maximum(range_m, 1e-6), 1)
                ends = grid_of(sensor_m + (kept_m - sensor_m) * share[:, None])
                start = tuple(cells(sensor_m).tolist())
                for row, column in np.argwhere(ends).tolist():
                    cv2.line(self.grid, start, (column, row), 0)
            if source["marking"]:
                within = range_m <= source["obstacle_max_range"]
                within &= (range_m >= source["obstacle_min_range"]) & (kept_m[:, 2] <= self.top_m)
                marks |= grid_of(kept_m[within])
        self.grid |= marks
        return marks


def frames(drive, settings):
    """For each frame, in the odom frame: each cloud with its sensor's position."""
    messages, tree, truths = Messages(), FrameTree(), {}
    intake, pipeline = Intake(settings, tree), Pipeline(settings)
    for time_ns, topic, message in make_bag.generated_records(drive, messages):
        captures = []
        if topic in (make_bag.TF, make_bag.TF_STATIC):
            tree.add(message, static=topic == make_bag.TF_STATIC)
        elif topic == make_bag.CAMERA_INFO:
            intake.camera_info(message)
        elif topic == make_bag.TRUE_DEPTH:
            truths[time_ns] = decode_depth(message)
        elif topic in (make_bag.IMAGE, make_bag.POINTS):
            captures = (intake.image if topic == make_bag.IMAGE else intake.cloud)(message, time_ns)
        for capture in captures:
            cloud = pipeline.process(capture).message("points", messages, capture.stamp_ns)
            pose = tree.at(COSTMAP["global_frame"], cloud.header.frame_id, capture.stamp_ns)
            truth_m = truths.pop(capture.stamp_ns)
            clouds_m = {
                "truth": (drive.camera.rays() * truth_m[..., None])[truth_m > 0],
                # Deskewed, which Nav2 would not do for it.
                "lidar": capture.points_in_view_m()[capture.scan.returned],
                "depth": Decoder().scan(cloud).points_m,
            }
            lidar_m = (pose @ capture.camera_from_lidar)[:3, 3]
            yield {
                name: (apply(pose, points_m), lidar_m if name == "lidar" else pose[:3, 3])
                for name, points_m in clouds_m.items()
            }
    pipeline.close()


def trial(drive_settings, model="default", costmap=COSTMAP):
    """Counts of cells for each source, and the maps at the end of the drive."""
    drive = Drive(drive_settings)
    changes = {"model": model, "threads": 1, "motion.fixed_frame": costmap["global_frame"]}
    layers = {name: Layer(costmap[f"{name}_layer"]) for name in ("lidar", "depth")}
    exact, truth, surfaces = Layer(COSTMAP["depth_layer"]), *np.zeros((2, *SHAPE), np.uint8)
    exact.sources = [source for source in exact.sources if source["marking"]]
    y_m, x_m = np.indices(SHAPE) * CELL_M + CORNER_M[::-1, None, None] + CELL_M / 2
    driven_m = drive_settings.speed_m_s * drive_settings.seconds
    lane = (np.abs(y_m) < HALF_LANE_M) & (x_m < driven_m + 6)
    counts = {name: np.zeros(7) for name in ("lidar", "depth", "both")}
    for clouds in frames(drive, updated(PipelineSettings(), changes)):
        now = exact.update(*clouds["truth"]) > 0
        truth |= now
        points_m = clouds["truth"][0]
        surfaces |= grid_of(points_m[(points_m[:, 2] > 0.2) & (points_m[:, 2] < 2.2)])
        marks = {name: layer.update(*clouds[name]) for name, layer in layers.items()}
        marks["both"] = marks["lidar"] | marks["depth"]
        for name, marked in marks.items():
            counts[name][:3] += (marked[now].sum(), now.sum(), marked[lane].sum())
    maps = {name: layer.grid for name, layer in layers.items()}
    maps["both"] = maps["lidar"] | maps["depth"]
    for name, grid in maps.items():
        phantoms = grid[~near(surfaces, PHANTOM_M)].sum()
        counts[name][3:] = grid[truth > 0].sum(), truth.sum(), phantoms, grid.sum()
    return counts, {**maps, "truth": truth, "surfaces": surfaces, "lane": lane}


def figures(counts):
    found_now, true_now, lane, found, true, phantoms, marked = counts
    return {
        "each_update": found_now / true_now,
        "final_map": found / true,
        "lane_cells": int(lane),
        "phantoms": phantoms / max(marked, 1),
    }


def picture(maps):
    """BGR: the two layers' final maps from above, driving to the right."""
    panels, real = [], near(maps["surfaces"], PHANTOM_M)
    rows, columns = (np.flatnonzero((maps["truth"] | maps["lane"]).any(axis)) for axis in (1, 0))
    for name, title in ("lidar", "Raw LiDAR, 16 beams"), ("depth", "/depth/points"):
        panel, marked = np.full((*SHAPE, 3), 255, np.uint8), maps[name] > 0
        panel[maps["lane"]] = (215, 240, 215)
        panel[maps["truth"] > 0] = (190, 190, 190)
        panel[marked & real] = (170, 80, 20)
        if name == "depth":  # The LiDAR also sees beside the camera, where there is no truth.
            panel[marked & ~real] = (40, 40, 220)
        panel = panel[max(rows[0] - 5, 0) : rows[-1] + 6, : columns[-1] + 6][::-1]
        panel = cv2.resize(panel, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
        panel = cv2.copyMakeBorder(panel, 30, 0, 0, 10, cv2.BORDER_CONSTANT, value=(255,) * 3)
        cv2.putText(panel, title, (6, 21), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0), 1, cv2.LINE_AA)
        panels.append(panel)
    return np.hstack(panels)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", help="Gets the first drive's maps")
    parser.add_argument("--drives", type=int, default=3)
    parser.add_argument("--model", default="default")
    arguments = parser.parse_args()
    results = [
        trial(DriveSettings(seed=seed, seconds=2, beams=16), arguments.model)
        for seed in range(arguments.drives)
    ]
    print(
        "| Layer | Marked by each cloud | Marked in the final map | Cells in the lane | Phantoms |"
    )
    print("|---|---|---|---|---|")
    for name, title in ("lidar", "Raw LiDAR"), ("depth", "`/depth/points`"), ("both", "Both"):
        row = figures(sum(counts[name] for counts, _ in results))
        phantoms = f"{100 * row['phantoms']:.1f} %" if name == "depth" else ""
        shares = f"{100 * row['each_update']:.0f} % | {100 * row['final_map']:.0f} %"
        print(f"| {title} | {shares} | {row['lane_cells']} | {phantoms} |")
    if arguments.picture:
        cv2.imwrite(arguments.picture, picture(results[0][1]))


if __name__ == "__main__":
    main()
