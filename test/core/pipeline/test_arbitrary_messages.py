"""Whatever arrives, the outcome is depth or a counted drop with a name of its own."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import CAMERA, PLAIN, SECOND, START_NS, Rig, tf

from jetson_completion_core.errors import FrameError
from jetson_completion_core.geometry.frames import FrameTree
from jetson_completion_core.geometry.transforms import rigid
from jetson_completion_core.pipeline.outputs import TOPICS
from jetson_completion_core.pipeline.pipeline import Pipeline
from jetson_completion_core.sensors.beams import scan_beams

RIG = Rig(camera=CAMERA.resized(64, 40), elevations_deg=(15, -15, 8))
NUMBERS = st.one_of(st.floats(), st.sampled_from([0, 1, -1, 1e-9, 1e9, 1e300, 30, 60]))
COUNTS = st.one_of(st.integers(0, 70), st.integers(0, 2**32 - 1))
NAMES = st.sampled_from(["", "camera", "lidar", "/lidar", "odom", "x", "z", "t", "time", "ring"])
ENCODINGS = [
    "rgb8",
    "mono8",
    "mono16",
    "bgra16",
    "bayer_rggb8",
    "bayer_gbrg16",
    "yuv422",
    "nv21",
    "",
]
FORMATS = ["jpeg", "png", "bayer_rggb8; png compressed", "rgb8; png compressed rgb8", "h264"]


def sound_messages(time_ns, suffix):
    image = RIG.image(time_ns)
    if suffix:
        data = cv2.imencode(suffix, RIG.rgb)[1].ravel()
        image = PLAIN.new("", header=image.header, format="png", data=data)
    times_s = np.linspace(0, 0.01, len(RIG.points_m), dtype=np.float32)
    return {
        "tf": tf("camera", "lidar", RIG.camera_from_lidar, time_ns),
        "odometry": PLAIN.odometry(PLAIN.header(time_ns, "odom"), "lidar", rigid()),
        "camera_info": RIG.info(time_ns),
        "image": image,
        "cloud": RIG.cloud(time_ns, time=times_s, ring=RIG.shots.beams.astype(np.uint16)),
    }


def leaves(message):
    for name, value in vars(message).items():
        if name not in ("covariance", "twist"):
            children = value if isinstance(value, list) else [value]
            if hasattr(children[0], "__dict__"):
                yield from (leaf for child in children for leaf in leaves(child))
            else:
                yield message, name


def arbitrary(draw, name, value):
    """Another value that the field's type can hold."""
    if name == "data":
        data, rng = value.copy(), np.random.RandomState(draw(st.integers(0, 99)))
        changed = rng.rand(len(data)) < draw(st.sampled_from([0, 0.002, 0.3, 1]))
        data[changed] = rng.randint(0, 256, changed.sum())
        return data[: draw(st.one_of(st.none(), st.integers(0, 200)))]
    if isinstance(value, np.ndarray):
        values = np.resize(value, draw(st.integers(0, 15))) if name == "d" else value.copy()
        if len(values):
            values[draw(st.integers(0, len(values) - 1))] = draw(NUMBERS)
        return values
    if isinstance(value, str):
        models = ["equidistant", "rational_polynomial", "other", ""]
        choices = {"encoding": ENCODINGS, "format": FORMATS, "distortion_model": models}
        return draw(st.sampled_from(choices[name]) if name in choices else NAMES)
    if name == "sec":
        return draw(st.integers(-(2**31), 2**31 - 1))
    if name == "datatype":
        return draw(st.integers(0, 9))
    return draw(NUMBERS if isinstance(value, float) else COUNTS)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("topic", ["tf", "odometry", "camera_info", "image", "cloud"])
@settings(max_examples=50)
@given(st.data())
def test_arbitrary_messages_give_depth_or_a_named_drop(topic, data):
    tree, draw = FrameTree(), data.draw
    changes = {"backend": "classical", "camera_from_lidar": [], "motion.odometry_topic": "odom"}
    changes["sync.clock"] = draw(st.sampled_from(["stamp", "arrival"]))
    intake, suffix = RIG.intake(tree, **changes), draw(st.sampled_from(["", "", ".png", ".jpg"]))
    pipeline, health = Pipeline(intake.settings), intake.health
    for number in range(2):
        time_ns = START_NS + number * SECOND // 10
        messages = sound_messages(time_ns, suffix)
        fields = list(leaves(messages[topic]))
        for at in draw(st.sets(st.integers(0, len(fields) - 1), min_size=number, max_size=3)):
            owner, name = fields[at]
            setattr(owner, name, arbitrary(draw, name, getattr(owner, name)))
        tree.add(messages["tf"], static=False)
        intake.odometry(messages["odometry"], time_ns)
        intake.camera_info(messages["camera_info"])
        captures = intake.image(messages["image"], time_ns) + intake.cloud(
            messages["cloud"], time_ns
        )
        for capture in captures + (intake.poll(time_ns + 9 * SECOND) if number else []):
            try:
                outputs = pipeline.process(capture)
            except FrameError as error:
                health.dropped(error.cause, str(error))
                continue
            assert not np.isinf(outputs.depth_m).any() and not (outputs.depth_m <= 0).any()
            assert all(outputs.message(name, PLAIN, 1) for name in TOPICS)
            assert len(scan_beams(capture.scans[0].scan).numbers) == len(capture.scans[0].scan)
            health.published(True)
    assert "unexpected" not in health.drops, health.findings(ever=True)
    assert health.outputs.count + sum(health.drops.values()) >= 1


def test_an_error_that_no_check_foresaw_costs_one_frame():
    intake, broken = RIG.intake(), RIG.cloud(START_NS - SECOND // 10)
    broken.fields = None
    assert intake.cloud(broken, 0) == [] and intake.health.drops == {"unexpected": 1}
    intake.image(RIG.image(), 0)
    assert intake.cloud(RIG.cloud(), 0)
