"""The fleet reader as an unbounded source, for Dataflow and the other portable runners.

Nothing waits for a checkpoint to be finalized, which a runner may never do: a message is
acknowledged as soon as the intake has stored it. A checkpoint only says from when the intake must
offer its elements again if the work after it is lost.
"""

import threading
import time
import uuid
from dataclasses import dataclass, replace
from typing import Any

import apache_beam as beam
from apache_beam.io.unbounded_source import (
    CheckpointMark,
    ReadFromUnboundedSource,
    UnboundedReader,
    UnboundedSource,
)
from apache_beam.utils.timestamp import Timestamp

from transforms.coders import FieldsCoder
from transforms.reader_steps import OpenReader, Poller, to_timestamp
from uncrew.pubsub.intake import Shard

# A shard that moves to another worker gives no notice, so its old reader ends itself.
_ABANDONED_AFTER_SECONDS = 120
_POLL_SECONDS = 0.5
_BUNDLE_SECONDS = 2.0


@dataclass(frozen=True)
class _Checkpoint(CheckpointMark):
    reader: str
    elements: int
    watermark: float
    unseen_since: float


class _LiveShard:
    """A shard's reader. It outlives bundles, since thousands of topics are slow to follow."""

    def __init__(self, open_reader: OpenReader, shard: Shard) -> None:
        self.poller = Poller(open_reader(shard))
        self.id = uuid.uuid4().hex
        self.elements = 0
        self.used_at = time.monotonic()
        # A runner may retry a bundle while its first attempt is still running.
        self.lock = threading.Lock()


_live: dict[tuple[str, Shard], _LiveShard] = {}
_live_lock = threading.Lock()


def _live_shard(source: "_FleetSource") -> _LiveShard:
    key = source.launch, source.shard
    with _live_lock:
        if key not in _live:
            _live[key] = _LiveShard(source.open_reader, source.shard)
            threading.Thread(target=_close_when_abandoned, args=(key,), daemon=True).start()
        _live[key].used_at = time.monotonic()
        return _live[key]


def _close_when_abandoned(key: tuple[str, Shard]) -> None:
    while True:
        time.sleep(_ABANDONED_AFTER_SECONDS / 4)
        with _live_lock:
            live = _live[key]
            if time.monotonic() - live.used_at > _ABANDONED_AFTER_SECONDS:
                del _live[key]
                break
    live.poller.reader.close()


class _ShardReader(UnboundedReader):
    def __init__(self, source: "_FleetSource", checkpoint: _Checkpoint | None) -> None:
        self._source = source
        self._checkpoint = checkpoint or _Checkpoint("", 0, 0.0, 0.0)
        self._current: tuple[Any, Timestamp] | None = None

    def start(self) -> bool:
        return self.advance()

    def advance(self) -> bool:
        live, before = _live_shard(self._source), self._checkpoint
        reader = live.poller.reader
        with live.lock:
            if (live.id, live.elements) != (before.reader, before.elements):
                reader.rewind(before.unseen_since, before.watermark)
            self._current = live.poller.poll()
            live.elements += self._current is not None
            self._checkpoint = _Checkpoint(
                live.id, live.elements, reader.watermark(), reader.unseen_since
            )
        return self._current is not None

    def get_current(self) -> Any:
        assert self._current
        return self._current[0]

    def get_current_timestamp(self) -> Timestamp:
        assert self._current
        return self._current[1]

    def get_watermark(self) -> Timestamp:
        return to_timestamp(self._checkpoint.watermark)

    def get_checkpoint_mark(self) -> _Checkpoint:
        return self._checkpoint


@dataclass(frozen=True)
class _FleetSource(UnboundedSource):
    open_reader: OpenReader
    element_type: type
    shard: Shard
    launch: str
    is_split: bool = False

    def split(self, desired_num_splits: int, options: Any = None) -> list["_FleetSource"]:
        if self.is_split:
            return [self]
        count = self.shard.count
        return [replace(self, shard=Shard(index, count), is_split=True) for index in range(count)]

    def create_reader(self, options: Any, checkpoint_mark: Any) -> _ShardReader:
        return _ShardReader(self, checkpoint_mark)

    def get_checkpoint_mark_coder(self) -> beam.coders.Coder:
        return FieldsCoder(_Checkpoint)

    def default_output_coder(self) -> beam.coders.Coder:
        coder: beam.coders.Coder = beam.coders.registry.get_coder(self.element_type)
        return coder


class ReadFleetSource(beam.PTransform[Any, Any]):
    def __init__(self, open_reader: OpenReader, element_type: type, shards: int) -> None:
        super().__init__()
        self._source = _FleetSource(open_reader, element_type, Shard(0, shards), uuid.uuid4().hex)

    def expand(self, begin: Any) -> Any:
        return begin | "Read" >> ReadFromUnboundedSource(
            self._source, poll_interval=_POLL_SECONDS, max_read_time_seconds=_BUNDLE_SECONDS
        )
