"""Writes messages to the archive. Each step is safe to retry, even twice at once."""

import logging
import os
import sys
from collections.abc import Container, Iterable, Iterator
from functools import partial
from typing import Any, Self

import apache_beam as beam
from apache_beam.pvalue import PCollection, TaggedOutput
from apache_beam.transforms.window import GlobalWindows

from transforms import metrics
from transforms.archive import arguments
from transforms.archive.arguments import DEFAULT_SHARDS, Duration, Location
from transforms.archive.schedule import EVENTS, REJECTS, ScheduleBundles
from transforms.archive.settle import Progress, SettleJournal, progress_of
from transforms.batching import Messages, in_batches
from transforms.grouping import GroupEvery
from transforms.pubsub import shared_topic
from uncrew.archive import meta
from uncrew.archive.archive import Archive
from uncrew.archive.journal.held import held_up
from uncrew.archive.journal.segments import Journal
from uncrew.archive.journal.sink import time_to_write
from uncrew.archive.layout import parse_trees
from uncrew.archive.windows import Schedule
from uncrew.archive.write.bundles import EventBundle, unpack_events, write_rejects
from uncrew.archive.write.held_up import set_drones_aside
from uncrew.archive.write.writer import write_events
from uncrew.errors import UnavailableError, UncrewError
from uncrew.events.mapping_file import read_mapping_file
from uncrew.messages.delivery import Delivery
from uncrew.retries import warn_throttled
from uncrew.steady_clock import clock

_log = logging.getLogger(__name__)

# Writing is most of the work, so each reader feeds several writers.
WRITERS_PER_SHARD = 8

_FILES, _FAILURES = "files", "failures"
_Group = tuple[int, Iterable[EventBundle]]


class WriteToArchive(beam.PTransform[Messages, PCollection[str]]):
    """Stores each event once and in order, however late it is, and what is no event in `rejected/`.

    It takes what `ReadFlightLogs` gives, or Beam's `PubsubMessage`s with attribute `uav_id`. It
    gives the full name of each window file that it wrote, in the global window.

    Args:
        output: A folder or `gs://bucket/prefix`. It is opened, or made, with the graph.
        window: How much event time one file covers.
        grace: How long a window waits for stragglers.
        formats: The trees to write.
        descriptor_set: A protobuf descriptor set with your own event: a file, or bytes.
        mapping: A TOML file that says which fields play which role.
        shards: Scales how many writers may work at once, as for `ReadFlightLogs`.
    """

    def __init__(
        self,
        output: Location,
        *,
        window: Duration = "30m",
        grace: Duration = "2m",
        formats: str | Iterable[str] = "json,parquet",
        descriptor_set: Location | bytes | None = None,
        mapping: Location | None = None,
        shards: int = DEFAULT_SHARDS,
    ) -> None:
        super().__init__()
        self._output = os.fspath(output)
        self._schedule = arguments.schedule_of(window, grace)
        with arguments.naming("formats"):
            self._trees = parse_trees(",".join(arguments.listed(formats)))
        self._schema = arguments.schema_of(descriptor_set)
        with arguments.naming("mapping"):
            self._mapping = None if mapping is None else read_mapping_file(os.fspath(mapping))
        self._writers = arguments.shard_count(shards) * WRITERS_PER_SHARD
        self._spill_folder: str | None = None

    def _tuned(self, writers: int, spill_folder: str | None = None) -> Self:
        """Is for `uncrew archive`, which knows its runner and the size of its input."""
        self._writers, self._spill_folder = writers, spill_folder
        return self

    def expand(self, messages: PCollection[Any]) -> PCollection[str]:
        archive = Archive.prepare(self._output, self._trees, self._schema, self._mapping)
        is_stream = not messages.is_bounded
        may_be_late = is_stream and messages.element_type is not Delivery
        if not messages.windowing.is_default():
            messages = messages | "Unwindow" >> beam.WindowInto(GlobalWindows())

        schedule = ScheduleBundles(
            archive.schema,
            self._schedule,
            self._writers,
            is_stream=is_stream,
            spill_folder=self._spill_folder,
            store=archive.store,
        )
        bundles = in_batches(messages) | "Schedule" >> beam.ParDo(schedule).with_outputs(
            REJECTS, main=EVENTS
        )
        keyed_bundle = beam.typehints.Tuple[int, EventBundle]
        bundles[EVENTS].element_type = bundles[REJECTS].element_type = keyed_bundle

        patience, slack = self._patience(messages)
        by_second = partial(GroupEvery[EventBundle], 1, may_be_late=may_be_late, patience=patience)
        when_due: Any = by_second if is_stream else beam.GroupByKey

        write = beam.ParDo(_WriteEvents(archive, self._schedule, is_stream=is_stream))
        write = write.with_output_types(Progress)
        written = (
            bundles[EVENTS]
            | "GroupEventsWhenDue" >> when_due()
            | "WriteEvents" >> write.with_outputs(_FILES, _FAILURES, main="progress")
        )
        rejected = (
            bundles[REJECTS]
            | "GroupRejectsWhenDue" >> when_due()
            | "WriteRejects" >> beam.ParDo(_WriteRejects(archive)).with_output_types(Progress)
        )
        settle = SettleJournal(Journal(archive.store), may_be_late=may_be_late, patience=slack)
        _ = (written.progress, rejected) | "SettleJournal" >> settle

        written[_FILES].element_type = written[_FAILURES].element_type = str
        if not is_stream:  # so a batch fails only once it has written all that it can
            _ = written[_FAILURES] | "Failures" >> beam.CombineGlobally(_any) | beam.Map(_fail)
        names: PCollection[str] = written[_FILES] | "FileNames" >> beam.WindowInto(GlobalWindows())
        return names

    def _patience(self, messages: PCollection[Any]) -> tuple[int, int]:
        """Returns how long events, and then notes of progress, wait for a watermark that lags.

        A backlog in Dataflow's own source makes it lag. The clock then closes windows and settles
        their segments, before a reader would feed those again as overdue. 0 is for ever.
        """
        if messages.is_bounded or not shared_topic.has_native_source(messages.pipeline):
            return 0, 0
        slack = time_to_write(self._schedule) // 3
        return self._schedule.longest_wait + slack, slack


class _WriteEvents(beam.DoFn):
    def __init__(self, archive: Archive, schedule: Schedule, *, is_stream: bool) -> None:
        self._archive = archive
        self._is_stream = is_stream
        self._schedule = schedule
        self._was_empty = meta.is_empty(archive.store)

    def process(self, group: _Group, timestamp: Any = beam.DoFn.TimestampParam) -> Iterator[Any]:
        bundles = list(group[1])
        fresh = self._fresh_windows(bundles)
        written = write_events(unpack_events(bundles), self._archive, self._schedule, fresh)
        metrics.count("written", written.events)
        metrics.count("duplicate", written.duplicates)
        metrics.count("files", written.files)
        if bundles and bundles[0].progress.segment:
            metrics.observe("due_to_written_ms", max(0, clock.now() - bundles[0].due) * 1000)
            _log.info("window closed: %s", written)
        for name in written.names:
            yield TaggedOutput(_FILES, f"{self._archive.store.url}/{name}")
        if written.held and not self._is_stream:
            yield TaggedOutput(_FAILURES, held_up(written.held))
        elif written.held:
            metrics.count("held_up", len(written.held))
            bundles = set_drones_aside(bundles, written.held, Journal(self._archive.store))
        yield from progress_of(bundles, timestamp)

    def _fresh_windows(self, bundles: list[EventBundle]) -> Container[int]:
        """In a stream that is the one that closes now, and in a new archive's batch it is all."""
        if self._is_stream:
            return {bundle.due - self._schedule.grace - self._schedule.window for bundle in bundles}
        return range(sys.maxsize if self._was_empty else 0)


def _any(failures: Iterable[str]) -> str:
    return max(failures, default="")


def _fail(failure: str) -> None:
    if failure:
        raise UncrewError(f"{failure}; all others are written, so mend that and run it again")


class _WriteRejects(beam.DoFn):
    def __init__(self, archive: Archive) -> None:
        self._store = archive.store

    def process(self, group: _Group, timestamp: Any = beam.DoFn.TimestampParam) -> Iterator[Any]:
        bundles = group[1]  # a runner can iterate it again, and it may not fit in memory
        try:
            write_rejects(bundles, self._store)
        except UncrewError as error:
            if isinstance(error, UnavailableError) or not all(b.progress.segment for b in bundles):
                raise
            warn_throttled("rejects held", f"{error}; the rejects wait in raw/, and events go on")
        else:
            yield from progress_of(bundles, timestamp)
