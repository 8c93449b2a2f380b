"""The flags of `make-bag`, and what it prints."""

from __future__ import annotations

import argparse

from tqdm import tqdm

from ...bags.layout import storage_files
from ...bags.writer import BagWriter
from ...files import Results
from ...simulation.drive import Drive, DriveSettings
from .. import options
from .fast_lio import fast_lio_records
from .records import generated_records, kitti_records


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", metavar="DATA", help="A KITTI raw drive's folder, or the word generated"
    )
    parser.add_argument(
        "--out", type=options.path, required=True, metavar="BAG", help="The bag's folder"
    )
    parser.add_argument(
        "--storage", choices=("sqlite3", "mcap"), default="sqlite3", help="Foxy plays only sqlite3"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="Replace a bag that make-bag wrote"
    )
    options.add_settings(parser, "a generated drive", DriveSettings())


def run(arguments: argparse.Namespace) -> None:
    if arguments.data == "generated":
        drive = Drive(options.chosen_drive(arguments, "street"))
        made = fast_lio_records if drive.settings.lidar == "livox" else generated_records
        records = made(drive, BagWriter.messages)
    else:
        records = kitti_records(options.path(arguments.data), BagWriter.messages)
    out = arguments.out
    results = Results(out, "make-bag", arguments.overwrite, keep_interrupted=True)
    results.check(["metadata.yaml", *(file.name for file in storage_files(out))])
    with results, BagWriter(results.staging, arguments.storage, out.resolve().name) as writer:
        for record in tqdm(records, unit=" messages", disable=None):
            writer.write(record.topic, record.time_ns, record.message)
    print(f"wrote {arguments.out}")
