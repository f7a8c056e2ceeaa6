import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uncrew.archive.windows import Schedule, parse_window

SECOND = 10**9


@given(
    st.sampled_from([1, 10, 1800, 86_400]),
    st.integers(0, 4000),
    st.floats(1.7e9, 1.8e9),
    st.integers(-5000, 5000) | st.integers(-1_700_000_000, 7_000_000_000),
)
def test_no_event_is_due_in_the_past_or_waits_long(window, grace, arrival, offset):
    schedule = Schedule(window, grace)
    (due,), late = schedule.due(np.array([(int(arrival) + offset) * SECOND]), arrival, arrival)
    assert arrival < due <= arrival + (window if late else schedule.longest_wait)
    assert (due - grace) % window == 0


def test_a_backlog_is_written_within_seconds_and_stragglers_with_the_next_window():
    schedule, arrival = Schedule(1800, 120), 36_201.5
    old, current = np.zeros(1000, np.int64), np.full(2000, 36_200 * SECOND)

    assert set(schedule.due(old, arrival, arrival)[0]) == {36_210}
    assert set(schedule.due(old[:999], arrival, arrival)[0]) == {37_920}
    assert set(schedule.due(np.concatenate([old, current]), arrival, arrival)[0]) == {37_920}


def test_what_missed_its_turn_is_written_soon_and_the_rest_keeps_its_turn():
    seconds = np.array([35_999, 36_001]) * SECOND
    due, late = Schedule(1800, 120).due(seconds, arrival=36_060, now=36_183)
    assert (due.tolist(), late) == ([36_190, 37_920], 0)


@pytest.mark.parametrize("text", ["7m", "0", "1.5s", "2d", "30", "-1m"])
def test_a_window_must_divide_a_day(text):
    with pytest.raises(ValueError, match=text):
        parse_window(text)
