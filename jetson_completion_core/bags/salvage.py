"""Copying what is readable of a damaged file into a new one. Each function counts the messages."""

from __future__ import annotations

import contextlib
import io
import sqlite3
import struct
from pathlib import Path
from typing import IO, Any, Iterator

from mcap.records import Channel, Header, Message, Schema
from mcap.writer import Writer
from rosbags import rosbag1

from . import mcap_records
from .unpacking import MAX_MESSAGE_BYTES, unpacked

_SINGLE_STEPS = (
    2000  # Past damage, the next rows are tried one by one, and then in growing strides.
)
_ROS1_MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _CHUNK, _CONNECTION = b"\x02", b"\x05", b"\x07"


def copy_database(path: Path, target: Path) -> int:
    """A .db3 file. Each row is looked up by itself, so damage costs only the rows in it."""
    uri = f"{path.resolve(strict=True).as_uri()}?immutable=1"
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
                for row in _readable_rows(source, table) if kind == "table" else ():
                    places = ",".join("?" * len(row))
                    copy.execute(f"INSERT OR IGNORE INTO {table} VALUES ({places})", row)
            return copy.execute("SELECT count(*) FROM messages").fetchone()[0]


def _readable_rows(source: sqlite3.Connection, table: str) -> Iterator[list[Any]]:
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
            return
        wanted, failures = max(found[0], wanted) + 1, 0
        yield found[1:]


def copy_mcap(path: Path, target: Path) -> int:
    """An MCAP file."""
    with path.open("rb") as source, target.open("wb") as stream:
        return _copy_records(mcap_records.from_the_front(source, lambda _: None), Writer(stream))


def _copy_records(records: Iterator[Any], writer: Writer) -> int:
    schemas: dict[int, int] = {}
    channels: dict[int, int] = {}
    count = 0
    for record in records:
        if isinstance(record, Header):
            writer.start(record.profile)
        elif isinstance(record, Schema) and record.id not in schemas:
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
    if count:
        writer.finish()
    return count


def copy_ros1(path: Path, target: Path) -> int:
    """A ROS 1 bag, without its index."""
    connections: dict[bytes, Any] = {}
    count = 0
    with path.open("rb") as source, rosbag1.Writer(target) as writer:
        source.seek(len(_ROS1_MAGIC))
        for header, data in _ros1_records(source):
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
    return count


def _ros1_records(stream: IO[bytes], in_chunk: bool = False) -> Iterator[tuple[Any, bytes]]:
    """Headers and data, up to the first damage that is not inside a chunk."""
    with contextlib.suppress(struct.error, ValueError, KeyError):
        while True:
            header = _ros1_fields(_ros1_block(stream))
            is_chunk = header["op"] == _CHUNK and not in_chunk
            # The chunk that a recorder had open has the length 0, and its records follow it.
            data = _ros1_block(stream, may_be_cut=is_chunk)
            if not is_chunk:
                yield header, data
                continue
            if header["compression"] != b"none":
                try:
                    data = unpacked(data, header["compression"].decode(), "a chunk")
                except (RuntimeError, OSError, EOFError, ValueError):
                    continue
            yield from _ros1_records(io.BytesIO(data), in_chunk=True)


def _ros1_block(stream: IO[bytes], may_be_cut: bool = False) -> bytes:
    (length,) = struct.unpack("<I", stream.read(4))
    data = stream.read(min(length, MAX_MESSAGE_BYTES))
    if len(data) < length and not may_be_cut:
        raise ValueError("the record is cut off")
    return data


def _ros1_fields(data: bytes) -> dict[str, bytes]:
    stream, fields = io.BytesIO(data), {}
    while stream.tell() < len(data):
        name, value = _ros1_block(stream).split(b"=", 1)
        fields[name.decode()] = value
    return fields
