"""Repairing a bag that is split into several files, so that players take it as one again."""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import Any

import yaml
from rosbags import rosbag2
from rosbags.rosbag2.metadata import dump_qos_v8

from ..errors import DataError
from ..files import Results, plain_name, write_atomically
from .bag import ZSTD_MAGIC, Bag
from .layout import storage_files
from .repair import copy_readable, storage_kind
from .salvage import Salvaged

log = logging.getLogger(__name__)

_STORAGE_NAMES = {".db3": "sqlite3", ".mcap": "mcap"}


def repair_folder(folder: Path, out: Path) -> Salvaged:
    """Copy what is readable of each file into a new folder, with a metadata.yaml for ROS 2."""
    files = storage_files(folder)
    kinds = set(map(storage_kind, files))
    if len(kinds) != 1:
        raise DataError(f"{folder} must hold the files of one bag: all .mcap, .db3 or .bag")
    if os.path.lexists(out):
        raise DataError(f"{out} exists; choose another --out")
    (kind,), parts = kinds, []
    with Results(out, "repair", False) as results:
        for file in files:
            name = f"{file.name[: file.name.lower().rindex(kind)]}{kind}"
            try:
                parts.append(copy_readable(file, results.path(name)))
            except DataError as error:
                if file != max(files, key=_number):  # Only the last can have been left empty.
                    raise
                log.warning("left out: %s", error)
                parts.append(Salvaged(0, 0, cut_off=True))
        if kind in _STORAGE_NAMES:
            text = yaml.safe_dump({"rosbag2_bagfile_information": _metadata(results.staging, kind)})
            write_atomically(results.path("metadata.yaml"), text.encode())
    losses = [part.lost for part in parts if part.lost is not None]
    return Salvaged(
        sum(part.messages for part in parts),
        sum(losses) if len(losses) == len(parts) else None,
        any(part.cut_off for part in parts),
    )


def _number(file: Path) -> tuple[int, str]:
    """Sorts bag_9 before bag_10."""
    stem = file.name[: file.name.lower().rindex(storage_kind(file))]
    return len(stem), stem


def _metadata(folder: Path, kind: str) -> dict[str, Any]:
    """In version 4, which every distribution from Foxy on reads."""
    with Bag(folder) as bag:
        compressed = bytes(next(bag.read(bag.topics)).data[:4]) == ZSTD_MAGIC
    offered = {}  # A player latches /tf_static only if it is told to.
    with plain_name(folder) as plain:
        for file in storage_files(plain):
            try:
                with rosbag2.Reader(file) as reader:
                    links: list[Any] = list(reader.connections)
            except rosbag2.ReaderError as error:
                raise DataError(f"{file.name} is not part of a ROS 2 bag: {error}") from error
            offered.update({each.topic: each.ext.offered_qos_profiles for each in links})
    topics = [
        {
            "message_count": topic.messages,
            "topic_metadata": {
                "name": name,
                "type": topic.kind.replace("/", "/msg/"),
                "serialization_format": "cdr",
                "offered_qos_profiles": dump_qos_v8(offered.get(name, [])),
            },
        }
        for name, topic in bag.topics.items()
    ]
    return {
        "version": 4,
        "storage_identifier": _STORAGE_NAMES[kind],
        "relative_file_paths": [file.name for file in sorted(storage_files(folder), key=_number)],
        "starting_time": {"nanoseconds_since_epoch": bag.start_ns},
        "duration": {"nanoseconds": bag.end_ns - bag.start_ns},
        "message_count": sum(topic.messages for topic in bag.topics.values()),
        "topics_with_message_count": topics,
        "compression_format": "zstd" if compressed else "",
        "compression_mode": "MESSAGE" if compressed else "",
    }
