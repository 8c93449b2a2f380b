"""Every reason for which depth may be missing or wrong, with what to do about it.

The tables in docs/troubleshooting.md are made from this one: test/core/test_troubleshooting.py.
"""

from __future__ import annotations

from typing import Iterable, NamedTuple

# The levels of diagnostic_msgs.
OK, WARNING, BLOCKER, STALE = range(4)
# Among findings of one level, what explains the others comes first, and what follows from them last.
ROOT, PLAIN, SYMPTOM = range(3)


class Cause(NamedTuple):
    """One that `stops` the depth costs each frame that it holds for. If that is most, it blocks."""

    level: int
    rank: int
    stops: bool
    meaning: str
    fix: str  # It ends each message. Without one, the message says what to do.


class Finding(NamedTuple):
    """One thing to tell the user. `subject` is its cause's name, if it is worse than OK."""

    level: int
    subject: str
    message: str

    @property
    def label(self) -> str:
        """The level in a word."""
        return ("ok", "warning", "blocker", "stale")[self.level]


def _stops(meaning: str, fix: str = "", level: int = WARNING, rank: int = ROOT) -> Cause:
    return Cause(level, rank, True, meaning, fix)


def _warns(meaning: str, fix: str = "", level: int = WARNING, rank: int = PLAIN) -> Cause:
    return Cause(level, rank, False, meaning, fix)


_DRIVER = "check the driver"
_PROFILE = (
    "start the drivers after `export FASTRTPS_DEFAULT_PROFILES_FILE=$(python3 -m "
    "jetson_completion_ros.dds)`, or make them reliable"
)
_CALIBRATE_CAMERA = (
    "calibrate the camera with camera_calibration, or name a file in camera.info_file"
)
_SET_CLOCK = "wait for the clock to be set before starting the drivers"

CAUSES = {
    # Topics.
    "topic": _stops("A topic has a type that cannot be read, or delivers nothing", "", STALE),
    "images": _stops("No image arrives", "is the `image` topic remapped to the driver's?", STALE),
    "scans": _stops("No scan arrives", "is the `points` topic remapped to the driver's?", STALE),
    "lost_messages": _stops("Large best-effort messages are lost on the way", _PROFILE),
    # Messages.
    "short_data": _stops("A message holds less than its header says", _DRIVER),
    "bad_image": _stops("An image cannot be read", _DRIVER),
    "bad_cloud": _stops("A cloud cannot be read"),
    "bad_message": _stops("A message is damaged"),
    "unknown_encoding": _stops("The images are video, or in another unsupported encoding"),
    "too_large": _stops("A message is beyond the limits", _DRIVER),
    "unexpected": _stops("A bug in this package", "please report it with the traceback"),
    "bad_output": _stops("The backend gave NaN", "with TensorRT, try precision fp32"),
    "unit": _stops(
        "The cloud is not in metres", "the driver must publish metres, in the LiDAR's own frame"
    ),
    "frozen_lidar": _stops(
        "The LiDAR repeats one scan while the rig or the scene moves", "restart its driver"
    ),
    # Time.
    "zero_stamp": _stops("The driver has no clock", "set sync.clock to arrival"),
    "still_stamp": _stops(
        "The driver's clock stands still, as when it waits for `/clock`",
        "check the driver's clock and use_sim_time, or set sync.clock to arrival",
    ),
    "bad_stamp": _stops(
        "A stamp lies after the year 2038, because its nanosec field holds over a second", _DRIVER
    ),
    "clocks": _stops(
        "The LiDAR stamps by its own clock, as Ouster and Hesai do by default",
        "or put both drivers on one clock, or set sync.clock to arrival",
    ),
    "time_offset": _stops(
        "The images show an earlier or a later moment than the scans with the same stamps",
        "or put both drivers on one clock, and make the camera's driver stamp each image with its "
        "time of exposure",
        BLOCKER,
    ),
    "no_image": _stops(
        "No image is near enough in time to a scan",
        f"if messages are lost, {_PROFILE}. "
        "If both sensors are slower than 10 Hz, raise sync.tolerance_s to half the camera's period",
        rank=SYMPTOM,
    ),
    "no_scan": _stops(
        "At the camera's rate, the last scan is too old",
        "check that the LiDAR's messages arrive, or set sync.rate to lidar",
        rank=SYMPTOM,
    ),
    # The camera.
    "no_camera_info": _stops(
        "No CameraInfo arrives", "remap `camera_info`, or name a file in camera.info_file"
    ),
    "other_camera_info": _stops(
        "The CameraInfo is another camera's",
        "use this camera's own CameraInfo topic, or name its calibration file in camera.info_file",
    ),
    "bad_camera_info": _stops("CameraInfo holds impossible values", _CALIBRATE_CAMERA),
    "size_mismatch": _stops(
        "The intrinsics are for another resolution",
        "calibrate at this size, or have the driver fill in binning and roi",
        BLOCKER,
    ),
    "focal_length": _stops("The scans show a wrong focal length", _CALIBRATE_CAMERA, BLOCKER),
    "distortion": _stops(
        "The scans show a lens distortion that is left in the image, or is taken out twice",
        "if the images are rectified already, set camera.rectified; if only their topic's name says "
        f"so, set camera.raw. Otherwise {_CALIBRATE_CAMERA}",
        BLOCKER,
    ),
    "mask_size": _stops(
        "`camera.mask_file` has another size than the raw image",
        "draw the mask on an image as the camera delivers it",
    ),
    "several_cameras": _stops("Two cameras share a topic", "give each camera topics of its own"),
    # Frames.
    "no_transform": _stops("TF does not join the LiDAR to the camera"),
    "tf_conflict": _stops(
        "A transform flickers between two publishers' values", "stop one of them"
    ),
    "several_lidars": _stops(
        "`camera_from_lidar` is set, but the clouds have more than one `frame_id`",
        "unset the pose and publish each frame in TF, or keep one LiDAR and restart the node",
    ),
    "transform": _stops(
        "The extrinsic calibration is far off, or follows another convention", "", BLOCKER
    ),
    "misaligned": _stops(
        "The extrinsic calibration is a few degrees off, or the camera was knocked", "", BLOCKER
    ),
    "mirrored": _stops(
        "The cloud is left-handed, or the image is mirrored",
        "have the LiDAR's driver publish y to the left and z up, or switch off the camera's flip",
        BLOCKER,
    ),
    "view": _stops(
        "The camera sees no point of the scan", "check camera_from_lidar", BLOCKER, PLAIN
    ),
    # Routine: these are counted, and are no fault.
    "superseded": _stops("A newer frame came first, since the machine is too slow", "", OK),
    "surplus_scan": _stops("The LiDAR is faster than the camera", "", OK),
    "partial_scan": _stops("The rest of a scan that comes in parts never came", "", OK),
    # Depth goes on.
    "alignment": _warns("The calibration is not verified: the rig is at rest, or the scene plain"),
    "sideways": _warns(
        "The transform lays the LiDAR on its side, as an inverted one or one with wrong axes does",
        "correct the transform, but if the LiDAR really is mounted so, keep it",
    ),
    "coverage": _warns("The scan covers little of the image", "the rest will be NaN"),
    "intrinsics": _warns(
        "The principal point is far from the image's centre",
        "unless the image is cropped, calibrate the camera again",
    ),
    "long_range": _warns(
        "The ranges are so large that the cloud is probably in centimetres",
        "unless this is an aircraft, scale the cloud",
    ),
    "no_points": _warns("A scan has no return in view", "see whether the LiDAR is covered"),
    "weather": _warns(
        "Isolated near returns are left out", "set lidar.weather_range_m to 0 to keep them"
    ),
    "blind_camera": _warns(
        "The image is dark, blinded, blurred, covered, frozen or late, in whole or for a large part",
        "check the light, the lens and the camera's driver",
    ),
    "no_ground": _warns(
        "The ground has not been found",
        "publish base_footprint or base_link in TF, or mount the LiDAR so that it sees the floor",
    ),
    "repeated_images": _warns(
        "The camera repeats one image",
        "unless this is a simulated rig at rest, the sensor or its driver is frozen",
    ),
    "repeated_scans": _warns(
        "The LiDAR repeats one scan",
        "unless this is a simulated rig at rest, the sensor or its driver is frozen",
    ),
    "lidar": _warns("One of several LiDARs is late, or cannot be placed"),
    "silent_lidar": _warns(
        "One of several LiDARs has stopped, and depth goes on from the others",
        "check its driver and its topic's name",
    ),
    "motion": _warns("There is no pose for a frame. One or two at the start are normal"),
    "several_odometries": _warns(
        "There are several Odometry topics, and TF has no odom frame",
        "name one in motion.odometry_topic, or set motion.source to none",
    ),
    "poses_misfit": _warns(
        "The wheels slip; or the odometry is late, is in a wrong frame or unit, or has no pose",
        "if this lasts, check the odometry's stamps, that it fills in the pose and not only the "
        "twist, and the sensors' poses in its child frame",
    ),
    "child_frame": _warns(
        "The odometry does not say whose pose it gives",
        "set child_frame_id in its messages, or set motion.body_from_lidar",
    ),
    "odometry": _warns("An Odometry message holds no valid pose", "check its publisher"),
    "odometry_clock": _warns(
        "The odometry is on another clock than the sensors",
        "give its publisher the same clock and the same use_sim_time as the drivers",
    ),
    "lio_cloud": _warns(
        "FAST-LIO's clouds are thinned, and are placed by its IMU, which TF does not have",
        "use the driver's own topic, such as /livox/lidar",
    ),
    "odometry_jump": _warns(
        "The odometry was reset, or comes from a localiser",
        "use a continuous source with one publisher, such as odom, not map",
    ),
    "tf_rivals": _warns(
        "Two publishers latch one transform. The later is used", "stop one of them"
    ),
    "late": _warns(
        "One sensor's messages come much later than the other's, or its clock is behind",
        "if they really are that late, the pairs are right. If not, put both drivers on one clock",
    ),
    "clock_step": _warns("A clock was set during the run", _SET_CLOCK, rank=ROOT),
    "recorder_clock": _warns(
        "The recorder's clock was set, or it was paused", _SET_CLOCK, rank=ROOT
    ),
    "time_jump": _warns("A bag's stamps jump back, or have a gap"),
    "repeated_stamp": _warns("Two images of a bag have one stamp"),
    "depth_topic": _warns("`--depth-topic` cannot be scored against"),
    "file": _warns("A bag's file is damaged"),
    "rig_check": _warns("The node could not check the calibration", "please report this message"),
    "backend": _warns("An engine is being built"),
    "output": _warns("No frame has been completed lately", rank=SYMPTOM),
}


def finding(cause: str, said: str, level: int | None = None) -> Finding:
    """What was seen, followed by the cause's fix."""
    row = CAUSES[cause]
    return Finding(
        row.level if level is None else level, cause, "; ".join(filter(None, [said, row.fix]))
    )


def stops_depth(found: Finding) -> bool:
    """Whether a finding on the calibration forbids depth. With no point in view, all NaN is true."""
    return found.level == BLOCKER and CAUSES[found.subject].stops and found.subject != "view"


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """In the order in which to fix them. Findings of one level and rank keep their order."""
    return sorted(findings, key=lambda f: (-f.level, CAUSES[f.subject].rank if f.level else 0))
