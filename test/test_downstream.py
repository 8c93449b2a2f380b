"""The configurations that we ship for the consumers of our depth."""

import re
from pathlib import Path

import numpy as np
import pytest
from rigs import PLAIN, Rig

from jetson_completion_core.geometry.projection import Pinhole
from jetson_completion_core.pipeline.outputs import TOPICS
from jetson_completion_core.rig.parameter_file import read_sections
from jetson_completion_core.sensors.images import decode_depth

ROOT = Path(__file__).resolve().parents[1]
COSTMAPS = {
    f"{name}, {node}": values
    for name in ("obstacle_layer", "voxel_layer", "indoor")
    for node, values in read_sections(ROOT / f"config/nav2_{name}.yaml").items()
}


@pytest.mark.parametrize("values", COSTMAPS.values(), ids=list(COSTMAPS))
def test_each_nav2_layer_can_clear_all_that_it_marks(values):
    for sensor in "lidar", "depth":
        layer = f"{sensor}_layer"
        marks, clears = (
            f"{layer}.{name}" for name in values[f"{layer}.observation_sources"].split()
        )
        assert layer in values["plugins"] and values[f"{layer}.combination_method"] == 1
        assert values[f"{marks}.marking"] and values[f"{clears}.clearing"]
        assert values[f"{clears}.min_obstacle_height"] < 0
        assert values[f"{clears}.min_obstacle_height"] <= values[f"{marks}.min_obstacle_height"]
        assert values[f"{marks}.obstacle_range"] == values[f"{marks}.obstacle_max_range"]
        assert values[f"{clears}.raytrace_range"] == values[f"{clears}.raytrace_max_range"]
        assert values[f"{marks}.obstacle_max_range"] < values[f"{clears}.raytrace_max_range"]
        assert values[f"{clears}.raytrace_max_range"] < values.get("width", np.inf) / 2
        if values[f"{layer}.plugin"].endswith("VoxelLayer"):
            top_m = values[f"{layer}.z_voxels"] * values[f"{layer}.z_resolution"]
            assert values[f"{layer}.z_voxels"] <= 16
            assert top_m > values[f"{marks}.max_obstacle_height"]
            # The ray through a near top voxel ends high above the map. Without it, people leave trails.
            assert values[f"{clears}.max_obstacle_height"] > 10 * top_m
    # Nav2 refuses a whole number where it has declared a double.
    lengths = [value for name, value in values.items() if name.endswith(("_height", "_range"))]
    assert {type(value) for value in lengths} == {float}


@pytest.mark.parametrize("values", COSTMAPS.values(), ids=list(COSTMAPS))
def test_nav2_marks_an_obstacle_below_the_origin_of_its_frame(values):
    """A point must pass the layer's own limit, which is 0 unless it is set, and its source's."""
    for owner in "depth_layer", "depth_layer.depth_marks", "depth_layer.depth_clears":
        assert values.get(f"{owner}.min_obstacle_height", 0) < -20


def test_the_collision_monitor_takes_low_obstacles_and_the_edges_of_drops():
    (values,) = read_sections(ROOT / "config/nav2_collision_monitor.yaml").values()
    assert values["observation_sources"] == ["lidar", "depth"]
    assert values["depth.topic"] == "/depth/obstacles"
    assert values["depth.min_height"] < 0 < values["lidar.min_height"]


@pytest.mark.parametrize("values", COSTMAPS.values(), ids=list(COSTMAPS))
def test_nav2_marks_low_obstacles_and_forgets_them_when_the_depth_stops(values):
    marks, clears = "depth_layer.depth_marks", "depth_layer.depth_clears"
    assert values[f"{marks}.topic"] == "/depth/obstacles" and "obstacles" in TOPICS
    assert values[f"{marks}.min_obstacle_height"] < 0 < values[f"{marks}.observation_persistence"]
    assert values[f"{marks}.observation_persistence"] > 1 / values["update_frequency"]
    assert f"{clears}.observation_persistence" not in values  # The last cloud must go on clearing.
    assert values["use_sim_time"] is False


def test_no_mapper_lets_our_depth_erase_the_lidars_obstacles():
    rtabmap = read_sections(ROOT / "config/rtabmap.yaml")["/**"]
    assert rtabmap["subscribe_scan_cloud"] and rtabmap["Grid/Sensor"] == "0"
    (costmap,) = read_sections(ROOT / "config/nav2_nvblox_layer.yaml").values()
    assert {"lidar_layer", "nvblox_layer"} <= set(costmap["plugins"])


def test_an_even_size_crops_every_map_and_keeps_the_geometry():
    rig = Rig(camera=Pinhole(161, 97, 150.0, 150.0, 80, 48))
    whole, even = rig.outputs(), rig.outputs(**{"output.even_size": True})
    for topic in "camera_info", "dense", "dense_mm", "confidence", "sparse", "image":
        sizes = [
            (m.width, m.height) for m in (each.message(topic, PLAIN, 1) for each in (whole, even))
        ]
        assert sizes == [(161, 97), (160, 96)]
    assert (even.message("camera_info", PLAIN, 1).k == whole.calibration.k).all()
    assert (
        decode_depth(even.message("dense", PLAIN, 1)) == np.nan_to_num(whole.depth_m[:96, :160])
    ).all()


def test_the_commands_name_our_topics_and_files():
    page = (ROOT / "docs/downstream.md").read_text("utf-8")
    assert set(re.findall(r"(?<!points):=/depth/(\w+)", page)) == {"image", "dense", "camera_info"}
    assert {"image", "dense", "camera_info"} <= set(TOPICS)
    names = re.findall(r"\$CONFIG/(\S+)", page)
    sections = {name: read_sections(ROOT / "config" / name)["/**"] for name in names}
    library = [value for name, value in sections["rtabmap.yaml"].items() if "/" in name]
    assert len(sections) == 3 and {type(value) for value in library} == {str}
