"""The rows and cells of the report's tables."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from uncrew.airspace.changes.altitude import Altitude
from uncrew.airspace.changes.payload import to_json
from uncrew.airspace.query import Airspace
from uncrew.analytics.crossings.airspace_index import AirspaceArea, AirspaceIndex
from uncrew.analytics.crossings.crossing import Crossing, crossings_of
from uncrew.analytics.flight import Flight
from uncrew.analytics.formatting import format_quantity
from uncrew.analytics.notes import Note
from uncrew.analytics.summary import sequence_gaps
from uncrew.times import to_datetime

MOST_ROWS = 500
_LONGEST_CELL = 1000


@dataclass(frozen=True)
class CrossingRow:
    """`entered` and `left` are seconds since the flight's start."""

    crossing: Crossing
    airspace: Airspace | None
    entered: float
    left: float


def crossing_rows(
    flight: Flight, airspaces: AirspaceIndex, nearby: Sequence[AirspaceArea]
) -> list[CrossingRow]:
    versions = {(a.airspace.uuid, a.airspace.commit_version): a.airspace for a in nearby}
    start = to_datetime(flight.start)
    return [
        CrossingRow(
            crossing,
            versions.get((crossing.uuid or "", crossing.commit_version or 0)),
            entered=(crossing.entry_time - start).total_seconds(),
            left=(crossing.exit_time - start).total_seconds(),
        )
        for crossing in crossings_of(flight, airspaces)
    ]


def note_rows(notes: Sequence[Note]) -> tuple[list[Note], dict[str, int]]:
    """Returns the first notes of each event type, and how many of each are left out."""
    rows, counts = [], Counter[str]()
    for note in notes:
        counts[note.event_type] += 1
        if counts[note.event_type] <= MOST_ROWS:
            rows.append(note)
    return rows, {kind: count - MOST_ROWS for kind, count in counts.items() if count > MOST_ROWS}


def gap_rows(flight: Flight) -> list[tuple[float, float, str]]:
    """Returns the start, end and description of each break in the track or the sequence."""
    track = flight.track
    rows = [(a, b, f"No usable position for {format_quantity(b - a, 's')}") for a, b in track.gaps]
    rows += [(at, at, "The position jumped") for at in track.seconds[track.after_jump]]
    for gap in sequence_gaps(flight):
        numbers = f"{gap.first} to {gap.last}" if gap.last > gap.first else gap.first
        sender = f" from {gap.service}" if gap.service else ""
        rows.append((gap.start, gap.end, f"Sequence {numbers}{sender} is missing"))
    return sorted(rows)


def format_limit(limit: Altitude) -> str:
    if limit.meters is None:
        return "unknown"
    if math.isinf(limit.meters):
        return "unlimited"
    if limit.ref == "AGL" and not limit.meters:
        return "ground"
    return f"{format_quantity(limit.meters, 'm')} {limit.ref or '?'}"


def shorten(value: object) -> str:
    text = value if isinstance(value, str) else to_json(value)
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"
