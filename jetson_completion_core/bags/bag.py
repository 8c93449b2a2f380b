"""A recording in any of the forms that ROS 1 and ROS 2 leave one in."""

from __future__ import annotations

import contextlib
import functools
import heapq
import itertools
import logging
import tempfile
from pathlib import Path
from typing import Any, Collection, Iterator, NamedTuple

from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ..errors import DataError, FrameError
from ..sensors.livox import cloud_of_custom_msg, is_custom_msg
from .layout import storage_files
from .repair import is_part_of_split_bag, repair_advice, storage_kind
from .storage import McapStorage, RosbagsStorage, Storage, Topic
from .unpacking import unpack_file, unpacked

log = logging.getLogger(__name__)

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
END_OF_TIME_NS = 2**63 - 1


class Entry(NamedTuple):
    """A message as it is stored. `time_ns` is when the recorder got it."""

    topic: str
    time_ns: int
    data: bytes


@functools.lru_cache
def typestore(ros1: bool = False) -> Any:
    """rosbags' classes. The messages that we read are the same in every distribution."""
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    for name in ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"):
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return store


class Bag:
    """A bag's folder or one of its files. It needs no metadata.yaml. Close it after use."""

    def __init__(self, path: Path) -> None:
        self.path = path
        files = storage_files(path)
        if not files:
            if not path.exists():
                raise DataError(f"{path} does not exist: expected a .mcap, .db3 or .bag file")
            found = "holds no" if path.is_dir() else "is not a"
            raise DataError(f"{path} {found} .mcap, .db3 or .bag file")
        with contextlib.ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            storages, self._unreadable = [], []
            for index, file in enumerate(files):
                try:
                    storages.append(_open(file, scratch / str(index), stack))
                except DataError as error:  # Such as a split bag's last part, after a power cut.
                    said, advice = str(error), repair_advice(file)
                    if is_part_of_split_bag(file) and advice not in said:
                        said += f". The bag's other files can be kept. {advice}"
                    self._unreadable.append(said)
            if not storages:
                raise DataError(self._unreadable[0])
            for problem in self._unreadable:
                log.warning("left out: %s", problem)
            self._storages = sorted(storages, key=lambda storage: storage.start_ns)
            self.topics: dict[str, Topic] = {}
            for storage in storages:
                for name, topic in storage.topics.items():
                    before = self.topics[name].messages if name in self.topics else 0
                    self.topics[name] = topic._replace(messages=before + topic.messages)
            if not self.topics:
                raise DataError(f"{path} holds no messages. {' '.join(self.damage)}".strip())
            self.start_ns = self._storages[0].start_ns
            self.end_ns = max(storage.end_ns for storage in storages)
            self._stack = stack.pop_all()

    @property
    def damage(self) -> list[str]:
        """What has been found wrong with the files so far."""
        return self._unreadable + [storage.damage for storage in self._storages if storage.damage]

    def read(
        self, topics: Collection[str], start_ns: int = 0, end_ns: int = END_OF_TIME_NS
    ) -> Iterator[Entry]:
        """The messages of these topics, in the order in which they were recorded."""
        # The parts of a split bag follow one another in a lane, so few files are read at once.
        # Files that were recorded side by side, one for each sensor, get a lane each.
        lanes: list[list[Storage]] = []
        for storage in self._storages:
            wanted = any(topic in storage.topics for topic in topics)
            if wanted and storage.start_ns < end_ns and storage.end_ns >= start_ns:
                lane = next((each for each in lanes if each[-1].end_ns <= storage.start_ns), [])
                lanes += [] if lane else [lane]
                lane.append(storage)

        def entries(lane: list[Storage]) -> Iterator[Entry]:
            for storage in lane:
                yield from map(Entry._make, storage.read(topics, start_ns, end_ns))

        yield from heapq.merge(*map(entries, lanes), key=lambda entry: entry.time_ns)

    def readable(
        self, topics: Collection[str], start_ns: int, most: int | None
    ) -> Iterator[tuple[Any, int, str]]:
        """Messages with their times and topics. With `most`, three unreadable ones end them."""
        unreadable = 0
        for entry in itertools.islice(self.read(topics, start_ns), most):
            unreadable += 1
            with contextlib.suppress(FrameError):
                yield self.message(entry), entry.time_ns, entry.topic
                unreadable -= 1
            if most and unreadable == 3:
                return

    def message(self, entry: Entry) -> Any:
        """The deserialised message, or a `FrameError`."""
        topic = self.topics[entry.topic]
        store, kind, data = typestore(topic.ros1), topic.kind.replace("/", "/msg/"), entry.data
        try:
            if not topic.ros1 and bytes(data[:4]) == ZSTD_MAGIC:
                data = unpacked(data, "zstd", f"a message on {entry.topic}")
            if is_custom_msg(kind):
                return cloud_of_custom_msg(data, topic.ros1)
            return (store.deserialize_ros1 if topic.ros1 else store.deserialize_cdr)(data, kind)
        except FrameError:
            raise
        except Exception as error:  # rosbags raises many kinds for damaged data.
            raise FrameError(
                "bad_message", f"a message on {entry.topic} is not a whole {topic.kind}"
            ) from error

    def close(self) -> None:
        """Close the files."""
        self._stack.close()

    def __enter__(self) -> Bag:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _open(path: Path, scratch: Path, stack: contextlib.ExitStack) -> Storage:
    alias = scratch.with_suffix(storage_kind(path))
    if path.suffix.lower() == ".zstd":
        unpack_file(path, alias)
    else:  # rosbags puts a path into a URI as it is, where a '#' or a '?' would end it.
        alias.symlink_to(path.resolve())
    if alias.suffix == ".mcap":
        return McapStorage(path, alias)
    return RosbagsStorage(path, alias, stack)
