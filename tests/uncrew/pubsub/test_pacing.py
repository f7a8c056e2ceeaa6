"""The pace of one subscription, in simulated time, against answers of at most ten messages."""

import math
import random
from collections import namedtuple

import pytest

from uncrew.pubsub.read.pacing import Answer, Pace, ServerClock

START, INTERVAL, ROUND_TRIP = 1.8e9, 4, 0.05
Followed = namedtuple("Followed", "calls unread_age longest_delay")


@pytest.fixture(autouse=True)
def seeded_turns():
    random.seed(1)


def answer(published, arrival, waited=0):
    return Answer(len(published), False, published, arrival, waited)


def follow(hertz, seconds, *, backlog_seconds=0, clock_error=0, fill_time=0, most=10):
    """Pulls one at a time."""
    clock, pace = ServerClock(), Pace(INTERVAL, 20, START + clock_error, fill_time)
    now, calls, unread, delays = START, 0, START - backlog_seconds, []
    while now < START + seconds:
        answered = max(now, unread) + ROUND_TRIP
        count = min(most, math.floor((answered - unread) * hertz) + 1)
        published = [unread + number / hertz for number in range(count)]
        pace.note_answer(answer(published, answered + clock_error, answered - now), clock)
        delays.append(answered - unread)
        calls, unread = calls + 1, unread + count / hertz
        now = answered + (0 if pace.backlog_pulls else pace.rest())
    return Followed(calls, now - unread, max(delays))


@pytest.mark.parametrize("clock_error", [0, 1, -1])
def test_a_steady_drone_is_pulled_once_an_interval(clock_error):
    calls = follow(1, 3000, clock_error=clock_error).calls
    assert calls <= 3000 / INTERVAL + 1


@pytest.mark.parametrize("clock_error", [5, 30, 3600, -30, -3600])
def test_a_clock_that_is_wrong_costs_few_more_calls(clock_error):
    calls = follow(1, 3000, clock_error=clock_error).calls
    assert calls <= 1.1 * 3000 / INTERVAL


@pytest.mark.parametrize("clock_error", [0, 30, -30, 3600, -3600])
@pytest.mark.parametrize("hertz", [1, 2.5, 10, 50])
def test_a_backlog_is_caught_up_whatever_the_clock(hertz, clock_error):
    age = follow(hertz, 400, backlog_seconds=600, clock_error=clock_error).unread_age
    hidden = 30 if clock_error == -30 else 0  # by that clock, a message of that age is new
    assert age < 3 * INTERVAL + hidden


@pytest.mark.parametrize("clock_error", [0, 1, 30, -30])
def test_a_topic_that_is_left_to_fill_takes_about_one_pull_a_turn(clock_error):
    calls = follow(1, 3600, fill_time=36, most=100, clock_error=clock_error).calls
    assert calls <= (1.8 if clock_error else 1.1) * 3600 / 36


@pytest.mark.parametrize("hertz", [0.1, 0.3, 1, 10])
def test_short_answers_leave_nothing_for_the_next_turn(hertz):
    assert follow(hertz, 3600, fill_time=36).longest_delay < 39


def test_the_turns_of_a_fleet_are_spread_over_the_time_to_fill():
    rests = []
    for _ in range(1000):
        pace = Pace(INTERVAL, 20, START, fill_time=36)
        pace.note_answer(answer([START], START), ServerClock())
        rests.append(pace.rest())
    assert {round(rest) for rest in rests} == set(range(0, 36, INTERVAL))


def test_an_empty_answer_does_not_cost_a_topic_its_turn():
    pace = Pace(INTERVAL, 20, START, fill_time=36)
    pace.note_answer(answer([], START + 36), ServerClock())
    assert pace.rest() < 1


def test_one_empty_answer_does_not_end_a_backlog_but_several_do():
    clock, pace = ServerClock(), Pace(INTERVAL, 20, START)
    for _ in range(100):
        pace.note_answer(answer([START - 60], START), clock)
    pace.note_answer(answer([], START), clock)
    assert pace.backlog_pulls > 1
    for _ in range(10):
        pace.note_answer(answer([], START), clock)
    assert (pace.backlog_pulls, pace.rest()) == (0, 20)
