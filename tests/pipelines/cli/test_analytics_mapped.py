"""`flights`, `daily`, `report` and `read --format` on events that are not the built-in one."""

import json
import re
from collections import Counter
from xml.etree import ElementTree

import pytest

from pipelines.cli import main
from tests.support import apollo, second_schema
from tests.support.airspace import apply, change
from tests.support.analytics import box, daily_rows, since_nine
from tests.support.events import store
from uncrew.messages.files import write_messages


@pytest.fixture
def run(tmp_path, capsys):
    def run(command, *arguments, status=0):
        assert main([command, "--archive", str(tmp_path), *map(str, arguments)]) == status
        return capsys.readouterr()

    return run


def placemarks(kml):
    """Returns the name and the points of each."""
    return [
        (mark.findtext("{*}name"), mark.findtext(".//{*}coordinates", "").split())
        for mark in ElementTree.fromstring(kml).iterfind(".//{*}Placemark")
    ]


def test_flights_lists_the_owners_missions(tmp_path, run):
    apollo.archive(tmp_path)
    out, err = run("flights")
    assert [line.split()[2:8] for line in out.splitlines()[1:]] == [
        [name, "2:00", "1.3", "km", "30", "m"] for name in ("m-1", "m-2", "-")
    ]
    assert err == "flights 3\n"


def test_daily_joins_the_owners_events_to_their_flights(tmp_path, run):
    apollo.archive(tmp_path)
    run("daily", "--date", "2026-05-11")
    flights = {(f["flight_id"], f["flight_key"]): 150 for f in daily_rows(tmp_path, "flights")}
    events = Counter((e["flight_id"], e["flight_key"]) for e in daily_rows(tmp_path, "events"))
    assert events == flights | {(None, None): 10}


def test_report_finds_a_mission_by_its_id_or_by_its_time(tmp_path, run):
    apollo.archive(tmp_path)
    page = run("report", "--flight", "m-1", "--output", "-").out
    assert (
        run("report", "--uav", "d1", "--start", "2026-05-11T09:30:30", "--output", "-").out == page
    )
    assert "1.3<small> km" in page
    assert "<bdi>1.5 s</bdi>" in page
    assert sorted(re.findall(r"<td><b>(.*)</b>", page)) == [
        "arm",
        "disarm",
        "hold",
        "land",
        "takeoff",
    ]


def test_read_draws_the_owners_missions(tmp_path, run):
    apollo.archive(tmp_path)
    features = json.loads(run("read", "--flight", "m-1", "--format", "geojson").out)["features"]
    assert (len(features), sum(bool(one["geometry"]) for one in features)) == (150, 120)
    names = Counter(
        name for name, _ in placemarks(run("read", "--uav", "d1", "--format", "kml").out)
    )
    assert [names[name] for name in ("m-1", "m-2", "d1", "armRequest")] == [2, 1, 1, 3]
    assert not names.keys() & {"heartbeat", "batteryState", "position_6dof"}


@pytest.mark.parametrize("window", [60, 1800])
def test_kml_draws_no_line_between_two_flights_of_one_mission(tmp_path, run, window):
    events = []
    for start, mission in ((0, "m"), (60, "other"), (120, "m")):
        events += [apollo.sent(start, armRequest={"missionId": mission})]
        for second in range(start + 1, start + 4):
            where = {"latitude_deg": 47, "longitude_deg": 8 + second / 1e5}
            events += [apollo.sent(second, position_6dof={"position": where})]
        events += [apollo.sent(start + 4, disarmRequest={})]
    apollo.archive(tmp_path, events, window=window)
    marks = placemarks(run("read", "--flight", "m", "--format", "kml").out)
    assert [len(points) for name, points in marks if name == "m"] == [3, 3]


@pytest.mark.parametrize(
    ("arguments", "status", "role"),
    [
        ("flights", 0, "latitude"),
        ("report --flight m-1", 1, "mission"),
        ("read --flight m-1", 1, "mission"),
        ("read --uav d1 --format kml", 0, "altitude"),
    ],
)
def test_a_command_names_the_role_that_it_lacks(tmp_path, run, arguments, status, role):
    store(tmp_path, apollo.messages(), schema=apollo.schema().with_mapping(""))
    said = run(*arguments.split(), status=status).err
    assert re.search(rf"warning: no field has the role {role}, .* --mapping", said)


def test_a_second_schema_needs_only_a_mapping(tmp_path, tmp_path_factory, run):
    inputs = tmp_path_factory.mktemp("inputs")
    sent, table = str(inputs / "sent.jsonl"), str(inputs / "air.duckdb")
    write_messages(sent, second_schema.messages())
    assert (
        main(["archive", "--input", sent, "--output", str(tmp_path), *second_schema.options()]) == 0
    )
    assert len(run("read", "--flight", "j-7").out.splitlines()) == 248

    out, err = run("flights", "--format", "jsonl")
    flight = json.loads(out)
    figures = ("distance_m", "max_height_m", "max_altitude_m", "battery_used_percent", "events")
    assert [round(flight[name]) for name in figures] == [600, 60, 460, 12, 248]
    assert re.findall(r"warning: no field has the role (\w+)", err) == ["roll", "pitch"]

    apply(
        table, change("insert", "x", 1, geometry=box(-100, 305), floor="430 m MSL", ceiling="UNL")
    )
    run("daily", "--date", "2026-05-11", "--airspace", table)
    (crossing,) = daily_rows(tmp_path, "crossings")
    assert (crossing["flight_key"], crossing["certainty"]) == (flight["flight_key"], "certain")
    times = [since_nine(crossing[name]) for name in ("entry_time", "exit_time")]
    assert times == pytest.approx([10.25, 30.5], abs=0.05)

    page = run("report", "--flight", "j-7", "--output", "-").out
    assert re.findall(r"<td><bdi>(.+)</bdi>", page) == ["j-7", "climb", "cruise", "down safely"]
    track = dict(placemarks(run("read", "--flight", "j-7", "--format", "kml").out))["j-7"]
    assert (len(track), track[0]) == (61, "8.0000000,47.0000000,400.0000000")
