"""Writing ROS 2 bags."""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
import tempfile
from pathlib import Path
from typing import Any, Iterator

import yaml
import zstandard
from rosbags import interfaces, rosbag2

from ..errors import DataError
from ..files import plain_name
from ..sensors.messages import Messages
from .bag import typestore
from .layout import storage_files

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
    """A bag whose files appear in `folder` when this is closed. An error leaves none.

    They are named after the folder, unless there is a `name`. A `compressed` MCAP file has zstd
    chunks, and a compressed sqlite3 file is packed as a whole.
    """

    messages = BagMessages()

    def __init__(
        self, folder: Path, storage: str = "sqlite3", name: str = "", compressed: bool = False
    ) -> None:
        if storage_files(folder):
            raise DataError(f"{folder} holds a bag already; choose another place")
        self._path, self._packs_file = folder, compressed and storage == "sqlite3"
        self._connections: dict[str, Any] = {}
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)))
            plain = re.sub(r"[^\w .-]", "_", name or folder.resolve().name)
            self._folder = stack.enter_context(plain_name(scratch)) / plain
            plugin = rosbag2.StoragePlugin[storage.upper()]
            with self._one_line():
                # Version 8 is the last whose metadata Foxy and Humble read.
                self._writer = rosbag2.Writer(self._folder, version=8, storage_plugin=plugin)
                if compressed and not self._packs_file:
                    chunks, zstd = rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD
                    self._writer.set_compression(chunks, zstd)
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
            if self._packs_file:
                _pack_file(self._folder)
        for file in self._folder.iterdir():
            file.rename(self._path / file.name)

    @contextlib.contextmanager
    def _one_line(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # rosbags lets its database's errors through.
            raise DataError(f"the bag {self._path} cannot be written: {error}") from error


def remove_unpacked_copy(packed: Path) -> None:
    """ROS 2's players leave a compressed file's content beside it. It stays if it has been changed."""
    plain = packed.with_suffix("")
    if plain.is_file():
        with zstandard.open(packed, "rb") as ours, plain.open("rb") as theirs:
            blocks = (iter(functools.partial(each.read, 2**20), b"") for each in (ours, theirs))
            same = all(one == other for one, other in itertools.zip_longest(*blocks))
        if same:
            plain.unlink()


def _pack_file(folder: Path) -> None:
    """Compress a finished bag as rosbag2's `file` mode does, the only mode that Foxy plays.

    Foxy also needs the unpacked size in the zstd header, which rosbags' own `file` mode leaves out.
    """
    (plain,), description = storage_files(folder), folder / "metadata.yaml"
    packed = plain.with_name(f"{plain.name}.zstd")
    with plain.open("rb") as source, packed.open("wb") as target:
        zstandard.ZstdCompressor().copy_stream(source, target, size=plain.stat().st_size)
    plain.unlink()
    metadata = yaml.safe_load(description.read_bytes())
    bag = metadata["rosbag2_bagfile_information"]
    bag.update(compression_format="zstd", compression_mode="file")
    bag["relative_file_paths"][0] = bag["files"][0]["path"] = packed.name
    description.write_text(yaml.safe_dump(metadata))
