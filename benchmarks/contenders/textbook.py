"""Beam as its programming guide has it: an element per event, windows and a GroupByKey."""

import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms.window import FixedWindows, TimestampedValue

from benchmarks.contenders.by_event import WINDOW_SECONDS, Row, parse, write_window
from benchmarks.contenders.job import Job, held_messages
from tests.support import pubsub

_progress = threading.Semaphore(0)


def from_memory(job: Job) -> None:
    # Create would encode every message into the graph, which is no part of the work.
    source = beam.Impulse() | beam.FlatMap(lambda _: held_messages(job.source))
    _batch(source, job.output)


def from_avro(job: Job) -> None:
    source = beam.io.ReadFromAvro(f"{job.source}/*.avro") | beam.Map(
        lambda r: (r["topic"], r["data"])
    )
    _batch(source, job.output)


def live(job: Job) -> None:
    """Windows by arrival, since this runner's watermark is its clock and would drop a backlog."""
    pipeline = beam.Pipeline("BundleBasedDirectRunner", PipelineOptions([], streaming=True))
    _ = (
        pipeline
        | beam.io.ReadFromPubSub(subscription=job.source, with_attributes=True)
        | beam.FlatMap(_stamped_now)
        | beam.WindowInto(FixedWindows(5))
        | beam.GroupByKey()
        | beam.MapTuple(lambda uav_id, events: _write_and_count(uav_id, events, job.output))
    )
    result = pipeline.run()
    topic = job.source.replace("/subscriptions/", "/topics/")
    for _ in range(job.messages):
        # An empty pull would hold the runner's only thread for 30 s, with the last window open.
        while not _progress.acquire(timeout=1):
            pubsub.publisher().publish(topic=topic, messages=[{"data": b"tick"}])
    threading.Thread(target=result.cancel, daemon=True).start()  # it waits for such a pull


def _batch(source: beam.PTransform[Any, Any], output: str) -> None:
    with beam.Pipeline("FnApiRunner", PipelineOptions([])) as pipeline:
        _ = (
            pipeline
            | "Read" >> source
            | beam.MapTuple(_stamped)
            | beam.WindowInto(FixedWindows(WINDOW_SECONDS))
            | beam.GroupByKey()
            | beam.MapTuple(lambda uav_id, events: write_window(output, uav_id, events))
        )


def _stamped(topic: str, data: bytes) -> TimestampedValue[tuple[str, tuple[int, Row]]]:
    uav_id = topic.removeprefix("flightlog-")
    nanos, row = parse(uav_id, data)
    return TimestampedValue((uav_id, (nanos, row)), nanos / 1e9)


def _stamped_now(message: Any) -> Iterator[Any]:
    if uav_id := message.attributes.get("uav_id"):
        yield TimestampedValue((uav_id, parse(uav_id, message.data)), time.time())


def _write_and_count(uav_id: str, events: Iterable[tuple[int, Row]], output: str) -> None:
    arrived = list(events)
    write_window(output, uav_id, arrived)
    _progress.release(len(arrived))
