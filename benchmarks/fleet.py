"""One fleet reader on a large, mostly parked fleet: start-up, quota, connections, CPU and delay.

Subscriptions are made no faster than Pub/Sub's quota allows, so the default run takes 12 minutes.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection

import psutil
import pytest

from benchmarks.measure import print_table
from tests.support import pubsub
from tests.support.commands import eventually
from tests.support.offline import go_offline
from tests.support.pubsub_faults import Faults, faulty_broker
from uncrew.archive.journal.sink import JournalSink
from uncrew.archive.windows import Schedule
from uncrew.pubsub.read.reader import FleetReader
from uncrew.pubsub.read.sink import Shard
from uncrew.pubsub.sources import Sources
from uncrew.storage import open_store

_PROJECT = "bench"
_QUOTA_A_MINUTE = 6000
_NOT_ADMIN = ("Pull", "Acknowledge", "Publish", "CreateTopic")
# What `uncrew archive` has by default, and how often its source polls on Dataflow.
_SOURCES = Sources(
    (_PROJECT,), prefix="bench", discovery_interval=60, longest_rest=20, fill_time=32
)
_SCHEDULE, _BATCH_SECONDS, _POLL_SECONDS = Schedule(1800, 120), 4.0, 0.5


def main(argv: list[str]) -> int:
    go_offline()
    parser = argparse.ArgumentParser("fleet", description=__doc__)
    parser.add_argument("--topics", type=int, default=10_000)
    parser.add_argument("--flying", type=int, default=100, help="each sends one message a second")
    # Long enough that each phase has a round of discovery.
    parser.add_argument("--seconds", type=int, default=75, help="of rest, and then of flight")
    options = parser.parse_args(argv)
    if not 0 < options.flying < options.topics or options.seconds < 1:
        parser.error("some of the topics must fly and some be parked, for a second or more")

    with (
        pytest.MonkeyPatch.context() as patch,
        faulty_broker(patch) as broker,
        tempfile.TemporaryDirectory() as folder,
        _watching(broker) as admin_calls,
    ):
        topics = [pubsub.create_topic(_PROJECT, f"flightlog-{n}") for n in range(options.topics)]
        with _reading(folder, broker, len(topics)) as first:
            pass
        with _reading(folder, broker, len(topics)) as reader:
            parked = reader.spend(lambda: time.sleep(options.seconds))
            sent, wakers = dict[bytes, float](), list[bytes]()
            flying = reader.spend(
                lambda: _fly(topics, options.flying, options.seconds, sent, wakers)
            )
            eventually(lambda: len(reader.stored) >= len(sent))
            connections = len(reader.process.net_connections("tcp"))
            megabytes = reader.process.memory_info().rss / 2**20

    busiest = max(
        total - next(earlier for then, earlier in admin_calls if then >= now - 60)
        for now, total in admin_calls
    )
    delays = [reader.stored[data] - sent[data] for data in wakers]
    rows = [
        ("first start, making every subscription", f"{first.start_seconds:,.1f} s"),
        ("restart", f"{reader.start_seconds:,.1f} s"),
        (f"admin calls in the busiest minute (quota {_QUOTA_A_MINUTE:,})", f"{busiest:,}"),
        ("connections", connections),
        ("memory", f"{megabytes:,.0f} MB"),
        ("all parked", parked),
        (f"{options.flying} flying", flying),
        (
            f"a waking drone, from publish to journal (of which {_BATCH_SECONDS:.0f} s batching)",
            f"median {statistics.median(delays):.1f} s, worst {max(delays):.1f} s",
        ),
    ]
    print_table(f"One reader, {len(topics):,} topics", ("what", "measured"), rows)
    return int(reader.stored.keys() != sent.keys() or busiest > _QUOTA_A_MINUTE)


class _Reader:
    """The reader's process, and when it stored each payload."""

    def __init__(self, pid: int, news: Connection, broker: Faults) -> None:
        self.process = psutil.Process(pid)
        self.stored: dict[bytes, float] = {}
        self.start_seconds: float = news.recv()
        self._broker = broker
        threading.Thread(target=self._listen, args=[news], daemon=True).start()

    def spend(self, activity: Callable[[], None]) -> str:
        began, cpu, calls = time.monotonic(), self._cpu(), self._broker.calls.copy()
        activity()
        seconds, calls = time.monotonic() - began, self._broker.calls - calls
        return (
            f"{(self._cpu() - cpu) / seconds:.1%} of a core; a minute, "
            f"{calls['Pull'] * 60 / seconds:,.0f} pulls and "
            f"{_admin(calls) * 60 / seconds:,.0f} admin calls"
        )

    def _cpu(self) -> float:
        return sum(self.process.cpu_times()[:2])

    def _listen(self, news: Connection) -> None:
        try:
            while True:
                self.stored = news.recv() | self.stored
        except EOFError:
            return


@contextmanager
def _reading(folder: str, broker: Faults, topics: int) -> Iterator[_Reader]:
    """Yields a reader once it follows every topic."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_read, args=(folder, topics, theirs))
    process.start()
    theirs.close()
    try:
        yield _Reader(process.pid, ours, broker)
    finally:
        process.kill()
        process.join()


def _read(folder: str, topics: int, news: Connection) -> None:
    began = time.monotonic()
    sink = JournalSink(open_store(folder), _SCHEDULE, Shard())
    reader = FleetReader(_SOURCES, sink, Shard(), _BATCH_SECONDS)
    while reader.followed < topics:
        reader.poll()
        time.sleep(0.05)
    news.send(time.monotonic() - began)
    while True:
        if delivery := reader.poll():
            news.send(dict.fromkeys(delivery.messages.columns["data"].to_pylist(), time.time()))
        else:
            time.sleep(_POLL_SECONDS)


def _fly(
    topics: list[str], flying: int, seconds: int, sent: dict[bytes, float], wakers: list[bytes]
) -> None:
    """Each second, every flying drone sends a message, and so does one that was parked."""
    parked, began = topics[flying:], time.monotonic()
    for second in range(seconds):
        for topic in (*topics[:flying], parked[second * len(parked) // seconds]):
            data = f"{topic}/{second}".encode()
            sent[data] = time.time()
            pubsub.publisher().publish(topic=topic, messages=[{"data": data}])
        wakers.append(data)
        time.sleep(max(0, began + second + 1 - time.monotonic()))


@contextmanager
def _watching(broker: Faults) -> Iterator[list[tuple[float, int]]]:
    """Yields a growing list of times, and of the admin calls made by then."""
    samples, done = list[tuple[float, int]](), threading.Event()

    def watch() -> None:
        while not done.wait(0.5):
            samples.append((time.monotonic(), _admin(broker.calls.copy())))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield samples
    finally:
        done.set()


def _admin(calls: Counter[str]) -> int:
    return sum(count for method, count in calls.items() if method not in _NOT_ADMIN)
