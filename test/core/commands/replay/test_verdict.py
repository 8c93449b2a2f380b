import pytest

from jetson_completion_core.commands.replay.criteria import criteria_of
from jetson_completion_core.commands.replay.verdict import cameras_verdict, verdict
from jetson_completion_core.pipeline.causes import OK, Finding, finding, worst_first

SOUND = {
    "way": "later_scans",
    "frames": 100,
    "right": 0.93,
    "known_between_beams": 0.95,
    "voxels": 5000,
    "seen_through": 0.005,
    "shown": 0.96,
    "thin_voxels": 400,
    "thin_seen_through": 0.04,
    "thin_shown": 0.7,
    "phantoms": 2,
    "worst": 0.05,
    "drops": {},
    "affected": {},
    "causes": (),
}


def judged(**changes):
    rig = {**SOUND, **changes}
    thin = {name: rig[f"thin_{name}"] for name in ("voxels", "seen_through", "shown")}
    obstacles = {
        "frames": rig["frames"],
        "all": {name: rig[name] for name in ("voxels", "seen_through", "shown")},
        "thin_and_low": {**thin, "doubted": 0.1},
        "published": {"phantoms": rig["phantoms"], "voxels": 500},
    }
    scores = {"frames": rig["frames"], "in_range": {"right": rig["right"]}, "obstacles": obstacles}
    metrics = {**rig, "scored_against": rig["way"], rig["way"]: scores, "scale": {"range_m": 7}}
    metrics["worst_moments"] = [{"figure": "seen_through", "time_s": 12, "share": rig["worst"]}]
    findings = [finding(cause, "it was seen") for cause in rig["causes"]]
    findings = worst_first([Finding(OK, "images", "images arrive"), *findings])
    return verdict(criteria_of(metrics, findings), findings)


def dark(frames):
    return {"causes": ["blind_camera"], "affected": {"blind_camera": frames}}


@pytest.mark.parametrize(
    ("changes", "decision", "named"),
    [
        ({}, "go", "every criterion"),
        ({"right": 0.5}, "no-go", "coverage of depth"),
        ({"seen_through": 0.05}, "go with limits", "false free space"),
        ({"seen_through": 0.2}, "no-go", "false free space"),
        ({"worst": 0.6}, "go with limits", "the worst moment"),
        ({"phantoms": 100}, "no-go", "phantoms"),
        ({"shown": 0.4}, "no-go", "coverage of obstacles"),
        ({"thin_seen_through": 0.8}, "no-go", "thin and low things"),
        ({"thin_shown": 0.1}, "go with limits", "thin and low things"),
        ({"thin_voxels": 5}, "go with limits", "thin and low things"),
        ({"frames": 4}, "cannot tell", "false free space"),
        ({"voxels": 20}, "cannot tell", "false free space"),
        ({"way": "held_out"}, "go", "every criterion"),
        ({"way": "held_out", "right": 0.5}, "cannot tell", "coverage of depth"),
        (
            {"way": "held_out", "right": 0.1, "known_between_beams": 0.3},
            "no-go",
            "coverage of depth",
        ),
        ({"frames": 4, "known_between_beams": 0.3}, "cannot tell", "coverage of depth"),
        ({"causes": ["alignment"]}, "cannot tell", "calibration"),
        ({"causes": ["alignment"], "phantoms": 100}, "no-go", "phantoms"),
        ({"causes": ["misaligned"], "frames": 4}, "no-go", "Fix this first: it was seen"),
        (dark(1), "go", "every criterion"),
        (dark(20), "go with limits", "camera"),
        (dark(90), "no-go", "camera"),
        ({"causes": ["motion"], "affected": {"motion": 100}}, "go with limits", "odometry"),
        ({"causes": ["weather"]}, "go with limits", "LiDAR"),
        ({"causes": ["no_image"], "drops": {"no_image": 150}}, "no-go", "clocks and messages"),
        ({"drops": {"surplus_scan": 500}}, "go", "every criterion"),
    ],
)
def test_the_worst_criterion_decides_and_is_named(changes, decision, named):
    result = judged(**changes)
    assert result["decision"] == decision and named in result["verdict"]


def test_each_criterion_has_its_figure_and_its_limits():
    criteria = {each["name"]: each for each in judged(phantoms=25, **dark(20))["criteria"]}
    assert (criteria["Phantoms"]["figure"], criteria["Camera"]["figure"]) == (0.05, 0.2)
    assert criteria["Phantoms"]["said"].startswith("5.0 % of /depth/obstacles")
    assert all("passes " in each["limits"] and " %" in each["limits"] for each in criteria.values())


def test_the_worst_camera_decides_for_the_robot():
    cameras = {"front": judged(), "rear": judged(**dark(90))}
    whole = cameras_verdict({name: {**each, "frames": 100} for name, each in cameras.items()})
    assert whole["decision"] == "no-go" and whole["verdict"].endswith("Fix these first: rear.")
