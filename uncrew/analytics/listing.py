"""Finds flights in the window files, so it works without the daily tables."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from uncrew.analytics.columns import group_indices
from uncrew.analytics.days import DAY
from uncrew.analytics.drone_days import DroneDayReader
from uncrew.analytics.flight import Flight, flight_candidates, flights_of
from uncrew.analytics.summary import Summary, summarize
from uncrew.archive.archive import Archive
from uncrew.archive.layout import topic_folder
from uncrew.archive.missions.lookup import MissionLookup
from uncrew.archive.query import Query, scan
from uncrew.errors import NotFoundError
from uncrew.events.mapping import Role
from uncrew.times import NANOS_PER_SECOND, format_time


def list_flights(archive: Archive, days: range | None, uav: str | None) -> list[Summary]:
    """Returns, by start and without their tracks, the flights that start on those days."""
    reader = DroneDayReader(archive)
    found: list[Summary] = []
    for day in reader.days():
        if days is not None and day not in days:
            continue
        for drone in reader.drones(day) if uav is None else [topic_folder(uav)]:
            if drone_day := reader.read(drone, day):
                found += (replace(summarize(f), geometry=None) for f in drone_day.starting_flights)
    return sorted(found, key=lambda flight: flight.start_time)


def check_drone(archive: Archive, uav: str) -> None:
    """Raises `NotFoundError`, with near names, if the archive has no such drone."""
    next(scan(archive, Query(uav=uav, start=0, end=0)), None)


def flights_with_id(archive: Archive, flight: str, uav: str | None) -> list[Flight]:
    """Returns several flights if drones shared the id, or one drone reused it."""
    rows = pa.concat_batches([archive.schema.no_rows, *scan(archive, Query(flight, uav))])
    drones = map(rows.take, group_indices(rows["uav_id"]))
    found = [one for drone_rows in drones for one in _flights_among(drone_rows, archive)]
    if not found:
        raise NotFoundError(f"nothing flew without a mission in {archive.store.url}")
    return found


def _flights_among(rows: pa.RecordBatch, archive: Archive) -> Iterator[Flight]:
    """Takes one drone's events of one id, which do not show whether another flight lay between."""
    mapping = archive.schema.mapping
    lookup = MissionLookup(archive, topic_folder(rows["uav_id"][0].as_py()))
    for part in map(rows.take, flight_candidates(rows, mapping)):
        whole = Flight(part, mapping)
        may_be_mission = whole.flight_id and mapping.has(Role.MISSION)
        spans = lookup.spans(whole.start, whole.end + 1) if may_be_mission else []
        yield from (flight for flight, _ in flights_of(part, mapping, spans))


def flights_on_day(archive: Archive, uav: str, time: int) -> list[Flight]:
    """Returns the drone's flights that have an event on that day."""
    found = DroneDayReader(archive).read(topic_folder(uav), time // DAY)
    if not found:
        check_drone(archive, uav)
    return found.flights if found else []


def flight_at(flights: Sequence[Flight], time: int) -> Flight:
    """Picks the one that starts in that second, or else one that is under way."""
    starting = (f for f in flights if time <= f.start < time + NANOS_PER_SECOND)
    under_way = (f for f in flights if f.start <= time <= f.end)
    if found := next(starting, None) or next(under_way, None):
        return found
    nearest = min(flights, key=lambda flight: abs(flight.start - time), default=None)
    hint = f"; the nearest starts at {format_time(nearest.start)}" if nearest else ""
    raise NotFoundError(f"no such flight is under way at {format_time(time)}{hint}")
