"""One file of a bag: MCAP, SQLite or ROS 1. Messages come out still serialised."""

from __future__ import annotations

import contextlib
import logging
import shlex
from pathlib import Path
from typing import Any, Collection, Iterator, NamedTuple

from mcap.reader import NonSeekingReader, SeekingReader
from rosbags import rosbag1, rosbag2

from ..errors import DataError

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
    """Without its index, which is written last, the file is read from the front as far as it goes."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._indexed = False
        with path.open("rb") as stream, contextlib.suppress(Exception):  # Damage raises many kinds.
            summary: Any = SeekingReader(stream).get_summary()
            statistics = summary.statistics
            counts = [
                (summary.channels[key], count)
                for key, count in statistics.channel_message_counts.items()
            ]
            found = [
                (summary.schemas.get(channel.schema_id), channel, count)
                for channel, count in counts
            ]
            self._indexed = bool(summary.chunk_indexes)
        if self._indexed:
            self.start_ns, self.end_ns = statistics.message_start_time, statistics.message_end_time
            for schema, channel, count in found:
                self._count_channel(schema, channel, count)
            return
        for schema, channel, message in self._messages(None, None, None):
            self._count_channel(schema, channel, 1)
            self.start_ns, self.end_ns = (
                min(self.start_ns, message.log_time),
                max(self.end_ns, message.log_time),
            )
        if self.damage and not self.topics:
            raise DataError(f"{path} holds no readable message; `mcap recover` may find some")

    def read(
        self, topics: Collection[str], start_ns: int, end_ns: int
    ) -> Iterator[tuple[str, int, bytes]]:
        for _, channel, message in self._messages(list(topics), start_ns, end_ns):
            yield channel.topic, message.log_time, message.data

    def _count_channel(self, schema: Any, channel: Any, count: int) -> None:
        self._count(
            channel.topic, schema.name if schema else "", count, channel.message_encoding == "ros1"
        )

    def _messages(
        self, topics: list[str] | None, start_ns: int | None, end_ns: int | None
    ) -> Iterator[Any]:
        with self.path.open("rb") as stream:
            try:
                reader = SeekingReader(stream) if self._indexed else NonSeekingReader(stream)
                yield from reader.iter_messages(
                    topics, starting_at=start_ns, ending_before=end_ns, log_time_order=self._indexed
                )
            except Exception as error:
                if not self.damage:
                    self.damage = (
                        f"{self.path} is cut off or damaged ({type(error).__name__}), so only its "
                        "readable part is used; `mcap recover` writes that as a whole file"
                    )
                    log.warning("%s", self.damage)


class RosbagsStorage(Storage):
    """A .db3 or a ROS 1 .bag. `alias` is the file to open, where that is not `path` itself."""

    def __init__(self, path: Path, alias: Path, stack: contextlib.ExitStack) -> None:
        super().__init__(path)
        self._ros1 = alias.suffix == ".bag"
        with self._naming_the_repair():
            self._reader: Any = stack.enter_context(
                (rosbag1 if self._ros1 else rosbag2).Reader(alias)
            )
            self.start_ns, self.end_ns = self._reader.start_time, self._reader.end_time
        for connection in self._reader.connections:
            self._count(connection.topic, connection.msgtype, connection.msgcount, self._ros1)
        journal = path.with_name(f"{path.name}-wal")
        if journal.exists() and journal.stat().st_size:
            self.damage = (
                f"the recording was cut off, and its end is still in {journal}; to use that too, "
                f"run: sqlite3 {shlex.quote(str(path))} 'PRAGMA wal_checkpoint'"
            )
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
        except Exception as error:  # rosbags lets its database's and decompressors' errors through.
            name = shlex.quote(str(self.path))
            repair = (
                f"rosbag reindex {name}"
                if self._ros1
                else f"sqlite3 {name} .recover | sqlite3 mended.db3"
            )
            raise DataError(
                f"{self.path} is cut off or damaged ({error}). To repair it: {repair}"
            ) from error
