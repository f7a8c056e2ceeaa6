"""When a flight's events may be passed on, and when the flight is over.

Nothing that Pub/Sub says proves that it has sent everything. So these rules weigh the evidence: how
long it has answered without news, and whether the flight looks whole.
"""

from dataclasses import dataclass

from uncrew.errors import UncrewError
from uncrew.replay.timeline import Timeline


@dataclass(frozen=True)
class Pace:
    """All are seconds.

    Attributes:
        delay: How long an event waits for earlier ones.
        idle_timeout: How old its newest event must be for a flight to end without a disarm.
        quiet: The silence after which a flight that looks whole is over.
        patience: The silence after which one that does not is taken as it is.
        settle: How long Pub/Sub must answer without an old message to have sent them all.
    """

    delay: float = 2
    idle_timeout: float = 600
    quiet: float = 5
    patience: float = 10
    settle: float = 2


@dataclass(frozen=True)
class Coverage:
    """What a drone's topic has given one flight. Times are monotonic.

    Attributes:
        since: When the last retained message came, or else when `has_topic` or `problem` changed.
        heard_at: When Pub/Sub last had nothing old to give. None while it is catching up.
        gave_past: Whether any retained message came, which shows that the rewind has taken effect.
        has_topic: False if the drone has no topic.
        problem: Why Pub/Sub cannot be read.
    """

    since: float
    heard_at: float | None = None
    gave_past: bool = False
    has_topic: bool = True
    problem: UncrewError | None = None

    @property
    def is_catching_up(self) -> bool:
        return self.has_topic and not self.problem and self.heard_at is None


@dataclass(frozen=True)
class Moment:
    monotonic: float
    wall: float


def may_begin(timeline: Timeline, coverage: Coverage, now: Moment, pace: Pace) -> bool:
    """Holds the past back until it is all there, since it comes in any order."""
    waited = now.monotonic - coverage.since
    if not coverage.has_topic:
        return True
    if coverage.problem:
        return waited >= pace.settle
    if coverage.heard_at is None or not len(timeline):
        return False
    return not timeline.missing or coverage.heard_at - coverage.since >= pace.patience


def is_over(timeline: Timeline, coverage: Coverage, now: Moment, pace: Pace) -> bool:
    """Is also true of a flight without events, once there is no point in waiting for one."""
    is_idle = now.wall - timeline.alive_at > pace.idle_timeout
    if not (timeline.is_disarmed or is_idle):
        return False
    looks_whole = timeline.is_disarmed and not timeline.missing
    looks_absent = not len(timeline) and coverage.gave_past
    needed = pace.quiet if (looks_whole or looks_absent) and not coverage.problem else pace.patience
    if not coverage.has_topic:
        return now.wall - timeline.published_at >= needed
    heard_at = now.monotonic if coverage.problem else coverage.heard_at
    return heard_at is not None and heard_at - max(coverage.since, timeline.news_at) >= needed
