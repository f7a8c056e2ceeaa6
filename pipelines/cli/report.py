"""`uncrew report`"""

import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from pipelines.options import OptionParser
from uncrew.airspace.mirror.store import full_name
from uncrew.airspace.query import doubts, read_history
from uncrew.analytics.columns import schema_warnings
from uncrew.analytics.crossings.airspace_index import AirspaceIndex
from uncrew.analytics.crossings.terrain import Terrain
from uncrew.analytics.flight import Flight
from uncrew.analytics.listing import flight_at, flights_on_day, flights_with_id
from uncrew.archive.archive import Archive
from uncrew.archive.layout import path_text
from uncrew.archive.query import Query, check_waiting
from uncrew.errors import NotFoundError
from uncrew.report.page import render
from uncrew.storage.output import replacing
from uncrew.times import format_time, parse_event_time, to_datetime


def main(argv: Sequence[str]) -> int:
    options = _parse_options(argv)
    archive = Archive.open(options.archive, recent=options.recent)
    warnings = schema_warnings(archive.schema)
    _warn(warnings)  # first, as a missing role may be why the flight is not found
    try:
        flight, remarks = _choose_flight(archive, options)
    except NotFoundError:
        if (start := options.start) is not None:
            check_waiting(archive, Query(options.flight, options.uav, start, start + 1))
        raise
    airspaces = None
    if options.airspace:
        remarks += doubts(options.airspace, flight.end)
        terrain = Terrain(options.terrain) if options.terrain else None
        airspaces = AirspaceIndex(read_history(options.airspace, flight.start, flight.end), terrain)
    page = render(flight, archive.schema, airspaces, warnings + remarks).encode()

    _warn(remarks)
    if options.output == "-":
        sys.stdout.buffer.write(page)
        return 0
    name = flight.flight_id or f"{flight.uav_id}-{to_datetime(flight.start):%Y%m%dT%H%M%SZ}"
    output = options.output or f"report-{path_text(name)}.html"
    with replacing(output) as file:
        file.write(page)
    print(f"wrote {output}", file=sys.stderr)
    return 0


def _warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


def _parse_options(argv: Sequence[str]) -> Namespace:
    parser = OptionParser("report", "Draw a flight in one HTML file that works offline.")
    option = parser.option
    option("archive", "a folder or gs://bucket/prefix", required=True)
    option("flight", "the flight's id")
    option("uav", "the drone's id")
    option(
        "start",
        "when the flight starts, or any time during it",
        parse=parse_event_time,
        metavar="TIME",
    )
    option(
        "airspace",
        "the mirror to draw: project.dataset.table or FILE.duckdb",
        parse=full_name,
        metavar="TABLE",
    )
    option(
        "terrain",
        "a GeoTIFF of elevations, to compare AGL limits with: a file or gs://bucket/name",
        metavar="FILE",
    )
    option(
        "output",
        "a file, gs://bucket/name, or - for stdout (default: report-<flight>.html)",
        parse=_parse_output,
        metavar="FILE",
    )
    parser.flag("recent", "include the events that wait in the journal")
    options = parser.read(argv)
    is_named = options.flight or (options.uav and options.start is not None)
    parser.require(is_named, "--flight is required, or --uav with --start")
    parser.require(options.airspace or not options.terrain, "--terrain needs --airspace")
    parser.check()
    return options


def _choose_flight(archive: Archive, options: Namespace) -> tuple[Flight, list[str]]:
    """Also returns a warning if the choice was open."""
    if options.flight:
        flights = flights_with_id(archive, options.flight, options.uav)
    else:
        flights = flights_on_day(archive, options.uav, options.start)
    if options.start is not None:
        return flight_at(flights, options.start), []
    flight = max(flights, key=lambda one: len(one.rows))
    warning = (
        f"{len(flights)} flights have this id; this is the one with most events, from "
        f"{format_time(flight.start)}, and --uav or --start picks another"
    )
    return flight, [warning] if len(flights) > 1 else []


def _parse_output(text: str) -> str:
    """Refuses folders and devices, since the output is renamed over its target."""
    path = Path(text)
    if text.endswith("/") or text.startswith("/dev/") or (path.exists() and not path.is_file()):
        raise ValueError(f"{text!r} is not a file; - is stdout")
    return text
