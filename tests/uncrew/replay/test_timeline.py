import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uncrew.errors import UnavailableError
from uncrew.events.identity import Identity
from uncrew.replay.entries import Entry, Place
from uncrew.replay.pace import Coverage, Moment, Pace, is_over, may_begin
from uncrew.replay.timeline import Timeline

WALL = 1_000_000


def entry(number, kind="position_6dof", *, at=None, published=WALL):
    nanos = (WALL - 100 + number if at is None else at) * 10**9
    return Entry(Place(nanos, number, Identity(b"", "", "")), b"", kind, "px4", published)


def timeline_of(*entries):
    timeline = Timeline()
    timeline.add(entries, now=0)
    return timeline


def numbers(entries):
    return [one.place.sequence for one in entries]


def test_an_event_waits_for_earlier_ones_and_takes_them_along():
    timeline = timeline_of(entry(3))
    timeline.add([entry(4), entry(2)], now=1)
    timeline.release(arrived_by=-1)
    assert timeline.released == []
    timeline.release(arrived_by=0)
    assert numbers(timeline.released) == [2, 3]


@given(st.lists(st.tuples(st.lists(st.integers(1, 30)), st.booleans(), st.booleans())))
def test_every_viewer_gets_each_event_once_and_the_past_in_order(steps):
    timeline, views = Timeline(), []
    for now, (some, releases, joins) in enumerate(steps):
        timeline.add(map(entry, some), now)
        if releases:
            timeline.release(now - 1)
        if joins:
            views.append((timeline.beginning(), len(timeline.released)))
    timeline.release(math.inf)
    everything = sorted({number for some, _, _ in steps for number in some})
    for beginning, past in [([], 0), *views]:
        seen = numbers(beginning + timeline.released[len(beginning) :])
        assert sorted(seen) == everything
        assert seen[:past] == sorted(seen[:past])


ARM, DISARM = entry(1, "arm_request"), entry(2, "disarm_request")


@pytest.mark.parametrize(
    ("entries", "silence"),
    [
        pytest.param([ARM, DISARM], 5, id="disarmed"),
        pytest.param([DISARM, ARM, entry(3)], 5, id="telemetry after the disarm"),
        pytest.param([ARM, DISARM, entry(3, "arm_request")], None, id="armed again"),
        pytest.param([ARM, entry(9, "disarm_request")], 10, id="a gap in the numbers"),
        pytest.param([entry(1)], None, id="started airborne"),
        pytest.param([entry(1, at=WALL - 601)], 10, id="never disarmed"),
        pytest.param([entry(1, at=4 * WALL, published=WALL - 601)], 10, id="a clock far ahead"),
        pytest.param([], 10, id="unknown"),
    ],
)
def test_the_silence_that_ends_a_flight(entries, silence):
    timeline = timeline_of(*entries)
    ends = (s for s in range(60) if is_over(timeline, Coverage(0, s), Moment(s, WALL), Pace()))
    assert next(ends, None) == silence


def test_silence_counts_only_while_pub_sub_answers():
    timeline, later = timeline_of(ARM, DISARM), Moment(1000, WALL)
    assert not is_over(timeline, Coverage(0, heard_at=None), later, Pace())
    assert not is_over(timeline, Coverage(0, heard_at=4), later, Pace())
    assert is_over(timeline, Coverage(0, problem=UnavailableError()), later, Pace())


def test_an_unknown_flight_is_given_up_sooner_once_the_topic_has_shown_its_past():
    assert is_over(Timeline(), Coverage(0, heard_at=5, gave_past=True), Moment(5, WALL), Pace())


def test_a_gap_holds_the_beginning_back_for_a_while():
    now, caught_up = Moment(20, WALL), Coverage(0, heard_at=2)
    assert not may_begin(timeline_of(ARM), Coverage(0), now, Pace())
    assert may_begin(timeline_of(ARM), caught_up, now, Pace())
    assert not may_begin(timeline_of(entry(5)), caught_up, now, Pace())
    assert may_begin(timeline_of(entry(5)), replace(caught_up, heard_at=10), now, Pace())
