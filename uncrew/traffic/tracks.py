"""What is known of each drone: where it is, and whether it is flying."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from uncrew.times import NANOS_PER_SECOND
from uncrew.traffic.sightings import CURRENT_NANOS, Command, Fix, Phase, Sighting

_MEMORY_NANOS = 3600 * NANOS_PER_SECOND
# A slow clock keeps its distance from Pub/Sub's, while a backlog that is being sent catches up.
_STEADY_FOR_NANOS, _STEADY_WITHIN_NANOS = 5 * NANOS_PER_SECOND, 3 * NANOS_PER_SECOND
# More than a parked drone's fixes wander.
_MOVED_METRES = 30
_EARTH_RADIUS_METRES = 6_371_000
_NO_COMMAND = Command(Phase.UNKNOWN, 0)


@dataclass(frozen=True, slots=True)
class Track:
    """One drone.

    Attributes:
        heard: When it was last sighted.
        fix: Its newest position.
        previous: The one before, from which its velocity comes.
        reported: The time of the last fix that was published.
        command: The newest arm, take-off or disarm.
        resting: Its first position since it disarmed.
        doubted: The first of the old fixes that may yet turn out to come from a slow clock.
    """

    uav: str
    heard: int = 0
    fix: Fix | None = None
    previous: Fix | None = None
    reported: int = 0
    command: Command = _NO_COMMAND
    resting: Fix | None = None
    doubted: Fix | None = None

    def is_due(self, now: int) -> bool:
        """A drone counts as flying unless it is known not to be, since a log may start airborne."""
        if self.fix is None or self.command.phase is Phase.DISARMED:
            return False
        return self.fix.at > self.reported and now - self.fix.at <= CURRENT_NANOS


def advance(tracks: Iterable[Track], sightings: Iterable[Sighting], now: int) -> list[Track]:
    """Applies sightings, which may come in any order, and forgets drones that have long gone."""
    by_drone = {track.uav: track for track in tracks if now - track.heard < _MEMORY_NANOS}
    for sighting in sorted(sightings, key=lambda one: one.fix.at if one.fix else 0):
        track = replace(by_drone.get(sighting.uav) or Track(sighting.uav), heard=now)
        if sighting.command and sighting.command.at > track.command.at:
            track = replace(track, command=sighting.command, resting=None)
        by_drone[track.uav] = _with_fix(track, sighting.fix) if sighting.fix else track
    return list(by_drone.values())


def displacement(start: Fix, end: Fix) -> tuple[float, float, float]:
    """Returns the metres east, north and up between nearby fixes. Up is NaN where unknown."""
    degrees_east = (end.longitude - start.longitude + 180) % 360 - 180
    east = math.radians(degrees_east) * math.cos(math.radians(end.latitude))
    north = math.radians(end.latitude - start.latitude)
    up = end.altitude - start.altitude if start.reference == end.reference else math.nan
    return east * _EARTH_RADIUS_METRES, north * _EARTH_RADIUS_METRES, up


def _with_fix(track: Track, fix: Fix) -> Track:
    last = track.fix
    if last and (fix.at <= last.at or _is_straggler(fix, last)):
        return track
    if fix.lag > CURRENT_NANOS and not (last and not last.is_timely and _in_step(fix, last)):
        if not (track.doubted and _in_step(fix, track.doubted)):
            return replace(track, doubted=fix)
        if fix.published - track.doubted.published < _STEADY_FOR_NANOS:
            return track
    track = replace(track, fix=fix, previous=last, doubted=None)
    if track.command.phase is not Phase.DISARMED or fix.at < track.command.at:
        return track
    if track.resting is None:
        return replace(track, resting=fix)
    # The disarm was only a request, or the next arm was lost.
    if any(abs(metres) > _MOVED_METRES for metres in displacement(track.resting, fix)):
        return replace(track, command=replace(track.command, phase=Phase.UNKNOWN), resting=None)
    return track


def _is_straggler(fix: Fix, last: Fix) -> bool:
    """Tells a fix that was overtaken from the first of a clock that has been set back."""
    behind = last.nanos - fix.nanos
    if not 0 <= behind < _MEMORY_NANOS:
        return False
    if last.is_timely:
        return True
    if fix.is_timely:
        return behind <= CURRENT_NANOS
    return fix.published - last.published <= CURRENT_NANOS


def _in_step(one: Fix, other: Fix) -> bool:
    return abs(one.lag - other.lag) <= _STEADY_WITHIN_NANOS
