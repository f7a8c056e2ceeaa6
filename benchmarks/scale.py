"""How the batch command's time and memory grow with events and with drones."""

import argparse
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks import inputs
from benchmarks.measure import Usage, measure, print_table
from uncrew.messages.message import Message


@dataclass(frozen=True)
class Run:
    name: str
    events: int
    files: int
    usage: Usage


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("scale", description=__doc__)
    parser.parse_args(argv)
    # All in one window, which is the worst case for memory.
    at_10_hz = list(inputs.messages(drones=10, rate_hz=10, minutes=30))
    at_1_hz = list(inputs.messages(drones=100, rate_hz=1, minutes=3))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        start_up = _run("start-up", at_1_hz[:10], 1, folder)
        by_events = [
            _run(f"{10 * n:,} drones, 10 Hz, 30 min", at_10_hz, n, folder) for n in (1, 10, 100)
        ]
        by_drones = [
            _run(f"{100 * n:,} drones, 1 Hz, 3 min", at_1_hz, n, folder) for n in (1, 10, 100)
        ]

    rows = []
    for series in (by_events, by_drones):
        for before, run in zip([None, *series], series, strict=False):
            cpu, wall = run.usage.cpu_seconds, run.usage.wall_seconds
            growth = f"{wall / before.usage.wall_seconds:.1f}" if before else ""
            work = f"{cpu - start_up.usage.cpu_seconds:.1f}"
            sizes = f"{run.events:,}", f"{run.files:,}"
            rows.append(
                [
                    run.name,
                    *sizes,
                    f"{wall:.1f}",
                    growth,
                    work,
                    f"{cpu / wall:.2f}",
                    f"{run.usage.peak_mb:,.0f}",
                ]
            )
    header = [
        "fleet",
        "events",
        "files",
        "seconds",
        "times the row above",
        "CPU-seconds of work",
        "cores busy",
        "peak MB",
    ]
    print_table(f"The whole command, from Avro, on {os.cpu_count()} cores", header, rows)

    # These two hold about as many events, in very different numbers of files.
    few, many = by_events[1], by_drones[2]
    cost = many.usage.cpu_seconds - few.usage.cpu_seconds * many.events / few.events
    print(f"\nA file costs {cost / (many.files - few.files) * 1000:.2f} ms of CPU.")
    return 0


def _run(name: str, originals: list[Message], copies: int, folder: Path) -> Run:
    source, output = folder / "in", folder / "out"
    inputs.write_segments(inputs.cloned(originals, copies), source)
    usage = measure(
        [sys.executable, "-m", "pipelines.archive", "--input", source, "--output", output]
    )
    events = len({message.data for message in originals}) * copies
    if (stored := inputs.fingerprint(output)[0]) != events:
        raise AssertionError(f"{name}: {stored} events were stored, not {events}")
    files = sum(1 for tree in ("json", "parquet") for _ in output.glob(f"{tree}/*/*/*"))
    shutil.rmtree(source)
    shutil.rmtree(output)
    print(f"{name}: {usage.wall_seconds:.1f} s", file=sys.stderr)
    return Run(name, events, files, usage)
