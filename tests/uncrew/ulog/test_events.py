import sys
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.ulogs import short_flight, ulog
from uncrew.errors import UncrewError
from uncrew.ulog.events import read_ulog


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "log.ulg").write_bytes(content)
        return read_ulog(str(tmp_path / "log.ulg"), "f")

    return read


def test_a_flight_becomes_events_in_utc(read, caplog):
    events = read(short_flight())
    assert [(e.time.ToJsonString()[17:], e.WhichOneof("event")) for e in events] == [
        ("01Z", "flight_mode"),
        ("02Z", "arm_request"),
        ("03Z", "flight_mode"),
        ("04Z", "takeoff_request"),
        ("04.000001Z", "position_6dof"),
        ("06Z", "position_6dof"),
        ("07Z", "battery"),
        ("07.000001Z", "battery"),
        ("08Z", "land_request"),
        ("09Z", "disarm_request"),
        ("09.000001Z", "status_text"),
    ]
    assert events[0].time.ToJsonString() == "2026-05-11T09:00:01Z"
    assert {(e.flight_id, e.origin_service) for e in events} == {("f", "px4")}
    assert [events[n].flight_mode.mode for n in (0, 2)] == ["POSCTL", "99"]
    assert not events[4].position_6dof.HasField("pose")
    position, pose = events[5].position_6dof.position, events[5].position_6dof.pose
    assert (position.latitude, position.longitude, position.altitude) == (47.6, 8.6, 410)
    assert (pose.roll, pose.pitch, pose.yaw) == pytest.approx((0, 0, 90))
    assert (events[6].battery.percent, events[6].battery.voltage) == (50, 22.5)
    assert not events[7].battery.HasField("percent")
    assert events[10].status_text.text == "Disarmed by landing"
    assert not caplog.text


@pytest.mark.parametrize(
    ("fields", "values"),
    [
        ("int32_t lat;int32_t lon;int32_t alt", (475_000_000, -85_000_000, 400_500)),
        ("double latitude_deg;double longitude_deg;double altitude_msl_m", (47.5, -8.5, 400.5)),
    ],
)
def test_raw_gps_stands_in_for_an_estimate_and_no_clock_is_a_warning(read, caplog, fields, values):
    [event] = read(ulog({"vehicle_gps_position": (fields, [(5_000_000, *values)])}))
    position = event.position_6dof.position
    assert (position.latitude, position.longitude, position.altitude) == (47.5, -8.5, 400.5)
    assert event.time.ToJsonString() == "1970-01-01T00:00:05Z"
    assert "no GPS time" in caplog.text


@pytest.mark.parametrize("missing", [1, 30])
def test_a_cut_off_log_gives_what_it_holds_and_a_warning(read, caplog, missing):
    assert read(short_flight()[:-missing]) == read(short_flight())[:-1]
    assert "cut off" in caplog.text


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "is not a ULog file"),
        (b"time,latitude\n", "is not a ULog file"),
        (short_flight()[:10], "cannot be read as a ULog"),
        (short_flight()[:100], "holds no position"),
    ],
    ids=["empty", "text", "cut in its header", "cut before its data"],
)
def test_what_is_no_usable_log_is_named(read, content, said):
    with pytest.raises(UncrewError, match=said):
        read(content)


def test_a_missing_extra_is_named(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyulog", None)
    with pytest.raises(UncrewError, match=r"uncrew-pipelines\[ulog\]"):
        read(short_flight())


@settings(max_examples=300)
@example(353, b"\0")  # pyulog alone never returns from this one
@given(st.integers(0, len(short_flight()) - 1), st.binary(min_size=1, max_size=4))
def test_damage_anywhere_gives_ordered_events_or_a_clear_error(read, capsys, offset, damage):
    content = bytearray(short_flight())
    content[offset : offset + len(damage)] = damage
    with suppress(UncrewError):
        times = [(event.time.seconds, event.time.nanos) for event in read(content)]
        assert times == sorted(times)
    assert capsys.readouterr().out == ""
