"""One file of a bag: MCAP, SQLite or ROS 1. Messages come out still serialised."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections import Counter
from pathlib import Path
from typing import Any, Collection, Iterator, NamedTuple

from mcap.records import Channel, Message, Schema
from rosbags import rosbag1, rosbag2

from ..errors import DataError, FrameError
from . import mcap_records
from .repair import repair_advice
from .unpacking import unpacked

log = logging.getLogger(__name__)


class Topic(NamedTuple):
    """`kind` is written like sensor_msgs/Image."""

    kind: str
    messages: int
    ros1: bool


class Storage:
    """What every kind of file gives. Times are those at which the recorder got each message."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.topics: dict[str, Topic] = {}
        self.start_ns, self.end_ns = 2**63 - 1, 0
        self.damage = ""  # What is wrong with a file that can still be read in part.

    def read(
        self, topics: Collection[str], start_ns: int, end_ns: int
    ) -> Iterator[tuple[str, int, bytes]]:
        """Topic, time and content of the messages from `start_ns` up to `end_ns`."""
        raise NotImplementedError

    def _count(self, topic: str, kind: str, messages: int, ros1: bool) -> None:
        before = self.topics[topic].messages if topic in self.topics else 0
        if messages:
            self.topics[topic] = Topic(kind.replace("/msg/", "/"), before + messages, ros1)


class McapStorage(Storage):
    """Without its index, which is written last, the file is read from the front.

    `alias` is the file to open, where that is not `path` itself.
    """

    def __init__(self, path: Path, alias: Path | None = None) -> None:
        super().__init__(path)
        self._file, self._chunks = alias or path, []
        self._channels: dict[int, Any] = {}
        self._reason = ""
        schemas: dict[int, Any] = {}
        counts: Counter[int] = Counter()
        with self._file.open("rb") as stream, contextlib.suppress(AttributeError):  # It has none.
            summary = mcap_records.summary(stream)
            statistics = summary.statistics
            if summary.chunk_indexes and statistics.channel_message_counts and summary.channels:
                self._chunks, self._channels = summary.chunk_indexes, summary.channels
                schemas, counts = summary.schemas, Counter(statistics.channel_message_counts)
                self.start_ns = statistics.message_start_time
                self.end_ns = statistics.message_end_time
        for record in () if self._chunks else self._records([]):
            if isinstance(record, Schema):
                schemas[record.id] = record
            elif isinstance(record, Channel):
                self._channels[record.id] = record
            elif isinstance(record, Message):
                counts[record.channel_id] += 1
                self.start_ns = min(self.start_ns, record.log_time)
                self.end_ns = max(self.end_ns, record.log_time)
        for key, channel in self._channels.items():
            kind = schemas[channel.schema_id].name if channel.schema_id in schemas else ""
            self._count(channel.topic, kind, counts[key], channel.message_encoding == "ros1")
        if self.damage and not self.topics:
            raise DataError(f"{path} holds no readable message: {self._reason}")
        if self.damage:
            log.warning("%s", self.damage)

    def read(
        self, topics: Collection[str], start_ns: int, end_ns: int
    ) -> Iterator[tuple[str, int, bytes]]:
        wanted = {key: each.topic for key, each in self._channels.items() if each.topic in topics}
        chunks = [
            index
            for index in self._chunks
            if index.message_end_time >= start_ns
            and index.message_start_time < end_ns
            and (not index.message_index_offsets or wanted.keys() & index.message_index_offsets)
        ]
        for record in self._records(chunks):
            if isinstance(record, Message) and record.channel_id in wanted:
                if start_ns <= record.log_time < end_ns:
                    yield wanted[record.channel_id], record.log_time, record.data

    def _records(self, chunks: list[Any]) -> Iterator[Any]:
        with self._file.open("rb") as stream:
            if self._chunks:
                yield from mcap_records.by_time(stream, chunks, self._damaged)
            else:
                yield from mcap_records.from_the_front(stream, self._damaged)

    def _damaged(self, error: Exception) -> None:
        if self.damage:
            return
        if isinstance(error, FrameError):
            self._reason = str(error)
            self.damage = f"part of {self.path} is left out, because {error}"
        else:
            self._reason = f"it is cut off or damaged ({type(error).__name__})"
            self.damage = (
                f"{self.path} is cut off or damaged ({type(error).__name__}), so only its readable "
                f"part is used. {repair_advice(self.path)}"
            )
        if self.topics:
            log.warning("%s", self.damage)


class RosbagsStorage(Storage):
    """A .db3 or a ROS 1 .bag. `alias` is the file to open, where that is not `path` itself."""

    def __init__(self, path: Path, alias: Path, stack: contextlib.ExitStack) -> None:
        super().__init__(path)
        self._alias, self._ros1 = alias, alias.suffix == ".bag"
        with self._naming_the_repair():
            self._reader: Any = stack.enter_context(
                (rosbag1 if self._ros1 else rosbag2).Reader(alias)
            )
            self.start_ns, self.end_ns = self._reader.start_time, self._reader.end_time
        if self._ros1:
            _limit_chunks(self._reader.chunks)
        for connection in self._reader.connections:
            self._count(connection.topic, connection.msgtype, connection.msgcount, self._ros1)
        journal = path.with_name(f"{path.name}-wal")
        if journal.exists() and journal.stat().st_size:
            self.damage = f"the recording was cut off, and its end is still in {journal}. "
            self.damage += repair_advice(path)
            log.warning("%s", self.damage)

    def read(
        self, topics: Collection[str], start_ns: int, end_ns: int
    ) -> Iterator[tuple[str, int, bytes]]:
        connections = [
            connection for connection in self._reader.connections if connection.topic in topics
        ]
        with self._naming_the_repair():
            for connection, time_ns, data in self._reader.messages(connections, start_ns, end_ns):
                yield connection.topic, time_ns, data

    @contextlib.contextmanager
    def _naming_the_repair(self) -> Iterator[None]:
        try:
            yield
        except FrameError as error:
            raise DataError(f"{self.path} cannot be read, because {error}") from error
        except Exception as error:  # rosbags lets its database's and decompressors' errors through.
            with self._alias.open("rb") as stream:
                if not stream.read(16).startswith(b"#ROSBAG" if self._ros1 else b"SQLite format"):
                    raise DataError(
                        f"{self.path} is empty, or does not start like a bag; it cannot be repaired"
                    ) from error
            cause = str(error).rpartition(f"{self._alias}: ")[2].replace(str(self._alias), "it")
            raise DataError(
                f"{self.path} is cut off or damaged ({cause}). {repair_advice(self.path)}"
            ) from error


def _limit_chunks(chunks: dict[int, Any]) -> None:
    """Have rosbags unpack a ROS 1 bag's chunks within our limit."""
    names = {rosbag1.reader.decompressors[name]: name for name in ("bz2", "lz4")}
    for place, chunk in chunks.items():
        if chunk.decompressor in names:
            limited = functools.partial(
                unpacked, compression=names[chunk.decompressor], what="a chunk"
            )
            chunks[place] = chunk._replace(decompressor=limited)
