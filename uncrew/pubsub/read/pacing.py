"""How often a subscription is pulled, and by how many pulls at once.

Pub/Sub may answer with ten messages, or none, from a backlog of millions. So a backlog shows in
the age of an answer's messages: they were there already when the answer before it was given.

A call costs as much CPU as dozens of events, so a drone's topic may be left to fill between pulls.
In its turn it is pulled until an answer holds only new messages, which shows that none were left
behind. One pull is enough if it brings as many as the whole of the last turn did.
"""

import math
import random
from dataclasses import dataclass, field
from typing import NamedTuple

_MOST_PULLS = 8
# A topic that has filled has little time to lose over an empty answer, which proves nothing.
_QUICK_INTERVAL = 0.25
# An answer of ten may have been cut short, however usual that number is.
_LEAST_USUAL, _USUAL_TOLERANCE = 20, 0.15
# Allows for the time that a message takes to become available, and for a small clock error.
_SLACK_SECONDS = 2
_SAME_DELAY_SECONDS, _STEADY_SECONDS, _RELEARN_SECONDS = 1, 5, 600


class ServerClock:
    """Estimates Pub/Sub's time from the delays between publish times and arrivals.

    A negative delay shows that our clock is behind. A long one is either a backlog or a clock that
    is ahead. It is the clock if the least delay stays the same, since reading changes a backlog's.
    """

    def __init__(self) -> None:
        self._least_delay = math.inf
        self._since = 0.0
        self._is_steady = False

    def observe(self, published: float, arrival: float) -> None:
        delay, held = arrival - published, arrival - self._since
        if delay < self._least_delay - _SAME_DELAY_SECONDS or held > _RELEARN_SECONDS:
            self._least_delay, self._since, self._is_steady = delay, arrival, False
        elif delay < self._least_delay + _SAME_DELAY_SECONDS and held > _STEADY_SECONDS:
            self._is_steady = True

    def at(self, our_time: float) -> float:
        """While our clock is behind by an unknown amount, every message counts as old."""
        if self._is_steady:
            return our_time - self._least_delay
        return math.inf if self._least_delay < -_SLACK_SECONDS else our_time


class Answer(NamedTuple):
    """`published` has the publish times of some of its messages. Its pull `waited` so long."""

    messages: int
    is_full: bool
    published: list[float]
    arrival: float
    waited: float


@dataclass
class Pace:
    """The pace of one subscription. Times are seconds since 1970, by our clock.

    Attributes:
        interval: The seconds between pulls of a steady flow, so that each carries several events.
        longest_rest: What the interval grows to, if a server answers empty pulls at once.
        last_answer: When Pub/Sub last answered, or else when following began.
        fill_time: Takes the place of `interval`, unless it is 0.
        backlog_pulls: How many pulls to keep open without a rest. It is 0 without a backlog.
        may_have_more: Whether the last answer may have left messages behind.
    """

    interval: float
    longest_rest: float
    last_answer: float
    fill_time: float = 0
    backlog_pulls: int = 0
    may_have_more: bool = False
    _empty_answers: int = 0
    _waited: float = 0
    _this_turn: int = 0
    _last_turn: int = 0
    _phase: float = field(default_factory=random.random)

    def note_answer(self, answer: Answer, clock: ServerClock) -> None:
        if answer.published:
            clock.observe(max(answer.published), answer.arrival)
        oldest = min(answer.published, default=math.inf) + _SLACK_SECONDS
        if answer.is_full or oldest < clock.at(self.last_answer):
            self.backlog_pulls = min(self.backlog_pulls + 1, _MOST_PULLS)
        else:
            self.backlog_pulls = max(self.backlog_pulls - 1, 0)
        had_waited = oldest < clock.at(answer.arrival - answer.waited)
        self.may_have_more = had_waited and not self._is_usual(answer.messages)
        self._this_turn += answer.messages
        if answer.messages and not self.may_have_more:
            self._last_turn, self._this_turn = self._this_turn, 0
        self._empty_answers = 0 if answer.messages else self._empty_answers + 1
        self.last_answer, self._waited = answer.arrival, answer.waited

    def rest(self) -> float:
        """Returns the time from the last answer to the next pull, without a backlog."""
        if self.fill_time and not self._empty_answers:
            return 0 if self.may_have_more else (self._turn() - self.last_answer) % self.fill_time
        interval = _QUICK_INTERVAL if self.fill_time else self.interval
        period = min(self.longest_rest, interval * 2.0 ** min(self._empty_answers, 10))
        return max(0, period - self._waited)

    def _turn(self) -> float:
        """A fleet is pulled in even groups, one an interval: a lone call costs twice the CPU."""
        groups = round(self.fill_time / self.interval)
        return math.floor(self._phase * groups) / groups * self.fill_time

    def _is_usual(self, messages: int) -> bool:
        is_alike = math.isclose(messages, self._last_turn, rel_tol=_USUAL_TOLERANCE)
        return is_alike and not self._this_turn and messages >= _LEAST_USUAL
