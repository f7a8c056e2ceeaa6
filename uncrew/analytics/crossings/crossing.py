"""When a flight was inside an airspace, or may have been."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

import numpy as np

from uncrew.airspace.query import usage_rank
from uncrew.analytics.crossings.airspace_index import AirspaceArea, AirspaceIndex
from uncrew.analytics.crossings.position_bounds import PositionBounds
from uncrew.analytics.crossings.uncertainty import (
    Uncertainty,
    deciding_altitudes,
    height_uncertainty,
)
from uncrew.analytics.flight import Flight
from uncrew.times import NANOS_PER_SECOND, to_datetime


@dataclass(frozen=True)
class Crossing:
    """A row of `schemas.daily.CROSSINGS`, which describes the fields."""

    flight_key: str
    uav_id: str
    flight_id: str | None
    uuid: str | None
    commit_version: int | None
    name: str | None
    usage: str | None
    kind: str | None
    entry_time: datetime
    exit_time: datetime
    duration_s: float
    certainty: str
    reason: str | None
    inside: str
    active: str
    likely: bool

    @property
    def rank(self) -> tuple[bool, int, bool, bool, float]:
        """Sorts the most important first: likely, then by usage, inside, active and length."""
        return (
            not self.likely,
            usage_rank(self.usage),
            self.inside != "certain",
            self.active != "yes",
            -self.duration_s,
        )


def crossings_of(flight: Flight, airspaces: AirspaceIndex) -> list[Crossing]:
    """Returns the crossings by entry time. A new certainty or airspace version begins a new one."""
    if not len(flight.track):
        anywhere = _crossing(flight, None, 0, flight.track.duration, Uncertainty.NO_POSITION)
        return [anywhere] if airspaces.any_in_force(flight.start, flight.end) else []
    bounds = PositionBounds(flight)
    found = [
        _crossing(flight, area, *visit)
        for area in airspaces.near(bounds.extent, flight.start, flight.end)
        for visit in _visits(flight, bounds, area)
    ]
    return sorted(found, key=lambda one: (one.entry_time, one.uuid, one.exit_time))


def _visits(
    flight: Flight, bounds: PositionBounds, area: AirspaceArea
) -> Iterator[tuple[float, float, Uncertainty]]:
    """Yields the entry second, the exit second and the uncertainty of each stay in the area.

    It finds every instant at which the verdict can change, then tests those instants and the
    midpoints between them.
    """
    airspace, track = area.airspace, bounds.track
    # A shape that covers the whole flight needs no horizontal test.
    shape = None if area.shape is None or area.shape.covers(bounds.extent) else area.shape
    until = flight.end if airspace.valid_to is None else min(airspace.valid_to, flight.end)
    span = np.array([max(airspace.valid_from, flight.start), until]) - flight.start
    changes = [
        track.leg_bounds,
        *map(bounds.times_at_altitude, deciding_altitudes(airspace, track.reference)),
    ]
    if shape is not None:
        changes.append(bounds.times_at_edge(shape))
    instants = np.unique(np.concatenate(changes).clip(*span / NANOS_PER_SECOND))
    moments = np.repeat(instants, 2)[:-1]
    moments[1::2] += np.diff(instants) / 2

    low, high = bounds.altitudes(moments)
    flags = height_uncertainty(airspace, low, high, track.reference) | area.uncertainty
    if shape is not None:
        flags |= bounds.horizontal_uncertainty(shape, moments)
    is_unplaced, is_untimed = flags & ~Uncertainty.SCHEDULE > 0, flags & Uncertainty.SCHEDULE > 0
    verdicts = np.where(flags & Uncertainty.OUTSIDE, -1, 2 * is_unplaced + is_untimed)
    for first, end in pairwise([0, *np.flatnonzero(np.diff(verdicts)) + 1, len(moments)]):
        if verdicts[first] >= 0:
            uncertainty = Uncertainty(int(np.bitwise_or.reduce(flags[first:end])))
            yield instants[first // 2], instants[end // 2], uncertainty


def _crossing(
    flight: Flight, area: AirspaceArea | None, entered: float, left: float, uncertainty: Uncertainty
) -> Crossing:
    entry_time, exit_time = to_datetime(flight.time_at(entered)), to_datetime(flight.time_at(left))
    return Crossing(
        flight_key=flight.key,
        uav_id=flight.uav_id,
        flight_id=flight.flight_id,
        uuid=area.airspace.uuid if area else None,
        commit_version=area.airspace.commit_version if area else None,
        name=area.airspace.name if area else None,
        usage=area.airspace.usage if area else None,
        kind=area.airspace.kind if area else None,
        entry_time=entry_time,
        exit_time=exit_time,
        duration_s=(exit_time - entry_time).total_seconds(),
        certainty="possible" if uncertainty else "certain",
        reason=",".join(str(one.name).lower() for one in uncertainty) or None,
        inside="possible" if uncertainty & ~Uncertainty.SCHEDULE else "certain",
        active="unknown" if area is None or Uncertainty.SCHEDULE in uncertainty else "yes",
        likely=True,
    )
