"""The same job on Bytewax, a Python stream engine with a Rust core."""

from datetime import UTC, datetime, timedelta

from bytewax import operators as op
from bytewax.dataflow import Dataflow
from bytewax.operators.windowing import EventClock, TumblingWindower, collect_window
from bytewax.testing import TestingSink, TestingSource, run_main

from benchmarks.contenders.by_event import WINDOW_SECONDS, Row, parse, write_window
from benchmarks.contenders.job import Job, held_messages

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def from_memory(job: Job) -> None:
    flow = Dataflow("archive")
    source = op.input("read", flow, TestingSource(held_messages(job.source), batch_size=5000))
    clock = EventClock(_time_of, wait_for_system_duration=timedelta(hours=1))
    windower = TumblingWindower(timedelta(seconds=WINDOW_SECONDS), _EPOCH)
    windows = collect_window(
        "window", op.map("parse", source, _keyed), clock, windower, ordered=False
    )
    written = op.map("write", windows.down, lambda w: write_window(job.output, w[0], w[1][1]))
    op.output("done", written, TestingSink([]))
    # Each epoch ends with a copy of every open window, which a batch has no use for.
    run_main(flow, epoch_interval=timedelta(hours=1))


def _keyed(message: tuple[str, bytes]) -> tuple[str, tuple[int, Row]]:
    uav_id = message[0].removeprefix("flightlog-")
    return uav_id, parse(uav_id, message[1])


def _time_of(event: tuple[int, Row]) -> datetime:
    return datetime.fromtimestamp(event[0] / 1e9, UTC)
