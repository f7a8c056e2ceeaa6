"""`--recent` beside a running archiver."""

import json
import time

import pytest

from pipelines.cli import main
from tests.support import pubsub
from tests.support.commands import eventually, running
from tests.support.events import NINE, event, message, parquet_rows
from tests.support.journalled import deliver, journal
from uncrew.archive.journal.segments import Journal
from uncrew.storage import open_store


@pytest.fixture
def run(tmp_path, capsys):
    def command(name, *options, status=0):
        capsys.readouterr()
        assert main([name, "--archive", str(tmp_path), *options]) == status
        return capsys.readouterr()

    return command


def flight(first=0, **envelope):
    places = ({"latitude": 47 + n / 10_000, "longitude": 8} for n in range(20))
    return [
        message(event(first + n, n + 1, position_6dof={"position": place}, **envelope))
        for n, place in enumerate(places)
    ]


def test_a_flight_can_be_read_listed_and_drawn_before_its_window_closes(project, tmp_path, run):
    def read(*options):
        return run("read", "--flight", "f1", *options).out.splitlines()

    def is_journalled():
        pending = [segments.read(segment) or () for segment in segments.pending()]
        return len({message.data for batch in pending for message in batch}) == 20

    segments = Journal(open_store(str(tmp_path)))
    pubsub.publish(project, flight() * 2)
    # Late events wait for the next window to close, which this grace puts half a day away.
    grace = f"{(int(time.time()) + 43_200) % 86_400}s"
    command = ["archive", "--project", project, "--output", tmp_path, "--window", "24h"]
    with running(*command, "--grace", grace) as job:
        eventually(is_journalled)
        assert "waiting in the journal" in run("read", "--flight", "f1", status=1).err
        assert "waiting in the journal" in run("flights", "--uav", "a", status=1).err
        recent, listed = read("--recent"), run("flights", "--recent", "--format", "jsonl").out
        page = run("report", "--flight", "f1", "--recent", "--output", "-").out
        assert not parquet_rows(tmp_path)

        job.process.terminate()
        while job.process.poll() is None:  # it now writes its files and settles the journal
            assert read("--recent") == recent

    assert [json.loads(line)["sequence"] for line in recent] == list(range(1, 21))
    assert recent == read()
    assert listed == run("flights", "--format", "jsonl").out
    assert page == run("report", "--flight", "f1", "--output", "-").out


def test_a_known_drones_flight_that_is_chosen_by_time_is_said_to_be_waiting(tmp_path, run):
    deliver(tmp_path, flight())
    journal(tmp_path, flight(7200, flight="f2"), at=NINE + 7200)
    report = ["report", "--uav", "a", "--output", "-", "--start"]

    assert "--recent" in run(*report, "2026-05-11T11:00:05", status=1).err
    assert "no such flight" in run(*report, "2026-05-11T10:00:05", status=1).err
    assert "f2" in run(*report, "2026-05-11T11:00:05", "--recent").out
