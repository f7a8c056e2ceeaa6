"""Writes the tables under `daily/`."""

from collections.abc import Iterable, Iterator

import apache_beam as beam

from transforms import metrics
from transforms.coders import coded
from uncrew.archive.archive import Archive
from uncrew.daily.shards import DailyShard
from uncrew.daily.writer import DailyWriter

coded(DailyShard)


class WriteDaily(beam.PTransform[beam.PCollection[int], beam.PCollection[DailyShard]]):
    """Takes days, numbered from 1970-01-01, writes their tables, and gives the shards written.

    The archive is already laid out by day and drone, so no event is shuffled. The GroupByKey only
    spreads the shards over the workers.
    """

    def __init__(self, archive: Archive, airspace: str | None, terrain: str | None = None) -> None:
        super().__init__()
        self._archive = archive
        self._airspace = airspace
        self._terrain = terrain

    def expand(self, days: beam.PCollection[int]) -> beam.PCollection[DailyShard]:
        written: beam.PCollection[DailyShard] = (
            days
            | "PlanShards" >> beam.ParDo(_PlanShards(self._archive, self._airspace))
            | "Spread" >> beam.GroupByKey()
            | "WriteShards"
            >> beam.ParDo(_WriteShards(self._archive, self._airspace, self._terrain))
        )
        return written


class _DailyFn(beam.DoFn):
    def __init__(self, archive: Archive, airspace: str | None, terrain: str | None = None) -> None:
        self._archive = archive
        self._airspace = airspace
        self._terrain = terrain

    def setup(self) -> None:
        self._writer = DailyWriter(self._archive, self._airspace, self._terrain)


class _PlanShards(_DailyFn):
    def process(self, day: int) -> Iterator[tuple[str, DailyShard]]:
        for shard in self._writer.plan(day):
            yield f"{day}/{shard.index}", shard


class _WriteShards(_DailyFn):
    def process(self, group: tuple[str, Iterable[DailyShard]]) -> Iterator[DailyShard]:
        for shard in group[1]:
            for name, amount in self._writer.write(shard).items():
                metrics.count(name, amount)
            yield shard
