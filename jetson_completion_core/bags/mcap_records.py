"""The records of an MCAP file. Each chunk is unpacked within the limit and checked by its CRC."""

from __future__ import annotations

import dataclasses
import heapq
import itertools
from typing import IO, Any, Callable, Iterator, Sequence

from mcap.data_stream import ReadDataStream
from mcap.records import Chunk, Message
from mcap.stream_reader import StreamReader, breakup_chunk

from .unpacking import MAX_MESSAGE_BYTES, unpacked

_RECORD_HEADER_BYTES = 9
Damaged = Callable[[Exception], None]  # Hears of each part that cannot be read.


def from_the_front(stream: IO[bytes], damaged: Damaged) -> Iterator[Any]:
    """Every record in the file's order, as far as the file goes."""
    try:
        reader = StreamReader(stream, emit_chunks=True, record_size_limit=MAX_MESSAGE_BYTES)  # type: ignore[arg-type]
        for record in reader.records:
            yield from _inside(record, damaged) if isinstance(record, Chunk) else [record]
    except Exception as error:  # Damage raises many kinds.
        damaged(error)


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
