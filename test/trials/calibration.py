"""Seeded trials of `calibrate` and `check` from wrong starts. They take minutes, so CI leaves them out.

    python test/trials/calibration.py --starts 20 [--drives NAME_OR_BAG ...]

Each drive is read once. The trials then call the function that both commands call, on the frames
that each command would choose. The exit status is 1 if under 95 % of any row's trials hold.
"""

import argparse
import contextlib
import logging
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from jetson_completion_core.bags.bag import Bag
from jetson_completion_core.bags.judging import sample
from jetson_completion_core.bags.layout import Selection
from jetson_completion_core.bags.playback import Playback
from jetson_completion_core.calibration.evidence import TIME, TRANSLATION, corrected
from jetson_completion_core.calibration.fit import refine
from jetson_completion_core.calibration.trial import Trial
from jetson_completion_core.calibration.verdict import RIGHT, WRONG, judge
from jetson_completion_core.commands import main as command
from jetson_completion_core.geometry.transforms import rigid, rotation_about
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.settings import updated

DATA = Path(__file__).resolve().parents[3] / "shared/data"
DRIVES = {  # A bag, or the arguments of make-bag.
    "calibration_16": DATA / "calibration_16/bag",
    "kitti_raw": [DATA / "kitti_raw"],
    "generated_16": ["generated", "--beams", 16, "--seed", 11],
    "generated_64": ["generated", "--beams", 64, "--seed", 12],
}
REAL_LIMIT_DEG, GENERATED_LIMIT_DEG = 0.7, 0.25
OFFSET_S, OFFSET_LIMIT_S = 0.04, 0.01


def read(path, offset_s=0.0):
    """The frames that `calibrate` and `check` take."""
    settings = updated(PipelineSettings(), {"sync.lidar_offset_s": offset_s})
    with Bag(path) as bag:
        playback = Playback(bag, Selection(), settings)
        (sampler,) = sample([playback])[0].samplers.values()
        return sampler.frames


def rotated(frames, angle_deg, rng):
    """With the camera turned about a random axis."""
    axis = rng.normal(size=3)
    turn = rigid(rotation_about(np.radians(angle_deg) * axis / np.linalg.norm(axis)))
    return [frame.mounted(turn @ frame.camera_from_lidar) for frame in frames]


def repair(frames, start):
    """The rotation's error in degrees, the translation's change, and the time offset's change."""
    correction = judge(Trial(start)).correction
    if correction is None:
        return np.inf, 0.0, np.inf
    fit = refine(start, correction)
    found = corrected(start[0].camera_from_lidar, fit.correction)
    error_rad = cv2.Rodrigues(found[:3, :3] @ frames[0].camera_from_lidar[:3, :3].T)[0]
    shift_m = np.linalg.norm(fit.correction[TRANSLATION])
    return np.degrees(np.linalg.norm(error_rad)), shift_m, fit.correction[TIME]


def trials(path, generated, starts, rng):
    """Each row's name, whether each of its trials holds, and its figures."""
    limit_deg = GENERATED_LIMIT_DEG if generated else REAL_LIMIT_DEG
    frames = read(path)
    error_deg, shift_m, offset_s = repair(frames, frames)
    figures = f"moves {error_deg:.2f} degrees, {100 * shift_m:.0f} cm, {1000 * offset_s:.0f} ms"
    yield "calibrate, right", [error_deg <= limit_deg], figures

    # Every other start is at the hard end of its range.
    angles_deg = np.where(np.arange(starts) % 2, rng.uniform(0.5, 3, starts), 3)
    results = [repair(frames, rotated(frames, angle, rng)) for angle in angles_deg]
    errors_deg, shifts_m, _ = np.transpose(results)
    fitted_deg = errors_deg[np.isfinite(errors_deg)]
    figures = (
        f"median {np.median(errors_deg):.2f}, worst {fitted_deg.max(initial=0):.2f} degrees; "
        f"{len(errors_deg) - len(fitted_deg)} refused; "
        f"the translation moved in {np.count_nonzero(shifts_m)}"
    )
    yield "calibrate, up to 3 degrees", errors_deg <= limit_deg, figures

    if generated:
        misses_s = []
        for offset_s in OFFSET_S, -OFFSET_S:
            late = read(path, offset_s=offset_s)
            for _ in range(-(-starts // 10)):
                misses_s.append(abs(repair(late, rotated(late, 3, rng))[2] + offset_s))
        figures = f"worst {1000 * max(misses_s):.1f} ms"
        yield "calibrate, 3 degrees and 40 ms", np.less_equal(misses_s, OFFSET_LIMIT_S), figures

    answer = judge(Trial(frames)).answer
    yield "check, right", [answer == RIGHT], answer
    angles_deg = np.where(np.arange(starts) % 2, rng.uniform(1.25, 5, starts), 2)
    answers = [judge(Trial(rotated(frames, angle, rng))).answer for angle in angles_deg]
    yield (
        "check, 1.25 to 5 degrees",
        np.equal(answers, WRONG),
        f"{answers.count(RIGHT)} called right",
    )
    angles_deg = rng.uniform(15, 40, -(-starts // 10))
    reasons = [judge(Trial(rotated(frames, angle, rng))).reason for angle in angles_deg]
    yield "check, 15 to 40 degrees", ["tens of degrees" in reason for reason in reasons], ""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--starts", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--drives", nargs="+", default=list(DRIVES), help="Names, or your own bags")
    arguments, passed = parser.parse_args(), True
    cv2.setNumThreads(1)
    logging.disable(logging.WARNING)
    for name in arguments.drives:
        with tempfile.TemporaryDirectory() as scratch:
            path = DRIVES.get(name, Path(name))
            if isinstance(path, list):
                words, path = path, Path(scratch) / "bag"
                with contextlib.redirect_stdout(None):
                    assert command(list(map(str, ["make-bag", *words, "--out", path]))) == 0
            rng, generated = np.random.default_rng(arguments.seed), name.startswith("generated")
            for row, held, figures in trials(path, generated, arguments.starts, rng):
                print(f"{name:<15} {row:<31} {sum(held)} of {len(held)}  {figures}", flush=True)
                passed &= np.mean(held) >= 0.95
    print(f"{time.process_time():.0f} s of CPU")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
