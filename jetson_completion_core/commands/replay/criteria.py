"""The criteria from which a replay's verdict follows, each with its figure and its limits."""

from __future__ import annotations

from typing import Any, Iterator, Mapping, NamedTuple, Sequence

from ...pipeline.causes import BLOCKER, CAUSES, Finding

GO, LIMITED, CANNOT_TELL, NO_GO = "go", "go with limits", "cannot tell", "no-go"
RESULTS = (GO, LIMITED, CANNOT_TELL, NO_GO)  # From the best to the worst.

_MIN_FRAMES = 10
_MIN_VOXELS = 100  # Summed over the frames.


class Limits(NamedTuple):
    """A share is a go up to `go`, and a no-go beyond `no_go`. Between them it is a named limit."""

    go: float
    no_go: float | None = None
    more_is_better: bool = False

    def result(self, share: float) -> str:
        """One of `RESULTS`."""
        sign = -1 if self.more_is_better else 1
        if self.no_go is not None and sign * share > sign * self.no_go:
            return NO_GO
        return LIMITED if sign * share > sign * self.go else GO

    def __str__(self) -> str:
        within, beyond = ("from", "under") if self.more_is_better else ("up to", "over")
        no_go = "" if self.no_go is None else f", no-go {beyond} {100 * self.no_go:g} %"
        return f"passes {within} {100 * self.go:g} %{no_go}"


_SEEN_THROUGH = Limits(0.02, 0.10)
_SEEN_THROUGH_AT_WORST = Limits(0.20)
_THIN_SEEN_THROUGH = Limits(0.10, 0.50)
_THIN_SHOWN = Limits(0.50, more_is_better=True)  # A costmap does not mark what is only doubted.
_PHANTOMS = Limits(0.02, 0.10)
_SHOWN = Limits(0.90, 0.70, more_is_better=True)
_RIGHT = Limits(0.80, 0.60, more_is_better=True)
_FAULTY_FRAMES = Limits(0.05, 0.50)

# Each input, with the limits on its share of faulty frames and the causes that are its own.
# The motion is never a no-go by itself, since single scans still give depth.
_INPUTS = {
    "Camera": (
        _FAULTY_FRAMES,
        "images bad_image unknown_encoding blind_camera repeated_images no_camera_info "
        "other_camera_info bad_camera_info size_mismatch mask_size several_cameras intrinsics",
    ),
    "LiDAR": (
        _FAULTY_FRAMES,
        "scans bad_cloud unit frozen_lidar several_lidars long_range no_points weather "
        "repeated_scans lidar silent_lidar coverage no_ground lio_cloud",
    ),
    "Calibration": (
        _FAULTY_FRAMES,
        "focal_length no_transform tf_conflict transform mirrored view misaligned distortion "
        "alignment sideways tf_rivals rig_check",
    ),
    "Odometry": (
        Limits(_FAULTY_FRAMES.go),
        "motion several_odometries poses_misfit child_frame odometry odometry_jump odometry_clock",
    ),
}
_OTHER_INPUT = "Clocks and messages"  # It has all other causes.
_UNVERIFIED = ("alignment", "rig_check")


class Criterion(NamedTuple):
    """`figure` is a share, or None if it could not be measured. `said` is a sentence about it."""

    name: str
    result: str
    figure: float | None
    limits: str
    said: str


def percent(share: float) -> str:
    """With a decimal where it matters."""
    return f"{100 * share:.{int(0 < share < 0.1)}f} %"


def criteria_of(metrics: Mapping[str, Any], findings: Sequence[Finding]) -> list[Criterion]:
    """For one camera, from its figures in metrics.json."""
    return [*_of_depth(metrics), *_of_inputs(metrics, findings)]


def _of_depth(metrics: Mapping[str, Any]) -> Iterator[Criterion]:
    scores = metrics[metrics["scored_against"]]
    obstacles, reach = scores["obstacles"], f"within {metrics['scale']['range_m']:.0f} m"
    real, thin, published = (obstacles[name] for name in ("all", "thin_and_low", "published"))
    few_frames = few_obstacles = ""
    if scores["frames"] < _MIN_FRAMES:
        few_frames = f"Only {scores['frames']} frames could be scored, and it takes {_MIN_FRAMES}."
    if not obstacles["frames"]:
        few_obstacles = "The LiDAR never reaches enough of the floor to tell what stands on it."
    elif real["voxels"] < _MIN_VOXELS:
        few_obstacles = f"The bag shows too few obstacles {reach}. Drive past some."
    lack = few_frames or few_obstacles

    def judged(name: str, limits: Limits, share: float | None, what: str, lack: str) -> Criterion:
        if lack or share is None:
            said = lack or f"There is nothing to measure this on {reach}."
            return Criterion(name, CANNOT_TELL, None, str(limits), said)
        result, said = limits.result(share), f"{percent(share)} {what}."
        if result != GO and metrics["scored_against"] == "held_out":
            # Half of the input is a harder case. It can clear the published depth, but not condemn it.
            result, said = CANNOT_TELL, f"With half of each scan held out, {said}"
            said += " The published depth itself is scored only while the robot drives and its"
            said += " scans agree with one another."
        return Criterion(name, result, share, str(limits), said)

    what = f"of the obstacles {reach} are seen through"
    yield judged("False free space", _SEEN_THROUGH, real.get("seen_through"), what, lack)
    for worst in [each for each in metrics["worst_moments"] if each["figure"] == "seen_through"][
        :1
    ]:
        what += f" at {worst['time_s']:.1f} s"
        yield judged("The worst moment", _SEEN_THROUGH_AT_WORST, worst["share"], what, lack)

    what = "of the obstacles between and under the beams is published as free space"
    if thin["voxels"]:
        what += f", {percent(thin['shown'])} is marked as an obstacle"
        what += f", and {percent(thin['doubted'])} is unknown"
    hidden = judged("Thin and low things", _THIN_SEEN_THROUGH, thin.get("seen_through"), what, lack)
    if not lack and thin["voxels"] < _MIN_VOXELS:
        said = "Thin and low things are untested, since the bag shows too few. Drive towards some."
        hidden = hidden._replace(result=LIMITED, figure=None, said=said)
    elif hidden.result == GO:
        hidden = hidden._replace(result=_THIN_SHOWN.result(thin["shown"]))
    yield hidden._replace(limits=f"seen through: {_THIN_SEEN_THROUGH}; marked: {_THIN_SHOWN}")

    share = published["phantoms"] / published["voxels"] if published.get("voxels") else None
    yield judged("Phantoms", _PHANTOMS, share, "of /depth/obstacles lies in free space", lack)
    what = f"of the obstacles {reach} are in /depth/obstacles"
    yield judged("Coverage of obstacles", _SHOWN, real.get("shown"), what, lack)
    what = f"of the scored pixels {reach} have a depth that is right to 5 %"
    right = judged("Coverage of depth", _RIGHT, scores["in_range"].get("right"), what, few_frames)
    # A pixel without a depth cannot be right, whatever a reference would have shown.
    known = None if few_frames else metrics["known_between_beams"]
    if right.result == CANNOT_TELL and known is not None and _RIGHT.result(known) == NO_GO:
        said = f"Only {percent(known)} of the pixels between the beams {reach} have a depth at all."
        right = right._replace(result=NO_GO, figure=known, said=said)
    yield right


def _of_inputs(metrics: Mapping[str, Any], findings: Sequence[Finding]) -> Iterator[Criterion]:
    lost = {cause: count for cause, count in metrics["drops"].items() if CAUSES[cause].level}
    frames = max(metrics["frames"] + sum(lost.values()), 1)
    input_of = {cause: name for name, (_, causes) in _INPUTS.items() for cause in causes.split()}
    for name, (limits, _) in {**_INPUTS, _OTHER_INPUT: (_FAULTY_FRAMES, "")}.items():
        faults = [f for f in findings if f.level and input_of.get(f.subject, _OTHER_INPUT) == name]
        counts = [lost.get(f.subject, 0) + metrics["affected"].get(f.subject, 0) for f in faults]
        # Frames may be lost for several causes, but one frame may also have several faults.
        all_lost = sum(lost.get(cause, 0) for cause in {fault.subject for fault in faults})
        share = min(max([all_lost, *counts]) / frames, 1)
        results = [_of_fault(f, count / frames, limits) for f, count in zip(faults, counts)]
        result = max([limits.result(share), *results], key=RESULTS.index)
        said = f"{percent(share)} of the frames have a fault." if share else "No fault was found."
        if result != GO:
            message = faults[results.index(max(results, key=RESULTS.index))].message
            said = message[:1].upper() + message[1:] + ("" if "Run: " in message else ".")
        figure = None if faults and not share else share
        yield Criterion(name, result, figure, f"faulty frames: {limits}", said)


def _of_fault(fault: Finding, share: float, limits: Limits) -> str:
    if fault.level >= BLOCKER:
        return NO_GO
    if fault.subject in _UNVERIFIED:  # No score can show an error in the calibration.
        return CANNOT_TELL
    return limits.result(share) if share else LIMITED
