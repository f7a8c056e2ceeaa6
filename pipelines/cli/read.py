"""`uncrew read`"""

import sys
from collections.abc import Sequence

from pipelines.options import OptionParser
from uncrew.archive.archive import Archive
from uncrew.archive.query import Query, scan
from uncrew.events.json_writing import join_lines, to_lines
from uncrew.times import parse_time


def main(argv: Sequence[str]) -> int:
    parser = OptionParser("read", "Print the events of a flight or a drone, in time order.")
    parser.option("archive", "a folder or gs://bucket/prefix", required=True)
    parser.option("flight", "the flight's id")
    parser.option("uav", "the drone's id")
    parser.option(
        "start",
        "only from this time on; UTC unless it has a zone",
        parse=parse_time,
        metavar="TIME",
    )
    parser.option("end", "only before this time", parse=parse_time, metavar="TIME")
    options = parser.read(argv)
    parser.require(options.flight or options.uav, "--flight or --uav is required")
    is_bounded = options.start is not None and options.end is not None
    parser.require(not is_bounded or options.start < options.end, "--start must be before --end")
    parser.check()

    archive = Archive.open(options.archive)
    for rows in scan(archive, Query(options.flight, options.uav, options.start, options.end)):
        sys.stdout.buffer.write(join_lines(to_lines(rows, archive.schema)))
    return 0
