"""A camera's calibration file, as ROS's tools, OpenCV's FileStorage or Kalibr write it."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import cv2
import numpy as np

from ..errors import DataError, SettingsError
from ..settings import MAX_YAML_DEPTH, parse_yaml, read_text

# The names that calibration tools give each entry, in lower case.
_NAMES = {
    "k": ("camera_matrix", "cameramatrix", "intrinsic_matrix"),
    "d": ("distortion_coefficients", "distcoeffs", "dist_coeffs", "dist_coeff", "distcoeff"),
    "r": ("rectification_matrix",),
    "p": ("projection_matrix",),
    "size": ("image_size", "imagesize", "resolution", "cameraresolution"),
}
_INI_NAMES = {
    "width": "image_width",
    "height": "image_height",
    "matrix": "camera_matrix",
    "distortion": "distortion_coefficients",
    "rectification": "rectification_matrix",
    "projection": "projection_matrix",
}
_MODELS = {
    "pinhole": "",
    "none": "",
    "radtan": "plumb_bob",
    "radial-tangential": "plumb_bob",
    "equi": "equidistant",
    "fisheye": "equidistant",
    "kannala_brandt": "equidistant",
    **{name: name for name in ("plumb_bob", "rational_polynomial", "equidistant")},
}


def calibration_file(name: str | Path) -> tuple[Path, str]:
    """The file that a path or a file:// URL names, and the camera in `FILE#cam1`, if any."""
    # A Path has already made one slash of the URL's three.
    url = re.fullmatch(r"file:/*(?:localhost/)?(.+)", str(name), re.IGNORECASE)
    path = Path("/", url[1]) if url else Path(name).expanduser()
    if url and not path.exists():  # ROS takes the path as it stands; a file manager escapes it.
        path = Path(unquote(str(path)))
    if not path.exists() and re.search(r"#cam\d+$", path.name):
        file, camera = path.name.rsplit("#", 1)
        return path.with_name(file), camera
    return path, ""


def read_calibration(path: Path) -> dict[str, Any]:
    """The fields of a `Calibration`. `FILE#cam1` names one camera of a Kalibr camchain."""
    if str(path).startswith("package:/"):
        raise DataError(f"{path}: give the file's path; `ros2 pkg prefix --share` finds its folder")
    file, camera = calibration_file(path)
    # What is copied from `ros2 topic echo` ends in the line that starts the next YAML document.
    text = re.sub(r"\n---\s*\Z", "\n", read_text(file))
    from_opencv = text.lstrip().startswith(("%YAML:", "<")) or "opencv-matrix" in text
    from_ini = bool(re.search(r"^[ \t]*\[image\]", text, re.MULTILINE | re.IGNORECASE))
    try:
        if re.search(r"^header:", text, re.MULTILINE) and "binning_x" in text:
            return _echoed(text, file)
        if from_ini:
            content = _ini(text)
        else:
            content = _file_storage(text, file) if from_opencv else parse_yaml(text, str(file))
        if not isinstance(content, dict):
            raise ValueError("it should hold 'name: value' lines")
        content = _one_camera({str(name).lower(): value for name, value in content.items()}, camera)
        fields = _fields(content)
        unnamed = not (fields["distortion_model"] or "fisheye_model" in content)
        # In ROS's YAML, the default is plumb_bob.
        from_ros = not (from_opencv or from_ini) and _NAMES["d"][0] in content
        if not from_ros and unnamed and len(fields["d"]) == 4 and any(fields["d"]):
            raise ValueError(
                "four distortion coefficients may be a fisheye's or not; add the entry "
                "'distortion_model: equidistant' or 'distortion_model: plumb_bob'"
            )
        return fields
    except KeyError as error:
        raise DataError(f"{file} is not a calibration file: it has no {error}") from error
    except SettingsError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{file}: {error}") from error


def _echoed(text: str, path: Path) -> dict[str, Any]:
    """A CameraInfo as `ros2 topic echo` or `rostopic echo` prints it, once or again and again."""
    # From the frame to the last field. Stamps differ, and Ctrl-C may have cut the last message.
    pattern = re.compile(r"^ +frame_id:.*?^ +do_rectify: *\w{4}", re.MULTILINE | re.DOTALL)
    messages = re.split(r"(?m)^header:", text)
    starts = ((each, re.search(r"(?m)^ +frame_id:", each)) for each in messages)
    matches = (pattern.match(each, start.start()) for each, start in starts if start)
    found = [match[0] for match in matches if match]
    if not found:
        raise ValueError("it holds no whole CameraInfo; save `ros2 topic echo` of it again")
    if len(set(found)) > 1:
        raise ValueError("it holds different CameraInfo messages; keep only your camera's")
    printed = parse_yaml(f"header:\n{found[0]}", str(path))
    info = {str(name).lower(): value for name, value in printed.items()}
    return {
        **{name: int(info[name]) for name in ("width", "height")},
        **{name: _numbers(info[name]) for name in "kdrp"},
        "distortion_model": str(info["distortion_model"] or ""),
        "binning": tuple(max(1, int(info[f"binning_{axis}"])) for axis in "xy"),
        "roi": tuple(
            int(info["roi"][name]) for name in ("x_offset", "y_offset", "width", "height")
        ),
    }


def _ini(text: str) -> dict[str, Any]:
    """ROS's .ini, and the calibrator's ost.txt: each name is followed by its numbers."""
    text = re.sub(r"[#;].*|\[[^][]*\]", "", text.lower())
    models = re.findall(r"distortion_model\W+(\w+)", text)
    content: dict[str, Any] = {"distortion_model": "".join(models[:1])}
    for name, numbers in re.findall(r"\b([a-z_]{2,})\b([^a-z]*(?:e[-+\d][^a-z]*)*)", text):
        if _INI_NAMES.get(name) in content:
            raise ValueError("it holds several cameras; keep only your camera's sections")
        if name in _INI_NAMES:
            if "," in numbers:
                raise ValueError(f"'{name}' has a comma; write decimal points, and spaces between")
            words = numbers.split()
            content[_INI_NAMES[name]] = "".join(words) if name in ("width", "height") else words
    if len(content.get(_NAMES["d"][0], ())) == 5 and not models:
        content["distortion_model"] = "plumb_bob"
    return content


def _file_storage(text: str, path: Path) -> dict[str, Any]:
    # OpenCV's parsers recurse without a limit, and a calibration has a few dozen entries.
    if len(re.findall(r"[\[{]|<\w|- |: ", text)) > 50 * MAX_YAML_DEPTH:
        raise DataError(f"{path} has too many entries for a calibration file")
    if not text.lstrip().startswith(("%YAML", "<", "{")):
        text = f"%YAML:1.0\n{text}"  # People delete this line, since other tools stop at it.
    try:
        storage = cv2.FileStorage(text.lstrip(), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return {name: _value(storage.getNode(name)) for name in storage.root().keys()}
    except (cv2.error, SystemError, RecursionError) as error:
        detail = " ".join(str(error.__cause__ or error).split())
        raise DataError(
            f"{path} is not a file that OpenCV's FileStorage reads: {detail}"
        ) from error


def _value(node: Any) -> Any:
    """A FileStorage node as plain values. A matrix keeps its numbers under `data`."""
    if node.isMap():
        return {name: _value(node.getNode(name)) for name in node.keys()}
    if node.isSeq():
        return [_value(node.at(index)) for index in range(node.size())]
    return node.string() if node.isString() else node.real()


def _one_camera(content: dict[str, Any], camera: str) -> dict[str, Any]:
    cameras = [name for name in content if re.fullmatch(r"cam\d+", name)]
    if not cameras and not camera:
        return content
    if camera not in cameras and (camera or len(cameras) > 1):
        raise ValueError(
            f"it holds the cameras {', '.join(cameras) or '(no camchain)'}; choose one by "
            "adding its name to the file's, as in camchain.yaml#cam0"
        )
    entry = dict(content[camera or cameras[0]])
    if entry["camera_model"] != "pinhole":
        raise ValueError(
            f"Kalibr's camera model '{entry['camera_model']}' is not supported; calibrate with "
            "pinhole-radtan or pinhole-equi"
        )
    fx, fy, cx, cy = _numbers(entry["intrinsics"])
    k = [fx, 0, cx, 0, fy, cy, 0, 0, 1]
    return {**entry, "camera_matrix": k, "distortion_coefficients": entry["distortion_coeffs"]}


def _fields(content: dict[str, Any]) -> dict[str, Any]:
    found = {
        field: _numbers(content[name])
        for field, names in _NAMES.items()
        for name in reversed(names)
        if name in content
    }
    for field in "kd":
        if field not in found:
            raise KeyError(_NAMES[field][0])
    size = found.pop("size", None) or [content[f"image_{side}"] for side in ("width", "height")]
    width, height = (int(float(side)) for side in size)
    model = _model(content, len(found["d"]))
    if len(found["k"]) == 9 and (found["k"][6:8] != (0, 0) or found["k"][3]):
        raise ValueError("camera_matrix must be fx 0 cx, 0 fy cy, 0 0 1, row by row")
    return {"width": width, "height": height, "distortion_model": model, **found}


def _model(content: dict[str, Any], coefficients: int) -> str:
    """The distortion model, under whichever key the tool put it."""
    names = [str(content.get(key) or "") for key in ("distortion_model", "camera_model")]
    # As OpenCV's calibration tutorial writes it.
    if str(content.get("fisheye_model") or 0).lower() not in ("0", "false"):
        names.append("fisheye")
    if str(content.get("model", "")).lower() in _MODELS:  # Anything else is the camera's make.
        names.append(content["model"])
    unknown = [name for name in names if name and name.lower() not in _MODELS]
    if unknown:
        raise ValueError(
            f"the model '{unknown[0]}' is not plumb_bob, rational_polynomial or equidistant"
        )
    models = {_MODELS[name.lower()] for name in names if name} - {""}
    if len(models) > 1:
        raise ValueError(f"it names two distortion models, {' and '.join(sorted(models))}")
    if not models and coefficients > 5:
        return "rational_polynomial"
    return models.pop() if models else ""


def _numbers(block: Any) -> tuple[float, ...]:
    """A list, a list of rows, or a matrix with `rows`, `cols` and `data`."""
    values = block["data"] if isinstance(block, dict) else block
    numbers = tuple(float(value) for value in np.ravel(np.array(values, object)))
    if isinstance(block, dict) and {"rows", "cols"} <= set(block):
        rows, columns = int(float(block["rows"])), int(float(block["cols"]))
        if rows * columns != len(numbers):
            raise ValueError(
                f"a {rows}x{columns} matrix has {len(numbers)} numbers (K, R and P must have 9, 9 "
                "and 12); a decimal comma splits a number in two"
            )
    return numbers
