"""The configurations that we ship for the consumers of our depth."""

import re
import runpy
from pathlib import Path

import pytest

from jetson_completion_core.pipeline.outputs import TOPICS
from jetson_completion_core.rig.parameter_file import read_sections
from jetson_completion_core.simulation.drive import DriveSettings

ROOT = Path(__file__).resolve().parents[1]


def test_with_16_beams_the_nav2_recipe_marks_more_than_the_lidar_and_leaves_the_lane_free():
    occupancy = runpy.run_path(str(ROOT / "test/trials/occupancy.py"))
    counts, _ = occupancy["trial"](DriveSettings(seconds=2, camera_hz=2, beams=16))
    lidar, depth = (occupancy["figures"](counts[name]) for name in ("lidar", "depth"))
    assert depth["each_update"] > 1.5 * lidar["each_update"] > 0.1
    assert depth["final_map"] > 1.3 * lidar["final_map"]
    assert depth["lane_cells"] == lidar["lane_cells"] == 0
    assert depth["phantoms"] < 0.1


@pytest.mark.parametrize("kind", ["obstacle", "voxel"])
def test_each_nav2_layer_can_clear_all_that_it_marks(kind):
    (values,) = read_sections(ROOT / f"config/nav2_{kind}_layer.yaml").values()
    for sensor in "lidar", "depth":
        layer = f"{sensor}_layer"
        marks, clears = (
            f"{layer}.{name}" for name in values[f"{layer}.observation_sources"].split()
        )
        assert layer in values["plugins"] and values[f"{layer}.combination_method"] == 1
        assert values[f"{marks}.marking"] and values[f"{clears}.clearing"]
        assert values[f"{clears}.min_obstacle_height"] < 0 < values[f"{marks}.min_obstacle_height"]
        assert values[f"{marks}.obstacle_max_range"] < values[f"{clears}.raytrace_max_range"]
        assert values[f"{clears}.raytrace_max_range"] < values["width"] / 2
        if kind == "voxel":
            top_m = values[f"{layer}.z_voxels"] * values[f"{layer}.z_resolution"]
            assert values[f"{layer}.z_voxels"] <= 16
            assert top_m > values[f"{marks}.max_obstacle_height"]
    # Nav2 refuses a whole number where it has declared a double.
    lengths = [value for name, value in values.items() if name.endswith(("_height", "_range"))]
    assert {type(value) for value in lengths} == {float}


def test_the_commands_name_our_topics_and_files():
    page = (ROOT / "docs/downstream.md").read_text("utf-8")
    assert set(re.findall(r"(?<!points):=/depth/(\w+)", page)) == {"image", "dense", "camera_info"}
    assert {"image", "dense", "camera_info"} <= set(TOPICS)
    names = re.findall(r"\$CONFIG/(\S+)", page)
    sections = {name: read_sections(ROOT / "config" / name)["/**"] for name in names}
    library = [value for name, value in sections["rtabmap.yaml"].items() if "/" in name]
    assert len(sections) == 3 and {type(value) for value in library} == {str}
