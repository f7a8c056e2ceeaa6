"""Cuts batches of messages into bundles, each stamped with the moment it is due to be written.

Beam drops what is behind its watermark, and a drone's clock can say anything. So a bundle's
timestamp is not its event time but its due time (see `Schedule.due`), which is never before its
arrival, and Beam's window is just that second. Each event carries its own window.
"""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.timestamp import Timestamp

from transforms import metrics
from transforms.coders import compressed
from uncrew.archive.journal.segments import Segment
from uncrew.archive.journal.tallies import Tally, tally_writer
from uncrew.archive.windows import Schedule
from uncrew.archive.write.bundles import EventBundle, pack_events, spill, track_progress
from uncrew.events.fit import warn_if_misfit
from uncrew.events.schema import EventSchema
from uncrew.events.validation import count_unknown, validate
from uncrew.messages.delivery import Delivery
from uncrew.messages.jsonl import reject_line
from uncrew.storage.base import Store

compressed(EventBundle)

_HOUR = 3600
EVENTS, REJECTS = "events", "rejects"


def due_at(value: Any, due: int, not_before: Timestamp) -> TimestampedValue[Any]:
    """Stamps a value with the last millisecond before `due`, so its window closes just then."""
    return TimestampedValue(value, max(not_before, Timestamp(due, micros=-1000)))


class ScheduleBundles(beam.DoFn):
    """Gives `(shard, EventBundle)` under the tags `EVENTS` and `REJECTS`.

    In a stream, an element's timestamp is its arrival. In a batch the windows that start in one
    hour fall due together, and that is part of the key: Prism drops what is stamped in the past.
    """

    def __init__(
        self,
        schema: EventSchema,
        schedule: Schedule,
        shards: int,
        *,
        is_stream: bool,
        spill_folder: str | None,
        store: Store,
    ) -> None:
        self._schema = schema
        self._schedule = schedule
        self._shards = shards
        self._is_stream = is_stream
        self._spill_folder = spill_folder
        self._store = store

    def process(
        self, delivery: Delivery, timestamp: Any = beam.DoFn.TimestampParam
    ) -> Iterator[Any]:
        events, rejects = validate(delivery.messages, self._schema)
        rejects += delivery.unreadable
        nanos = events["nanos"].to_numpy()
        if self._is_stream:
            arrival = now = max(0.0, float(timestamp))
            if delivery.segment:  # what was held up is long overdue
                segment = Segment(delivery.segment)
                arrival = 0 if segment.is_held else min(now, segment.written_at)
            due, late = self._schedule.due(nanos, arrival, now)
        else:
            now, due, late = 0, self._schedule.window_starts(nanos) // _HOUR * _HOUR, 0
        unknown = count_unknown(events, self._schema)
        tally = Tally(len(events) + len(rejects), len(rejects), unknown)
        metrics.count("read", tally.read)
        metrics.count("unknown_fields", unknown)
        metrics.count("late", late)
        metrics.count_rejects(rejects)
        warn_if_misfit(*tally)
        if delivery.segment:
            tally_writer(self._store).add(Segment(delivery.segment), tally)

        bundles = pack_events(events, due, self._shards)
        event_bundles = len(bundles)
        if rejects:
            lines = b"".join(map(reject_line, rejects))
            bundles.append(EventBundle(shard=0, due=int(now) + 1, content=lines))
        if delivery.segment:
            bundles = track_progress(bundles, delivery.segment)
        if self._spill_folder:
            bundles = spill(bundles, self._spill_folder)
        for number, bundle in enumerate(bundles):
            keyed: Any = (bundle.due * self._shards + bundle.shard, bundle)
            if self._is_stream:
                keyed = due_at((bundle.shard, bundle), bundle.due, timestamp)
            yield keyed if number < event_bundles else TaggedOutput(REJECTS, keyed)
