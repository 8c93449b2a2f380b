"""Repairing a damaged file of a bag. No repair overwrites anything."""

from __future__ import annotations

import itertools
import shlex
import tempfile
from pathlib import Path
from typing import IO

from mcap.records import Channel, Header, Message, Schema
from mcap.writer import Writer

from ..errors import DataError
from ..files import Results
from . import mcap_records
from .unpacking import unpack_file


def repair_command(path: Path) -> str:
    """For a .db3, .mcap or .bag file, compressed or not. The result is in the current folder."""
    source, compressed = shlex.quote(str(path.absolute())), path.suffix.lower() == ".zstd"
    suffix = (path.with_suffix("") if compressed else path).suffix.lower()
    if suffix not in (".db3", ".mcap"):
        return f"rosbag reindex {source}"  # It keeps the original beside the result.
    unpack, repaired = "", _unused("repaired", suffix)
    if suffix == ".mcap":
        return f"jetson-completion repair {source} --out {repaired}"
    if compressed:  # zstd fails at the cut, but has written all that came before it.
        unpack, source = f"zstd -dc {source} > ", _unused("unpacked", suffix)
        unpack += f"{source}; "
    return f"{unpack}sqlite3 {source} .recover | sqlite3 {repaired}"


def repair_mcap(path: Path, out: Path) -> int:
    """Copy the readable messages into a new file with an index, and return their number."""
    if not path.name.lower().endswith((".mcap", ".mcap.zstd")):
        raise DataError(f"{path} is not an MCAP file; `check` prints the repair for other bags")
    results = Results(out.parent, "repair", False, keep_record=False)
    with results, tempfile.TemporaryDirectory() as scratch:
        target, plain = results.path(out.name), path
        if path.suffix.lower() == ".zstd":
            plain = Path(scratch, "unpacked.mcap")
            unpack_file(path, plain)
        with plain.open("rb") as source, target.open("wb") as stream:
            count = _copy_messages(source, Writer(stream))
        if not count:
            raise DataError(f"{path} holds no readable message")
    return count


def _copy_messages(source: IO[bytes], writer: Writer) -> int:
    schemas: dict[int, int] = {}
    channels: dict[int, int] = {}
    count = 0
    for record in mcap_records.from_the_front(source, lambda error: None):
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


def _unused(stem: str, suffix: str) -> str:
    numbered = (f"{stem}_{number}{suffix}" for number in itertools.count(2))
    names = itertools.chain([stem + suffix], numbered)
    return next(name for name in names if not Path(name).exists())
