"""Writes a reader's heartbeats, and learns from them of another archiver with another window."""

import time
from contextlib import suppress

from uncrew.archive.journal.segments import Heartbeat, Journal
from uncrew.archive.windows import Schedule
from uncrew.errors import UncrewError
from uncrew.pubsub.read.sink import Shard
from uncrew.retries import warn_throttled
from uncrew.steady_clock import clock

_HEARTBEAT_SECONDS = 30
_RIVAL_SECONDS = 150


def rival_warning(window: int, other: int) -> str:
    return (
        f"two archivers write this archive, with --window {window}s and {other}s, and may store an "
        "event twice; stop one, and run `uncrew verify`"
    )


class HeartbeatWriter:
    def __init__(self, journal: Journal, schedule: Schedule, shard: Shard) -> None:
        self._journal = journal
        self._schedule = schedule
        self._shard = shard
        self._last_beat = 0.0
        self._rival_window, self._rival_seen = 0, 0.0

    def note_pull(self, when: float) -> None:
        if abs(when - self._last_beat) < _HEARTBEAT_SECONDS:
            return
        window, grace, shard = self._schedule.window, self._schedule.grace, self._shard
        troubles = round(clock.now() - time.time()), self._look_for_rival()
        self._journal.beat(Heartbeat(when, window, grace, shard.index, shard.count, *troubles))
        self._last_beat = when

    def _look_for_rival(self) -> int:
        """Once we have written our heartbeat, only a running archiver can have replaced it."""
        ours = self._schedule.window
        with suppress(UncrewError):
            seen = self._journal.heartbeat(self._shard.index).window if self._last_beat else ours
            if seen != ours:
                self._rival_window, self._rival_seen = seen, clock.now()
                warn_throttled("rival", rival_warning(ours, seen))
        return self._rival_window if clock.now() - self._rival_seen < _RIVAL_SECONDS else 0
