"""`uncrew read`"""

import sys
from collections.abc import Sequence
from itertools import chain, islice

from pipelines.options import OptionParser, one_of
from uncrew.analytics.columns import schema_warnings
from uncrew.archive.archive import Archive
from uncrew.archive.query import Query, scan
from uncrew.events.mapping import Role
from uncrew.export.formats import FORMATS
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
    parser.flag("recent", "include the events that wait in the journal")
    parser.option("format", ", ".join(FORMATS), parse=one_of(*FORMATS), default="jsonl")
    options = parser.read(argv)
    chosen = FORMATS[options.format]
    parser.require(
        not (chosen.is_binary and sys.stdout.isatty()),
        f"--format {options.format} is binary: redirect it to a file or a pipe",
    )
    parser.require(options.flight or options.uav, "--flight or --uav is required")
    is_bounded = options.start is not None and options.end is not None
    parser.require(not is_bounded or options.start < options.end, "--start must be before --end")
    parser.check()

    archive = Archive.open(options.archive, recent=options.recent)
    roles = [Role.MISSION] if options.flight else []
    for warning in schema_warnings(archive.schema, [*roles, *chosen.roles]):
        print(f"warning: {warning}", file=sys.stderr)
    batches = scan(archive, Query(options.flight, options.uav, options.start, options.end))
    first = list(islice(batches, 1))  # so that an unknown flight fails before any header
    chosen.write(chain(first, batches), archive.schema, sys.stdout.buffer)
    return 0
