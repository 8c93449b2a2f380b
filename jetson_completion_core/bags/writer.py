"""Writing ROS 2 bags."""

from __future__ import annotations

import contextlib
import re
import tempfile
from pathlib import Path
from typing import Any, Iterator

from rosbags import interfaces, rosbag2

from ..errors import CompletionError, DataError
from ..files import Results
from ..sensors.messages import Messages
from ..settings import read_yaml
from .bag import typestore
from .layout import storage_files

_MARK = {"written_by": "jetson_completion"}
# The first release did not mark its bags. Those of make-bag and of replay have these topics.
_DRIVE_TOPICS = {
    "/camera/image",
    "/camera/camera_info",
    "/lidar/points",
    "/odom",
    "/tf",
    "/tf_static",
}
_RESULT_TOPICS = {"/depth/dense", "/depth/camera_info", "/depth/sparse", "/depth/preview"}
_NEVER = interfaces.QosTime(9223372036, 854775807)
_LATCHED = interfaces.Qos(
    interfaces.QosHistory.KEEP_LAST,
    1,
    interfaces.QosReliability.RELIABLE,
    interfaces.QosDurability.TRANSIENT_LOCAL,
    _NEVER,
    _NEVER,
    interfaces.QosLiveliness.AUTOMATIC,
    _NEVER,
    False,
)


class BagMessages(Messages):
    """Makes rosbags' classes."""

    def new(self, kind: str, **fields: Any) -> Any:
        return typestore().types[kind.replace("/", "/msg/")](**fields)


class BagWriter:
    """A bag that appears at `path`, whole, when this is closed.

    In a `with` block, an error leaves no bag and keeps the earlier one.
    """

    messages = BagMessages()

    def __init__(self, path: Path, storage: str = "sqlite3", overwrite: bool = False) -> None:
        self._path, own = path, own_bag_files(path)
        occupied = path.exists() and not own and (not path.is_dir() or any(path.iterdir()))
        if occupied or set(storage_files(path)) - set(own):
            raise DataError(f"{path} exists and is not just a bag of ours; choose another place")
        self._connections: dict[str, Any] = {}
        with contextlib.ExitStack() as stack:
            results = Results(
                path, "make-bag", overwrite, own_bag_files, keep_interrupted=True, keep_record=False
            )
            self._staging = stack.enter_context(results).staging
            # rosbags puts its path into a URI as it is, where '#', '?' and '%' have a meaning.
            alias = Path(stack.enter_context(tempfile.TemporaryDirectory()), "alias")
            alias.symlink_to(self._staging.resolve())
            self._folder = alias / re.sub("[#?%]", "_", path.resolve().name)
            plugin = rosbag2.StoragePlugin[storage.upper()]
            with self._one_line():
                # Version 8 is the last whose metadata Foxy and Humble read.
                self._writer = rosbag2.Writer(self._folder, version=8, storage_plugin=plugin)
                self._writer.set_custom_data(*next(iter(_MARK.items())))
                self._writer.open()
            stack.push(self._finish)
            self._stack = stack.pop_all()

    def write(self, topic: str, time_ns: int, message: Any) -> None:
        """Add a message that `messages` made."""
        kind = message.__msgtype__
        data = typestore().serialize_cdr(message, kind)
        with self._one_line():
            if topic not in self._connections:
                offered = [_LATCHED] if topic == "/tf_static" else []
                self._connections[topic] = self._writer.add_connection(
                    topic, kind, typestore=typestore(), offered_qos_profiles=offered
                )
            self._writer.write(self._connections[topic], time_ns, data)

    def close(self) -> None:
        """Write the index and the metadata, and move the bag into place."""
        self._stack.close()

    def __enter__(self) -> BagWriter:
        return self

    def __exit__(self, *failure: Any) -> None:
        self._stack.__exit__(*failure)

    def _finish(self, failure: type[BaseException] | None, *_: Any) -> None:
        if failure not in (None, KeyboardInterrupt):
            with contextlib.suppress(Exception):  # The first error is the one to report.
                self._writer.close()
            return
        with self._one_line():
            self._writer.close()
        folder = self._folder.resolve().rename(self._staging.with_name("bag"))
        for file in folder.iterdir():
            file.rename(self._staging / file.name)

    @contextlib.contextmanager
    def _one_line(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # rosbags lets its database's errors through.
            raise DataError(f"the bag {self._path} cannot be written: {error}") from error


def own_bag_files(folder: Path, of_depth: bool = False) -> list[Path]:
    """The files of the bag in this folder, if we wrote it: as a drive, or as `replay`'s depth."""
    try:
        about = read_yaml(folder / "metadata.yaml")["rosbag2_bagfile_information"]
        names = [Path(name).name for name in about["relative_file_paths"]]
        topics = {entry["topic_metadata"]["name"] for entry in about["topics_with_message_count"]}
    except (CompletionError, OSError, KeyError, TypeError):
        return []
    if of_depth:
        unmarked = topics >= _RESULT_TOPICS and all(name.startswith("/depth/") for name in topics)
    else:
        unmarked = topics - {"/camera/true_depth"} == _DRIVE_TOPICS
    ours = about.get("custom_data") == _MARK or (unmarked and about.get("ros_distro") == "rosbags")
    if ours and of_depth == any(name.endswith("/depth/dense") for name in topics):
        return [folder / name for name in ("metadata.yaml", *names)]
    return []
