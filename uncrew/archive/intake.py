"""The archive's side of the fleet reader: journal what is pulled, recover what is not written."""

import logging
import time
from collections.abc import Iterable, Iterator

from uncrew.archive.journal import Heartbeat, Journal, Segment
from uncrew.archive.windows import Schedule
from uncrew.errors import UnavailableError, UncrewError
from uncrew.messages.delivery import Delivery
from uncrew.messages.message import MessageBatch
from uncrew.pubsub.intake import Shard
from uncrew.retries import complain
from uncrew.storage.base import Store

_log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 30
_LONGEST_TIME_TO_WRITE = 600
# A mark without its segment may belong to a live writer for as long as one write can take.
_ABANDONED_AFTER_SECONDS = 3600


class JournalIntake:
    """Implements `Intake[Delivery]`."""

    def __init__(self, store: Store, schedule: Schedule, shard: Shard) -> None:
        self._journal = Journal(store)
        self._schedule = schedule
        self._shard = shard
        self._time_to_write = min(max(schedule.window, 30), _LONGEST_TIME_TO_WRITE)
        self._attempt: tuple[MessageBatch, Segment] | None = None
        self._fed_again: dict[Segment, float] = {}
        self._next_search = time.time() + self._time_to_write / 4
        self._last_beat = 0.0

    def store(self, batch: MessageBatch) -> Delivery:
        # A retry keeps its segment, or each failure would leave a mark behind.
        if self._attempt is None or self._attempt[0] is not batch:
            self._attempt = batch, Segment.new(time.time(), self._shard.index)
        segment = self._attempt[1]
        self._journal.append(segment, batch)
        self._attempt = None
        return Delivery(batch, segment=segment.id)

    def unfinished(self, since: float) -> Iterator[Delivery]:
        return self._feed([one for one in self._pending() if one.written_at >= since])

    def overdue(self) -> Iterator[Delivery]:
        now = time.time()
        if now < self._next_search:
            return iter(())
        self._next_search = now + self._time_to_write / 4
        fed_at = {one: self._fed_again.get(one, one.written_at) for one in self._pending()}
        self._fed_again = {one: when for one, when in self._fed_again.items() if one in fed_at}
        limit = now - self._schedule.longest_wait - self._time_to_write
        return self._feed([segment for segment, when in fed_at.items() if when < limit])

    def note_pull(self, when: float) -> None:
        if when - self._last_beat >= _HEARTBEAT_SECONDS:
            heartbeat = Heartbeat(when, self._schedule.window, self._schedule.grace)
            self._journal.beat(self._shard.index, heartbeat)
            self._last_beat = when

    def _pending(self) -> list[Segment]:
        shard = self._shard
        return [one for one in self._journal.pending() if one.shard % shard.count == shard.index]

    def _feed(self, segments: Iterable[Segment]) -> Iterator[Delivery]:
        for count, segment in enumerate(segments):
            if count == 0:
                _log.info(
                    "completing what was journalled and not yet written, from %s", segment.name
                )
            try:
                batch = self._journal.read(segment)
            except UnavailableError:
                raise
            except UncrewError as error:
                complain("segment", f"{segment.name} stays pending, as it cannot be read: {error}")
                continue
            if batch is not None:
                self._fed_again[segment] = time.time()
                yield Delivery(batch, segment=segment.id)
            elif segment.written_at < time.time() - _ABANDONED_AFTER_SECONDS:
                self._journal.settle(segment)
