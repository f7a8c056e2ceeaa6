"""What the two adapters of the fleet reader share."""

import math
import time
from collections.abc import Callable
from typing import Any

from apache_beam.utils.timestamp import Timestamp

from transforms import metrics
from uncrew.pubsub.intake import Shard
from uncrew.pubsub.reader import FleetReader

OpenReader = Callable[[Shard], FleetReader[Any]]


def to_timestamp(seconds: float) -> Timestamp:
    """Rounds down to a millisecond, which is all that portable runners keep."""
    return Timestamp(micros=math.floor(seconds * 1000) * 1000)


class Poller:
    """Polls a reader, and reports on it as Beam metrics."""

    def __init__(self, reader: FleetReader[Any]) -> None:
        self.reader = reader
        self._followed = 0

    def poll(self) -> tuple[Any, Timestamp] | None:
        """Returns the next element and its arrival."""
        followed = self.reader.followed
        metrics.count("topics_followed", followed - self._followed)
        self._followed = followed
        arrival = self.reader.watermark()
        if (element := self.reader.poll()) is None:
            return None
        metrics.observe("pull_to_store_ms", (time.time() - arrival) * 1000)
        return element, to_timestamp(arrival)
