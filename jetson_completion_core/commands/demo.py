"""`demo`: a generated drive through the real node."""

from __future__ import annotations

import argparse
import contextlib
import time
from pathlib import Path
from typing import Any, Sequence

import numpy as np
from tqdm import tqdm

from ..depth_images import side_by_side, write_rgb
from ..errors import CompletionError
from ..evaluation.metrics import Scores
from ..evaluation.views import clouds_side_by_side
from ..files import Results
from ..geometry.transforms import apply, to_pose
from ..pipeline.intake import Intake
from ..pipeline.pipeline import Pipeline
from ..rig.settings import PipelineSettings
from ..sensors.clouds import stamp_ns
from ..sensors.decoder import Decoder
from ..sensors.images import decode_depth, decode_image
from ..sensors.messages import Messages
from ..simulation.drive import Drive, DriveSettings
from . import options
from .make_bag import records as make_bag

_OUT = Path("demo_output")
_DRIVE = DriveSettings(seed=4)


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
    options.add_settings(parser, "the drive", _DRIVE)


def run(arguments: argparse.Namespace) -> None:
    pictures = Results(arguments.out, "demo", True)
    pictures.check(["demo.png", "demo_3d.png"])
    drive = Drive(options.chosen(arguments, _DRIVE))
    settings = PipelineSettings(arguments.model, camera_from_lidar=to_pose(drive.camera_from_lidar))
    play, messages = _play_directly, Messages()
    if not arguments.no_ros and arguments.harness:
        play, messages = arguments.harness.play, arguments.harness.messages()
    else:
        print("rclpy is not used here, so the pipeline runs directly, without the node.")
    sensors = make_bag.generated_sensors(drive, messages)
    total = 3 * len(drive.image_times_s) + len(drive.sweep_times_s)
    records = list(
        tqdm(sensors, "rendering the drive", total, unit=" messages", disable=None, leave=False)
    )
    results, rate_hz = play(records, settings)
    if not results:
        raise CompletionError("no depth was published; the log above says why")

    stamped = {(record.topic, stamp_ns(record.message)): record.message for record in records}
    scores, depths_m = (
        Scores(),
        {stamp_ns(message): decode_depth(message) for message, _ in results},
    )
    for time_ns, depth_m in depths_m.items():
        scores.add(depth_m, decode_depth(stamped[make_bag.TRUE_DEPTH, time_ns]) * (depth_m > 0))
    shown_ns = list(depths_m)[len(depths_m) // 2]
    cloud = next(r.message for r in records if r.topic == make_bag.POINTS and r.time_ns > shown_ns)
    sparse_m = drive.camera.project(apply(drive.camera_from_lidar, Decoder().scan(cloud).points_m))
    rgb, truth_m = (
        decode_image(stamped[make_bag.IMAGE, shown_ns]),
        decode_depth(stamped[make_bag.TRUE_DEPTH, shown_ns]),
    )
    maps_m = {"lidar": sparse_m, "published": depths_m[shown_ns]}
    with pictures:
        write_rgb(pictures.path("demo.png"), side_by_side(rgb, *maps_m.values(), truth_m))
        write_rgb(pictures.path("demo_3d.png"), clouds_side_by_side(rgb, maps_m, drive.camera))

    errors, latencies_ms = scores.overall.means(), [latency_ms for _, latency_ms in results]
    print(
        f"frames   {len(results)} on /depth/dense, from {len(drive.sweep_times_s)} "
        f"scans of {drive.settings.beams} beams"
    )
    print(f"rate     {rate_hz:.1f} Hz")
    print(
        f"latency  {np.median(latencies_ms):.0f} ms (median), from sending the scan to having the depth"
    )
    print(
        f"error    MAE {errors['mae_mm']:.0f} mm ({errors['rel']:.1%}), RMSE "
        f"{errors['rmse_mm']:.0f} mm, against the exact depth"
    )
    print(f"picture  {arguments.out / 'demo.png'}: the input, the dense depth and the exact depth")
    print(f"         {arguments.out / 'demo_3d.png'}: the raw LiDAR and the dense depth in 3D")


def _play_directly(
    records: Sequence[make_bag.Record], settings: PipelineSettings
) -> tuple[list[tuple[Any, float]], float]:
    """Each depth message with its latency in ms, and the rate."""
    intake, results, first_s = Intake(settings), [], time.monotonic()
    handlers = {make_bag.IMAGE: intake.image, make_bag.POINTS: intake.cloud}
    with contextlib.closing(Pipeline(settings)) as pipeline:
        for time_ns, topic, message in records:
            start_s = time.monotonic()
            if topic == make_bag.CAMERA_INFO:
                intake.camera_info(message)
            for capture in handlers[topic](message, time_ns) if topic in handlers else ():
                depth = pipeline.process(capture).message("dense", Messages(), capture.stamp_ns)
                results.append((depth, 1000 * (time.monotonic() - start_s)))
    return results, len(results) / (time.monotonic() - first_s)
