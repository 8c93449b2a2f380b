"""The flags of `demo`, its run and what it prints."""

from __future__ import annotations

import argparse
import contextlib
import time
from pathlib import Path
from typing import Any, Sequence

import numpy as np
from tqdm import tqdm

from ...depth_images import write_rgb
from ...errors import CompletionError
from ...evaluation.metrics import Scores
from ...evaluation.views import clouds_side_by_side
from ...files import Results
from ...frame.completer import DepthCompleter
from ...geometry.transforms import to_pose
from ...pipeline.intake import Intake
from ...pipeline.pipeline import Pipeline
from ...rig.settings import MotionSettings, PipelineSettings
from ...sensors.clouds import stamp_ns
from ...sensors.decoder import Decoder
from ...sensors.images import decode_depth, decode_image
from ...sensors.messages import Messages
from ...simulation.drive import SCENES, Drive
from .. import options
from ..make_bag import records as make_bag
from .comparison import OURS, Comparison, picture

_OUT = Path("demo_output")
_SCORED_FRAMES = 6


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=options.path,
        default=_OUT,
        metavar="DIR",
        help="Gets demo.png and demo_3d.png (default: demo_output)",
    )
    parser.add_argument("--no-ros", action="store_true", help="Run the pipeline directly")
    parser.add_argument("--model", default="default", help="An ONNX file, or a shipped model")
    options.add_settings(parser, "the drive", SCENES["aisle"])


def run(arguments: argparse.Namespace) -> None:
    pictures = Results(arguments.out, "demo", True)
    pictures.check(["demo.png", "demo_3d.png"])
    drive = Drive(options.chosen_drive(arguments, "aisle"))
    motion = MotionSettings(
        odometry_topic=make_bag.ODOMETRY, body_from_lidar=to_pose(drive.body_from_lidar)
    )
    settings = PipelineSettings(
        arguments.model, camera_from_lidar=to_pose(drive.camera_from_lidar), motion=motion
    )
    play, messages = _play_directly, Messages()
    if not arguments.no_ros and arguments.harness:
        play, messages = arguments.harness.play, arguments.harness.messages()
    else:
        print("rclpy is not used here, so the pipeline runs directly, without the node.")
    sensors = make_bag.generated_sensors(drive, messages)
    records = list(
        tqdm(sensors, "rendering the drive", unit=" messages", disable=None, leave=False)
    )
    results, rate_hz = play(records, settings)
    if not results:
        raise CompletionError("no depth was published; the log above says why")
    offered = min(len(drive.sweep_times_s), len(drive.image_times_s))
    if len(results) < offered / 2:
        # The memory would have lacked most scans, which the other ways are given.
        _print_speed(results, rate_hz, len(drive.sweep_times_s))
        print(
            f"\nThe node dropped {offered - len(results)} of {offered} frames, since this machine is "
            "too slow or too busy for the drive. The rest would not show what it can do, so there "
            "is no comparison and no picture. `demo --no-ros` gives both, since it waits for every "
            "frame."
        )
        return

    stamped = {(record.topic, stamp_ns(record.message)): record.message for record in records}
    scores, depths_m = (
        Scores(),
        {stamp_ns(message): decode_depth(message) for message, _ in results},
    )
    for time_ns, depth_m in depths_m.items():
        scores.add(depth_m, decode_depth(stamped[make_bag.TRUE_DEPTH, time_ns]) * (depth_m > 0))
    # The second half of the drive is compared, when there are earlier scans to remember.
    later_ns = list(depths_m)[len(depths_m) // 2 :]
    with DepthCompleter.from_settings(settings) as completer:
        comparison, shown = Comparison(drive, completer), []
        clouds = (record.message for record in records if record.topic == make_bag.POINTS)
        for start_s, scan in zip(drive.sweep_times_s, map(Decoder().scan, clouds)):
            assert scan.offsets_s is not None
            comparison.add_scan(start_s, scan.points_m, scan.offsets_s)
        for time_ns in later_ns[:: -(-len(later_ns) // _SCORED_FRAMES)]:
            rgb, time_s = (
                decode_image(stamped[make_bag.IMAGE, time_ns]),
                (time_ns - make_bag.stamp_at(0)) / 1e9,
            )
            shown.append((rgb, comparison.maps(time_s, rgb, depths_m[time_ns])))
            comparison.score(
                time_s, shown[-1][1], decode_depth(stamped[make_bag.TRUE_DEPTH, time_ns])
            )
    rgb, maps_m = shown[len(shown) // 2]
    with pictures:
        write_rgb(pictures.path("demo.png"), picture(rgb, maps_m))
        maps_m["published"] = maps_m[OURS]
        write_rgb(pictures.path("demo_3d.png"), clouds_side_by_side(rgb, maps_m, drive.camera))

    errors = scores.overall.means()
    _print_speed(results, rate_hz, len(drive.sweep_times_s))
    print(
        f"error    MAE {errors['mae_mm']:.0f} mm ({errors['rel']:.1%}), RMSE "
        f"{errors['rmse_mm']:.0f} mm, against the exact depth"
    )
    print(f"picture  {arguments.out / 'demo.png'}: one scan, stacked scans and our depth")
    print(f"         {arguments.out / 'demo_3d.png'}: the raw LiDAR and the dense depth in 3D")
    print(f"\n{comparison.table()}")


def _print_speed(results: Sequence[tuple[Any, float]], rate_hz: float, scans: int) -> None:
    median_ms = np.median([latency_ms for _, latency_ms in results])
    print(f"frames   {len(results)} on /depth/dense, from {scans} scans")
    print(f"rate     {rate_hz:.1f} Hz")
    print(f"latency  {median_ms:.0f} ms (median), from sending the scan to having the depth")


def _play_directly(
    records: Sequence[make_bag.Record], settings: PipelineSettings
) -> tuple[list[tuple[Any, float]], float]:
    """Each depth message with its latency in ms, and the rate."""
    intake, results, first_s = Intake(settings), [], time.monotonic()
    handlers: dict[str, Any] = {
        make_bag.IMAGE: intake.image,
        make_bag.POINTS: intake.cloud,
        make_bag.ODOMETRY: intake.odometry,
    }
    with contextlib.closing(Pipeline(settings)) as pipeline:
        for time_ns, topic, message in records:
            start_s = time.monotonic()
            if topic == make_bag.CAMERA_INFO:
                intake.camera_info(message)
            for capture in handlers[topic](message, time_ns) if topic in handlers else ():
                depth = pipeline.process(capture).message("dense", Messages(), capture.stamp_ns)
                results.append((depth, 1000 * (time.monotonic() - start_s)))
    return results, len(results) / (time.monotonic() - first_s)
