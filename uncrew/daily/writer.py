"""Writes a day's tables, one shard of the fleet at a time."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from uncrew.analytics.crossings.airspace_index import AirspaceIndexCache
from uncrew.analytics.crossings.crossing import crossings_of
from uncrew.analytics.days import DAY, date_of
from uncrew.analytics.drone_days import DroneDayReader
from uncrew.analytics.summary import summarize, to_batch
from uncrew.archive.archive import Archive
from uncrew.daily.midnight import MidnightFlights, stale_neighbours
from uncrew.daily.shards import DailyShard, DailyTable, replace_shard, written_days
from uncrew.export.parquet import RowGroupWriter, event_writer
from uncrew.retries import warn_throttled, with_retry
from uncrew.schemas.daily import CROSSINGS, FLIGHTS, FORMAT_VERSION, events_schema

_log = logging.getLogger(__name__)

# A worker holds a shard's files, compressed, and one drone's events, decoded.
SHARD_BYTES = 64 * 2**20
_METADATA = {"uncrew.format_version": str(FORMAT_VERSION)}


@dataclass(frozen=True)
class _ShardFiles:
    files: dict[DailyTable, pa.Buffer]
    midnight: MidnightFlights
    counts: Counter[str]


def days_to_write(archive: Archive, wanted: range) -> list[int]:
    """Leaves out the days that have neither events nor files from an earlier run."""
    known = {*DroneDayReader(archive).days(), *written_days(archive.store)}
    return sorted(day for day in known if day in wanted)


class DailyWriter:
    """Writing a shard is safe to repeat, and to run twice at once."""

    def __init__(self, archive: Archive, airspace: str | None, terrain: str | None = None) -> None:
        self._archive = archive
        self._reader = DroneDayReader(archive)
        self._airspaces = AirspaceIndexCache(airspace, terrain) if airspace else None

    def plan(self, day: int) -> list[DailyShard]:
        """Splits a day into shards of roughly `SHARD_BYTES` or less."""
        wanted = min(math.ceil(self._reader.size(day) / SHARD_BYTES), len(self._reader.drones(day)))
        count = 2 ** max(wanted - 1, 0).bit_length()
        return [DailyShard(day, index, count) for index in range(count)]

    def write(self, shard: DailyShard, neighbours: Sequence[int] = (-1, 1)) -> Counter[str]:
        """Writes a shard, and rewrites adjacent days whose flights across midnight have changed.

        The next day goes first and the previous day last. A late event can move a flight to the
        day before, and in this order no reader sees it twice.
        """
        built = self._build(shard)
        if 1 in neighbours:
            self._rewrite_neighbours(shard, built.midnight, 1)
        for table in DailyTable:
            removed = with_retry(
                replace_shard, self._archive.store, table, shard, built.files.get(table)
            )
            if removed and table is DailyTable.CROSSINGS and not self._airspaces:
                warn_throttled(
                    "crossings", "removed an earlier run's crossings; --airspace renews them"
                )
        if -1 in neighbours:
            self._rewrite_neighbours(shard, built.midnight, -1)
        return built.counts

    def _rewrite_neighbours(self, shard: DailyShard, midnight: MidnightFlights, step: int) -> None:
        day = shard.day + step
        stale = stale_neighbours(self._archive.store, shard, midnight, step)
        if stale and self._reader.drones(day):
            _log.info("a flight across midnight has changed: writing %s again too", date_of(day))
            planned = self.plan(day)
            for other in stale if set(stale) <= set(planned) else planned:
                self.write(other, neighbours=[step])

    def _build(self, shard: DailyShard) -> _ShardFiles:
        day, midnight, counts = shard.day, MidnightFlights(), Counter[str]()
        drones = self._reader.drones(day)
        if not drones:
            return _ShardFiles({}, midnight, counts)
        sinks = {table: pa.BufferOutputStream() for table in DailyTable}
        schema = self._archive.schema
        columns = events_schema(schema.row_schema)
        events = event_writer(sinks[DailyTable.EVENTS], schema, columns, ("uav_id", "time"))
        flights = RowGroupWriter(sinks[DailyTable.FLIGHTS], FLIGHTS)
        crossings = RowGroupWriter(sinks[DailyTable.CROSSINGS], CROSSINGS)
        airspaces = self._airspaces.during(day * DAY, (day + 2) * DAY) if self._airspaces else None
        if airspaces and not airspaces.any_in_force(day * DAY, (day + 1) * DAY):
            warn_throttled("no airspace", f"the mirror knows of no airspace on {date_of(day)}")

        for drone in filter(shard.holds, drones):
            if not (drone_day := self._reader.read(drone, day)):
                continue
            midnight.add(drone, drone_day)
            starting = drone_day.starting_flights
            crossed = [c for f in starting for c in crossings_of(f, airspaces)] if airspaces else []
            events.add(drone_day.rows.append_column(columns[-1], drone_day.flight_keys))
            flights.add(to_batch(map(summarize, starting), FLIGHTS))
            crossings.add(to_batch(crossed, CROSSINGS))
            counts.update(events=len(drone_day.rows), flights=len(starting), crossings=len(crossed))

        events.close(_METADATA)
        flights.close(_METADATA | midnight.metadata)
        crossings.close(_METADATA)
        tables = [table for table in DailyTable if airspaces or table is not DailyTable.CROSSINGS]
        if not counts and shard.count == 1:  # the day's folders exist, but hold no events
            tables = []
        return _ShardFiles({table: sinks[table].getvalue() for table in tables}, midnight, counts)
