"""The archive pipeline: flight logs, from topics or files, to ordered JSON and Parquet."""

import logging
import tempfile
import threading
import time
from collections import Counter
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

import apache_beam as beam

from pipelines.archive.options import ArchiveConfig
from pipelines.runners import launch
from pipelines.runners.local import usable_cores
from transforms.archive import ReadFlightLogs, WriteToArchive
from transforms.archive.write import WRITERS_PER_SHARD
from uncrew.archive.journal.heartbeats import rival_warning
from uncrew.archive.journal.segments import Journal
from uncrew.errors import UncrewError
from uncrew.storage import open_store

_log = logging.getLogger(__name__)

# Below this, starting worker processes takes longer than the work.
_LARGE_INPUT_BYTES = 24 * 2**20
# A writer holds its share of a window in memory, and all of the input may be one window.
_INPUT_BYTES_PER_WRITER = 48 * 2**20
_RECENT_PULL_SECONDS = 120


def build(pipeline: beam.Pipeline, read: beam.PTransform[Any, Any], write: WriteToArchive) -> None:
    _ = pipeline | "ReadFlightLogs" >> read | "WriteToArchive" >> write


def run(config: ArchiveConfig, stop: threading.Event | None = None) -> Counter[str] | None:
    if not (sources := config.sources):
        files = ReadFlightLogs(input=config.inputs)
        return run_batch(config, files, files.input_bytes)
    read = ReadFlightLogs(
        config.output,
        fleet_project=sources.fleet_projects,
        subscription=sources.subscriptions,
        window=config.schedule.window,
        grace=config.schedule.grace,
        discovery_interval=sources.discovery_interval,
        subscription_prefix=sources.prefix,
        shards=config.shards,
        stop=stop,
    )
    write = _write(config)._tuned(writers=1) if config.launch.is_local else _write(config)
    graph = partial(build, read=read, write=write)
    return launch.run(graph, config.launch, streaming=True, stop=stop)


def run_batch(
    config: ArchiveConfig, read: beam.PTransform[Any, Any], input_bytes: int
) -> Counter[str] | None:
    _warn_of_rival(config)
    is_local, processes, writers = config.launch.is_local, 1, 1
    if input_bytes >= _LARGE_INPUT_BYTES:
        processes = usable_cores()
        workers = processes if is_local else config.shards
        writers = max(workers * WRITERS_PER_SHARD, input_bytes // _INPUT_BYTES_PER_WRITER)
        if is_local:
            _log.info(f"archiving {input_bytes // 10**6:,} MB of input in {processes} processes")
    # The local runner groups in memory, so bundles wait on disk and it is given only references.
    with tempfile.TemporaryDirectory(prefix="uncrew-") if is_local else nullcontext() as folder:
        graph = partial(build, read=read, write=_write(config)._tuned(writers, folder))
        return launch.run(graph, config.launch, streaming=False, processes=processes)


def _warn_of_rival(config: ArchiveConfig) -> None:
    window = config.schedule.window
    with suppress(UncrewError):
        beat = Journal(open_store(config.output)).heartbeat(0)
        if beat.window != window and time.time() - beat.pulled_at < _RECENT_PULL_SECONDS:
            _log.warning(
                "unless its stream has just stopped, %s", rival_warning(window, beat.window)
            )


def _write(config: ArchiveConfig) -> WriteToArchive:
    return WriteToArchive(
        config.output,
        window=config.schedule.window,
        grace=config.schedule.grace,
        formats=config.trees,
        descriptor_set=config.schema.descriptor_set if config.schema else None,
        mapping=config.mapping,
        shards=config.shards,
    )
