"""The main job, a topic for each drone at 1 Hz with default options, against the release.

Both archivers run at once and get the same messages.
"""

import argparse
import itertools
import statistics
import tempfile
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow.compute as pc
from google.pubsub_v1.types import PublishRequest

from benchmarks import inputs
from benchmarks.archivers import archiving, local_broker, programs
from benchmarks.measure import print_table, resident_bytes
from tests.support import pubsub
from uncrew.dev.simulate import uplink
from uncrew.dev.simulate.fleet import Fleet
from uncrew.messages.avro import decode_avro
from uncrew.messages.ids import topic_of
from uncrew.pubsub.clients import open_channel

_PROJECT = "benchmark"
# In this time every topic is pulled. The first sample is left out, as pulls are still settling.
_SAMPLE_SECONDS = 36
_TICK_SECONDS, _LONGEST_LAG_SECONDS, _CALLS_AT_ONCE = 0.1, 15, 80


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("live", description=__doc__)
    parser.add_argument("--drones", type=int, default=1000)
    parser.add_argument("--minutes", type=float, default=5, help="30 makes whole files")
    parser.add_argument("--alone", action="store_true", help="without the release, when tuning")
    options = parser.parse_args(argv)

    with local_broker(), tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        for index in range(options.drones):
            pubsub.create_topic(_PROJECT, topic_of(Fleet.uav_id(index)))
        archivers = {
            name: stack.enter_context(archiving(program, _PROJECT, Path(folder, name)))
            for name, program in programs(alone=options.alone).items()
        }
        for archiver in archivers.values():
            archiver.command.wait_for(f"following {options.drones:,} topics")
        fleet = Fleet(options.drones, options.minutes * 60, start_nanos=time.time_ns(), garbage=0)
        sent, cpu = _fly(fleet, lambda: [one.cpu_seconds() for one in archivers.values()])
        time.sleep(_SAMPLE_SECONDS + 10)
        memory = [resident_bytes(one.command.process.pid) / 2**20 for one in archivers.values()]
        totals = [archiver.stop() for archiver in archivers.values()]
        delays = [_longest_delay(archiver.output) for archiver in archivers.values()]
        stored = {inputs.fingerprint(archiver.output) for archiver in archivers.values()}

    events = min(stored)[0]
    rows = []
    for name, used, total, delay, megabytes in zip(
        archivers, zip(*cpu, strict=True), totals, delays, memory, strict=True
    ):
        samples = itertools.pairwise(zip(sent[1:], used[1:], strict=True))
        steady = statistics.median((b[0] - a[0]) / (b[1] - a[1]) for a, b in samples)
        rates = (f"{round(rate, -2):,.0f}" for rate in (steady, events / (total - used[0])))
        rows.append([name, *rates, f"{delay:.1f} s", f"{megabytes:,.0f}"])
    header = ["archiver", "steady", "with its files", "longest to the journal", "MB at the end"]
    print_table(f"{events:,} events of {options.drones:,} drones, per CPU-second", header, rows)
    return len(stored) != 1


def _fly(fleet: Fleet, cpu: Callable[[], list[float]]) -> tuple[list[int], list[list[float]]]:
    """Publishes in real time. Returns samples of the messages sent, and of `cpu`."""
    sent, counts, samples, calls = 0, [0], [cpu()], deque[Any]()
    uploads = itertools.groupby(uplink.messages(fleet), lambda m: (m.topic, m.publish_micros))
    with open_channel() as channel:
        publish = channel.unary_unary("/google.pubsub.v1.Publisher/Publish")
        for (topic, micros), messages in uploads:
            if (ahead := micros / 1e6 - time.time()) < -_LONGEST_LAG_SECONDS:
                raise RuntimeError("this machine cannot publish in real time; try fewer --drones")
            if ahead > _TICK_SECONDS:
                time.sleep(ahead)
            bodies = [{"data": message.data} for message in messages]
            request = PublishRequest.pb()(topic=pubsub.topic_path(_PROJECT, topic), messages=bodies)
            calls.append(publish.future(request.SerializeToString()))
            while len(calls) > _CALLS_AT_ONCE:
                calls.popleft().result()
            sent += len(bodies)
            if time.time() > fleet.start_nanos / 1e9 + len(samples) * _SAMPLE_SECONDS:
                counts.append(sent)
                samples.append(cpu())
        for call in calls:
            call.result()
    return counts, samples


def _longest_delay(output: Path) -> float:
    def delay(segment: Path) -> float:
        published = decode_avro(segment.read_bytes()).columns["publish_micros"]
        return segment.stat().st_mtime - pc.min(published).as_py() / 1e6

    return max(map(delay, output.glob("raw/*/*")))
