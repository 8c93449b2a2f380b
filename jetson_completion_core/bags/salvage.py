"""Copying what is readable of a damaged file into a new one."""

from __future__ import annotations

import contextlib
import io
import itertools
import os
import re
import shutil
import sqlite3
import struct
from pathlib import Path
from typing import IO, Any, Iterator, NamedTuple

from mcap.records import Channel, Header, Message, Schema
from mcap.writer import Writer
from rosbags import rosbag1

from ..files import naming
from . import mcap_records
from .unpacking import MAX_MESSAGE_BYTES, unpacked

# Past damage, the next rows are tried one by one, and then in growing strides.
_SINGLE_STEPS = 2000
_MESSAGE, _CHUNK, _CHUNK_INFO, _CONNECTION = b"\x02", b"\x05", b"\x06", b"\x07"
# The length of a record's header, and the length and the name of its first field.
_ROS1_RECORD_START = re.compile(
    rb"(?=..\0\0.\0\0\0(op|conn|compression|size|time|topic|ver)=)", re.DOTALL
)


class Salvaged(NamedTuple):
    """How many messages were copied, and how many were lost before the file's readable end."""

    messages: int
    lost: int | None  # None: some, but the file no longer says how many.
    cut_off: bool = False  # An unknown number is missing from its end.


def copy_database(path: Path, target: Path) -> Salvaged:
    """A .db3 file and its journal. Rows are looked up one by one, so damage costs only its own."""
    uri = f"{path.resolve(strict=True).as_uri()}?immutable=1"
    if Path(f"{path}-wal").is_file():  # SQLite changes a file whose journal it reads.
        joined = target.with_name("joined")
        for suffix in "", "-wal":
            shutil.copyfile(f"{path}{suffix}", f"{joined}{suffix}")
        uri = joined.resolve().as_uri()
    cut_tables: set[str] = set()
    with contextlib.closing(sqlite3.connect(uri, uri=True)) as source:
        # With this, SQLite opens a file that is shorter than its header says.
        source.execute("PRAGMA writable_schema = ON")
        parts = source.execute(
            "SELECT type, name, sql FROM sqlite_master WHERE type IN ('table', 'index') "
            "AND name NOT LIKE 'sqlite%' ORDER BY type DESC"
        ).fetchall()
        with contextlib.closing(sqlite3.connect(target)) as copy, copy:
            for kind, name, definition in parts:
                copy.execute(definition)
                table = '"{}"'.format(name.replace('"', '""'))
                for row in _readable_rows(source, table, cut_tables) if kind == "table" else ():
                    places = ",".join("?" * len(row))
                    copy.execute(f"INSERT OR IGNORE INTO {table} VALUES ({places})", row)
            count, last = copy.execute("SELECT count(*), max(rowid) FROM messages").fetchone()
    # Recorders number the messages from 1.
    return Salvaged(count, (last or 0) - count, '"messages"' in cut_tables)


def _readable_rows(
    source: sqlite3.Connection, table: str, cut_tables: set[str]
) -> Iterator[list[Any]]:
    query = f"SELECT rowid, * FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT 1"
    wanted = failures = 0
    while wanted < 2**40:
        try:
            found = source.execute(query, [wanted]).fetchone()
        except sqlite3.DatabaseError:
            failures += 1
            wanted += max(1, (failures - _SINGLE_STEPS) ** 3)
            continue
        if found is None:
            break
        wanted, failures = max(found[0], wanted) + 1, 0
        yield found[1:]
    if failures:
        cut_tables.add(table)


def copy_mcap(path: Path, target: Path) -> Salvaged:
    """An MCAP file. Its end repeats the schemas and channels, which damage may have taken."""
    damage: list[Exception] = []
    with path.open("rb") as source, naming(target), target.open("wb") as stream:
        index = mcap_records.summary(source)
        if index:
            repeated = [*index.schemas.values(), *index.channels.values()]
        else:  # Damage elsewhere can hide the index, so they are looked for first.
            records = mcap_records.from_the_front(source, damage.append)
            found = {(type(r), r.id): r for r in records if isinstance(r, (Schema, Channel))}
            repeated = sorted(found.values(), key=lambda record: isinstance(record, Channel))
        records = mcap_records.from_the_front(source, damage.append)
        first = next(records, None)
        writer = Writer(stream)
        writer.start(first.profile if isinstance(first, Header) else "")
        count = _copy_records(itertools.chain(repeated, [first], records), writer)
        writer.finish()
    if index and index.statistics:
        return Salvaged(count, max(index.statistics.message_count - count, 0))
    return Salvaged(count, None if damage else 0)


def _copy_records(records: Iterator[Any], writer: Writer) -> int:
    schemas: dict[int, int] = {}
    channels: dict[int, int] = {}
    count = 0
    for record in records:
        if isinstance(record, Schema) and record.id not in schemas:
            schemas[record.id] = writer.register_schema(record.name, record.encoding, record.data)
        elif isinstance(record, Channel) and record.id not in channels:
            schema = schemas.get(record.schema_id, 0)
            channels[record.id] = writer.register_channel(
                record.topic, record.message_encoding, schema, record.metadata
            )
        elif isinstance(record, Message) and record.channel_id in channels:
            channel = channels[record.channel_id]
            writer.add_message(
                channel, record.log_time, record.data, record.publish_time, record.sequence
            )
            count += 1
    return count


def copy_ros1(path: Path, target: Path) -> Salvaged:
    """A ROS 1 bag. Its index, if it has one, repeats the connections and counts the messages."""
    connections: dict[bytes, Any] = {}
    count = indexed = 0
    with path.open("rb") as source, naming(target), rosbag1.Writer(target) as writer:
        index_at = int.from_bytes(source.read(256).partition(b"index_pos=")[2][:8], "little")
        index = list(_ros1_records(source, index_at)) if index_at else []
        for header, data in index:
            if header["op"] == _CHUNK_INFO:
                indexed += sum(number for _, number in struct.iter_unpack("<II", data))
        for header, data in itertools.chain(index, _ros1_records(source, 0, plain=False)):
            if header["op"] == _CONNECTION and header["conn"] not in connections:
                about = {name: value.decode() for name, value in _ros1_fields(data).items()}
                connections[header["conn"]] = writer.add_connection(
                    header["topic"].decode(),
                    about["type"].replace("/", "/msg/"),
                    msgdef=about["message_definition"],
                    md5sum=about["md5sum"],
                    callerid=about.get("callerid", f"/recorded_{len(connections)}"),
                    latching=int(about.get("latching") or 0),
                )
            elif header["op"] == _MESSAGE and header["conn"] in connections:
                seconds, nanoseconds = struct.unpack("<II", header["time"])
                writer.write(connections[header["conn"]], seconds * 10**9 + nanoseconds, data)
                count += 1
    return Salvaged(count, indexed - count if indexed >= count else None)


def _ros1_records(stream: IO[bytes], at: int, plain: bool = True) -> Iterator[tuple[Any, bytes]]:
    """Headers and data from `at` on, going on past any damage.

    Records count only where the bytes are known to be `plain`: compressed ones can look like them.
    """
    size = stream.seek(0, os.SEEK_END)
    while at < size:
        try:
            stream.seek(at)
            header = _ros1_fields(_ros1_block(stream))
            is_chunk = header["op"] == _CHUNK
            plain = header["compression"] == b"none" if is_chunk else plain
            if is_chunk and plain:
                at = stream.tell() + 4  # Its records follow, also if the recorder left it open.
                continue
            data = _ros1_block(stream)
            end = stream.tell()
            if stream.read(4) == bytes(4):
                raise ValueError("a hole hides the next record, and has probably begun in this one")
            if is_chunk:
                data = unpacked(data, header["compression"].decode(), "a chunk")
            elif header["op"] == _CONNECTION and "md5sum" not in _ros1_fields(data):
                raise ValueError("the connection is damaged")
        except (struct.error, ValueError, KeyError, RuntimeError, OSError, EOFError):
            at = next(mcap_records.matches(stream, at + 1, _ROS1_RECORD_START), size)
            continue
        at = end
        if is_chunk and not isinstance(stream, io.BytesIO):  # A chunk holds no chunks.
            yield from _ros1_records(io.BytesIO(data), 0)
        elif plain:
            yield header, data


def _ros1_block(stream: IO[bytes]) -> bytes:
    (length,) = struct.unpack("<I", stream.read(4))
    data = stream.read(min(length, MAX_MESSAGE_BYTES))
    if len(data) < length:
        raise ValueError("the record is cut off")
    return data


def _ros1_fields(data: bytes) -> dict[str, bytes]:
    stream, fields = io.BytesIO(data), {}
    while stream.tell() < len(data):
        name, value = _ros1_block(stream).split(b"=", 1)
        fields[name.decode()] = value
    return fields
