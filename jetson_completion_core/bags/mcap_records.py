"""The records of an MCAP file. Each chunk is unpacked within the limit and checked by its CRC."""

from __future__ import annotations

import dataclasses
import heapq
import io
import itertools
import os
import re
import struct
from typing import IO, Any, Callable, Iterator, Sequence

from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, Header, Message, Schema
from mcap.stream_reader import breakup_chunk

from .unpacking import MAX_MESSAGE_BYTES, unpacked

_MAGIC = b"\x89MCAP0\r\n"
_RECORD_HEADER_BYTES, _PLAIN_CHUNK_HEADER_BYTES = 9, 40
_RECORD_START = re.compile(rb"(?=[\x03-\x07].{4}\0{4})", re.DOTALL)
_RECORDS: dict[int, Any] = {
    Opcode.HEADER: Header,
    Opcode.SCHEMA: Schema,
    Opcode.CHANNEL: Channel,
    Opcode.CHUNK: Chunk,
}
_SEARCH_BYTES = 1 << 20
Damaged = Callable[[Exception], None]  # Hears of each part that cannot be read.


def from_the_front(stream: IO[bytes], damaged: Damaged) -> Iterator[Any]:
    """The header, schemas, channels and messages in the file's order, going on past any damage."""
    at, size = len(_MAGIC), stream.seek(0, os.SEEK_END)

    def following(start: int, count: int) -> bool:
        """Whether `count` records follow one another from here, or all up to the file's end."""
        for _ in range(count):
            opcode, length = _record_header(stream, start)
            if start + _RECORD_HEADER_BYTES > size:
                break
            if not (0 < opcode <= Opcode.DATA_END and 0 < length <= MAX_MESSAGE_BYTES):
                return False
            start += _RECORD_HEADER_BYTES + length
            if opcode == Opcode.FOOTER:
                break
        return start <= size

    while at < size:
        opcode, length = _record_header(stream, at)
        start, end = at + _RECORD_HEADER_BYTES, at + _RECORD_HEADER_BYTES + length
        try:
            if not following(at, 1) or not opcode:
                raise EOFError
            if opcode == Opcode.FOOTER:
                return
            # A hole that hides the next record has probably begun in this one.
            doubtful = end + _RECORD_HEADER_BYTES <= size and not _record_header(stream, end)[0]
            stream.seek(start)
            record = _read(opcode, stream.read(length))
            if isinstance(record, Chunk) and (record.compression or record.uncompressed_crc):
                yield from (
                    _inside(record, damaged) if record.uncompressed_crc or not doubtful else ()
                )
            elif isinstance(record, Chunk):  # It has no check of its own: walk into it.
                end = start + _PLAIN_CHUNK_HEADER_BYTES
            elif record and not doubtful:
                yield record
            at = end
        except Exception as error:  # Damage raises many kinds.
            damaged(error)
            places = matches(stream, at + 1, _RECORD_START)
            at = next((place for place in places if following(place, 3)), size)
    damaged(EOFError())


def _record_header(stream: IO[bytes], at: int) -> tuple[int, int]:
    stream.seek(at)
    return struct.unpack(
        "<BQ", stream.read(_RECORD_HEADER_BYTES).ljust(_RECORD_HEADER_BYTES, b"\0")
    )


def _read(opcode: int, content: bytes) -> Any:
    data = ReadDataStream(io.BytesIO(content))
    if opcode == Opcode.MESSAGE:
        return Message.read(data, len(content))
    return _RECORDS[opcode].read(data) if opcode in _RECORDS else None


def matches(stream: IO[bytes], start: int, pattern: re.Pattern[bytes]) -> Iterator[int]:
    """Each place from `start` on at which a short pattern is found. The stream may move meanwhile."""
    while True:
        stream.seek(start)
        block = stream.read(_SEARCH_BYTES + 64)
        if not block:
            return
        places = (found.start() for found in pattern.finditer(block))
        yield from (start + place for place in places if place < _SEARCH_BYTES)
        start += _SEARCH_BYTES


def summary(stream: IO[bytes]) -> Any:
    """The index at the end of the file, or None if it cannot be read."""
    try:
        return SeekingReader(stream, record_size_limit=MAX_MESSAGE_BYTES).get_summary()
    except Exception:
        return None


def by_time(stream: IO[bytes], indexes: Sequence[Any], damaged: Damaged) -> Iterator[Message]:
    """The messages of these chunks, in the order of their log times."""
    waiting: list[tuple[int, int, Message]] = []
    order = itertools.count()
    for index in sorted(indexes, key=lambda each: each.message_start_time):
        while waiting and waiting[0][0] <= index.message_start_time:
            yield heapq.heappop(waiting)[2]
        try:
            stream.seek(index.chunk_start_offset + _RECORD_HEADER_BYTES)
            chunk = Chunk.read(ReadDataStream(stream))  # type: ignore[arg-type]
        except Exception as error:
            damaged(error)
            continue
        for record in _inside(chunk, damaged):
            if isinstance(record, Message):
                heapq.heappush(waiting, (record.log_time, next(order), record))
    while waiting:
        yield heapq.heappop(waiting)[2]


def _inside(chunk: Chunk, damaged: Damaged) -> list[Any]:
    try:
        if chunk.compression:
            data = unpacked(chunk.data, chunk.compression, "a chunk")
            chunk = dataclasses.replace(chunk, compression="", data=data)
        return breakup_chunk(chunk, validate_crc=True)
    except Exception as error:
        damaged(error)
        return []
