"""`uncrew flights`"""

import sys
from collections.abc import Sequence

import orjson
from tabulate import tabulate

from pipelines.options import OptionParser, one_of
from uncrew.analytics.columns import schema_warnings
from uncrew.analytics.days import parse_days
from uncrew.analytics.formatting import format_distance, format_duration, format_quantity
from uncrew.analytics.listing import check_drone, list_flights
from uncrew.analytics.summary import Summary, to_batch
from uncrew.archive.archive import Archive
from uncrew.export.csv import write_csv
from uncrew.schemas.daily import FLIGHTS, GEOMETRY
from uncrew.text import printable
from uncrew.times import format_time, to_nanos

_FIGURES = FLIGHTS.remove(FLIGHTS.get_field_index(GEOMETRY))


def main(argv: Sequence[str]) -> int:
    parser = OptionParser("flights", "List the flights in an archive, by their start.")
    parser.option("archive", "a folder or gs://bucket/prefix", required=True)
    parser.option(
        "date",
        "only those that start on this UTC day, yesterday or today, or in a range FIRST..LAST",
        parse=parse_days,
    )
    parser.option("uav", "only this drone's")
    parser.option(
        "format", "table, csv or jsonl", parse=one_of("table", "csv", "jsonl"), default="table"
    )
    parser.flag("recent", "include the events that wait in the journal")
    options = parser.read(argv)
    parser.check()

    archive = Archive.open(options.archive, recent=options.recent)
    if options.uav is not None:
        check_drone(archive, options.uav)
    for warning in schema_warnings(archive.schema):
        print(f"warning: {warning}", file=sys.stderr)
    flights = list_flights(archive, options.date, options.uav)
    if options.format == "csv":
        write_csv([to_batch(flights, _FIGURES)], _FIGURES, sys.stdout.buffer)
    elif options.format == "jsonl":
        sys.stdout.buffer.writelines(map(_json_line, flights))
    elif flights:
        print(_table(flights))
    sys.stdout.flush()
    print(f"flights {len(flights):,}", file=sys.stderr)
    return 0


def _table(flights: Sequence[Summary]) -> str:
    rows = [
        {
            "START": f"{flight.start_time:%Y-%m-%dT%H:%M:%SZ}",
            "UAV": printable(flight.uav_id),
            "FLIGHT": printable(flight.flight_id or "-"),
            "DURATION": format_duration(flight.duration_s),
            "DISTANCE": format_distance(flight.distance_m),
            "HEIGHT": format_quantity(flight.max_height_m, "m"),
            "BATTERY": format_quantity(flight.battery_used_percent, "%"),
            "EVENTS": f"{flight.events:,}",
            "GAPS": str(flight.gaps),
        }
        for flight in flights
    ]
    alignment = ["left"] * 3 + ["right"] * 6
    return tabulate(rows, "keys", "plain", colalign=alignment, disable_numparse=True)


def _json_line(flight: Summary) -> bytes:
    return orjson.dumps(
        {name: getattr(flight, name) for name in _FIGURES.names},
        default=lambda moment: format_time(to_nanos(moment)),
        option=orjson.OPT_PASSTHROUGH_DATETIME | orjson.OPT_APPEND_NEWLINE,
    )
