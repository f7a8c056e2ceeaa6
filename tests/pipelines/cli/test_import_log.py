import csv
import json

import pytest

from pipelines.cli import main
from schemas.flight_log_pb2 import FlightLogEvent
from tests.support import pubsub
from tests.support.commands import uncrew
from tests.support.ulogs import short_flight
from uncrew.messages.files import read_files
from uncrew.messages.ids import NIL_FLIGHT

EVENT_TYPES = {
    "position": "position_6dof",
    "battery": "battery",
    "mode": "flight_mode",
    "text": "status_text",
    **{name: f"{name}_request" for name in ("arm", "disarm", "takeoff", "land")},
}
# Where each CSV column is in a JSON line, and the CSV's last decimal place.
NUMBERS = {
    "latitude": ("position_6dof.position.latitude", 1e-7),
    "longitude": ("position_6dof.position.longitude", 1e-7),
    "altitude_m": ("position_6dof.position.altitude", 1e-3),
    "roll_deg": ("position_6dof.pose.roll", 1e-3),
    "pitch_deg": ("position_6dof.pose.pitch", 1e-3),
    "yaw_deg": ("position_6dof.pose.yaw", 1e-3),
    "battery_percent": ("battery.percent", 1e-3),
    "battery_voltage": ("battery.voltage", 1e-3),
}
TEXTS = {"mode": "flight_mode.mode", "text": "status_text.text"}


@pytest.fixture
def log(tmp_path):
    (tmp_path / "flight.ulg").write_bytes(short_flight())
    return str(tmp_path / "flight.ulg")


def test_a_file_and_a_topic_get_the_same_numbered_events(project, log, tmp_path, capsys):
    output = str(tmp_path / "out.jsonl")
    assert main(["import", log, "--uav", "007", "--output", output, "--project", project]) == 0

    written = [message for batch in read_files([output]) for message in batch]
    published = pubsub.retained(project, "flightlog-007")
    assert [(m.topic, m.data) for m in written] == [(m.topic, m.data) for m in published]
    events = [FlightLogEvent.FromString(message.data) for message in written]
    assert [(e.flight_id, e.sequence) for e in events] == [(NIL_FLIGHT, n) for n in range(1, 12)]
    assert capsys.readouterr().err.startswith("imported 11: ")


@pytest.mark.parametrize(
    ("name", "said"), [("none.ulg", "does not exist"), (".", "Is a directory")]
)
def test_an_unreadable_log_is_one_line_and_writes_nothing(tmp_path, capsys, name, said):
    output = tmp_path / "out.jsonl"
    assert main(["import", str(tmp_path / name), "--uav", "7", "--output", str(output)]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert said in line and not output.exists()


def test_start_dates_the_first_event_whatever_the_logs_clock_says(log, tmp_path):
    output = str(tmp_path / "out.jsonl")
    command = ["import", log, "--uav", "7", "--output", output, "--start"]
    assert main([*command, "1969-12-31"]) == 2
    assert main([*command, "2026-01-12T11:00+01:00"]) == 0
    events = [
        FlightLogEvent.FromString(one.data) for batch in read_files([output]) for one in batch
    ]
    times = [event.time.ToJsonString() for event in events[:2]]
    assert times == ["2026-01-12T10:00:00Z", "2026-01-12T10:00:01Z"]


def test_option_problems_come_together(capsys):
    assert main(["import", "--flight", "\udcff"]) == 2
    assert capsys.readouterr().err == (
        "uncrew import: --uav is required; --flight: '\\udcff' is not UTF-8; "
        "name the log to import; give --output or --project\n"
    )


def test_real_logs_agree_with_their_csv_files_after_import_archive_and_read(real_data, tmp_path):
    logs = sorted((real_data / "ulog").glob("*.ulg"))
    assert len(logs) == 3
    inputs, archive = tmp_path / "messages", tmp_path / "archive"
    inputs.mkdir()
    for path in logs:
        ids = ["--uav", path.stem, "--flight", f"mission-{path.stem}"]
        assert main(["import", str(path), *ids, "--output", f"{inputs}/{path.stem}.jsonl"]) == 0
    uncrew("archive", "--input", inputs, "--output", archive)

    for path in logs:
        printed = uncrew("read", "--archive", archive, "--flight", f"mission-{path.stem}").stdout
        lines = [json.loads(line) for line in printed.splitlines()]
        assert [line["sequence"] for line in lines] == list(range(1, len(lines) + 1))
        with (real_data / "flights" / f"{path.stem}.csv").open() as file:
            rows = list(csv.DictReader(file))
        unmatched = {(line["time"], line["event_type"]): line for line in lines}
        for row in rows:
            assert_agrees(row, unmatched.pop((row["time_utc"], EVENT_TYPES[row["event"]])))
        # The CSV files leave out samples that come within 100 ms of the one before.
        assert {kind for _, kind in unmatched} <= {"position_6dof", "battery"}
        assert len(unmatched) <= 1


def assert_agrees(row, line):
    for column, (path, resolution) in NUMBERS.items():
        expected = pytest.approx(float(row[column]), abs=resolution) if row[column] else None
        assert lookup(line, path) == expected, (row, line)
    if row["event"] in TEXTS:
        assert lookup(line, TEXTS[row["event"]]) == row["text"].strip()


def lookup(line, path):
    for name in path.split("."):
        line = line and line.get(name)
    return line
