"""Applies the rule for missions to a drone's archived events, reading no more than it must."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pyarrow as pa

from uncrew.archive import meta
from uncrew.archive.archive import Archive, index_advice
from uncrew.archive.layout import Tree, WindowFile, date_folder, flight_folder
from uncrew.archive.missions.index import find_entries
from uncrew.events.mapping import Role
from uncrew.events.missions import (
    EXTENDS_WITHIN,
    LAPSES_AFTER,
    REPEATED_ARM,
    SILENCE,
    Mark,
    MarkKind,
    Span,
    marks_of,
    silences_of,
    spans_of,
    thinned,
    with_missions,
)
from uncrew.events.rows import instants_of
from uncrew.messages.ids import NIL_FLIGHT
from uncrew.retries import warn_throttled
from uncrew.storage.base import READS_AT_ONCE
from uncrew.times import NANOS_PER_SECOND, SECONDS_PER_DAY, to_datetime

_DAY = SECONDS_PER_DAY * NANOS_PER_SECOND
# An event may depend on an arm, that on a mission's name, and that on the arm before it.
_FARTHEST_BACK = 3 * LAPSES_AFTER


@dataclass(frozen=True)
class _Digest:
    """What the rule needs of a file. `instants` are enough of its times to show each silence."""

    marks: list[Mark]
    instants: np.ndarray


class MissionLookup:
    """Looks up one drone's missions. It lists each day and reads each file once.

    `topic` is the drone's folder.
    """

    def __init__(self, archive: Archive, topic: str) -> None:
        self._archive = archive
        self._topic = topic
        self._days: dict[int, list[WindowFile]] = {}
        self._digests: dict[WindowFile, _Digest] = {}

    def files(self, start: int, end: int) -> list[WindowFile]:
        """Lists the files that may have events without a flight id from `start` to before `end`."""
        days = range(max(start, 0) // _DAY, (end - 1) // _DAY + 1)
        for day in set(days) - self._days.keys():
            self._days[day] = list(self._list(day))
        return [
            file for day in days for file in self._days[day] if file.window.overlaps(start, end)
        ]

    def remember(self, file: WindowFile, rows: pa.RecordBatch) -> None:
        """Takes a file's rows as they are stored, which saves reading it again."""
        instants = instants_of(rows)[np.asarray(rows["flight_id"].is_null())]
        self._digests[file] = _Digest(
            marks_of(rows, self._archive.schema.mapping), thinned(instants)
        )

    def spans(self, start: int, end: int) -> list[Span]:
        """Returns the missions of that time. Outside it, a span's ends may be wrong."""
        before, after = SILENCE, SILENCE
        while True:
            marks = self._marks(start - before, end + after)
            arms = np.array(sorted({m.nanos for m in marks if m.kind is MarkKind.ARM}), np.int64)
            # The first arm that is seen may be a repeat, and the next may fly an unseen mission.
            earlier = np.diff(arms[arms <= start]) > REPEATED_ARM
            knows_past = earlier.sum() >= 2 or before >= _FARTHEST_BACK
            # Only the next arm can extend a mission over what lay between.
            knows_future = (arms >= end).any() or after >= EXTENDS_WITHIN
            if knows_past and knows_future:
                return [span for span in spans_of(marks) if span.start < end and span.end >= start]
            before = before if knows_past else min(2 * before, _FARTHEST_BACK)
            after = after if knows_future else min(2 * after, EXTENDS_WITHIN)

    def spans_named_in(self, mission: str, start: int, end: int) -> list[Span]:
        """Returns the whole spans of a mission that the drone named in that time."""
        after = SILENCE
        while True:
            spans = [span for span in self.spans(start, end + after) if span.mission == mission]
            # A mission that was named in flight waits for the next arm.
            has_flown = any(mark.kind is MarkKind.ARM for mark in self._marks(end, end + after))
            is_over = all(span.end < end + after for span in spans)
            if (has_flown and is_over) or after >= 2 * LAPSES_AFTER:
                return spans
            after = min(2 * after, 2 * LAPSES_AFTER)

    def fill(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Takes the drone's rows in time order, and fills in `flight_id` where it is null."""
        if not rows["flight_id"].null_count:
            return rows
        instants = instants_of(rows)
        spans = self.spans(int(instants[0]), int(instants[-1]) + 1)
        return with_missions(rows, spans, self._archive.schema.mapping)

    def _marks(self, start: int, end: int) -> list[Mark]:
        files = self.files(start, end)
        self._read(file for file in files if file not in self._digests)
        digests = [self._digests[file] for file in files]
        instants = np.concatenate([np.array([], np.int64), *(one.instants for one in digests)])
        return [*(mark for one in digests for mark in one.marks), *silences_of(instants)]

    def _read(self, files: Iterable[WindowFile]) -> None:
        with ThreadPoolExecutor(READS_AT_ONCE) as pool:
            list(pool.map(lambda file: self.remember(file, self._archive.rows(file)), files))

    def _list(self, day: int) -> Iterator[WindowFile]:
        date = to_datetime(day * _DAY).date()
        for tree in self._archive.trees[:1] or Tree:
            top = date_folder(date) if tree is Tree.PARQUET else flight_folder(None)
            yield from self._archive.files(f"{top}/{self._topic}/{date:%Y%m%d}T")


class FleetMissions:
    """Looks up the missions of any drone. It reads nothing if the mapping names none."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._has_missions = archive.schema.mapping.has(Role.MISSION)
        self._of = cache(partial(MissionLookup, archive))

    def files_of(self, mission: str, uav: str | None) -> set[WindowFile]:
        """Finds the files of a mission through the index."""
        store, found = self._archive.store, set[WindowFile]()
        if not self._has_missions or mission == NIL_FLIGHT:
            return found
        if not meta.is_indexed(store, self._archive.schema):
            warn_throttled("index", index_advice(store))
        for entry in find_entries(store, mission, uav):
            lookup, window = self._of(entry.topic), entry.window
            for span in lookup.spans_named_in(mission, window.start_nanos, window.end_nanos):
                found.update(lookup.files(span.start, span.end + 1))
        return found

    def fill(
        self, files: Sequence[WindowFile], stored: list[pa.RecordBatch]
    ) -> list[pa.RecordBatch]:
        """Returns the stored rows of each file with `flight_id` filled in."""
        if not self._has_missions:
            return stored
        pairs = list(zip(files, stored, strict=True))
        for file, rows in pairs:
            self._of(file.topic).remember(file, rows)
        return [self._of(file.topic).fill(rows) for file, rows in pairs]
