"""Why a crossing is only possible, and the checks of an airspace's heights and schedule."""

import math
from enum import IntFlag, auto

import numpy as np

from uncrew.airspace.changes.altitude import Altitude
from uncrew.airspace.query import Airspace


class Uncertainty(IntFlag):
    """The names, in lower case, are the values of `reason`. OUTSIDE means no crossing at all."""

    SCHEDULE = auto()
    ALTITUDE_REFERENCE = auto()
    ALTITUDE_UNKNOWN = auto()
    LIMITS_UNKNOWN = auto()
    PLACE_UNKNOWN = auto()
    NO_AREA = auto()
    GAP = auto()
    NO_POSITION = auto()
    OUTSIDE = auto()


_ALWAYS = {"always", "continuous", "h24", "24/7"}
# The geoid lies from 107 m below the ellipsoid to 86 m above it.
_FROM_SEA_LEVEL_METRES = {"MSL": 0.0, "ELLIPSOID": 110.0}
# A flight level is a pressure. Extreme weather and cold move its true altitude by this much.
_WEATHER_METRES, _COLD_SHARE = 1200, 0.2


def schedule_uncertainty(airspace: Airspace) -> Uncertainty:
    """Schedules have no agreed form, so only "always" can be read."""
    schedule = airspace.schedule
    says_always = isinstance(schedule, str) and schedule.strip(". ").lower() in _ALWAYS
    return Uncertainty(0) if schedule is None or says_always else Uncertainty.SCHEDULE


def height_uncertainty(
    airspace: Airspace, low: np.ndarray, high: np.ndarray, reference: str | None
) -> np.ndarray:
    """Returns flags for each moment, given the range of altitudes above `reference` then."""
    floor, ceiling = airspace.floor, airspace.ceiling
    flags = np.zeros(len(low), int)
    is_measured = floor.meters is not None and ceiling.meters is not None
    if is_measured and floor.ref == ceiling.ref and (floor.meters or 0) >= (ceiling.meters or 0):
        return flags | Uncertainty.LIMITS_UNKNOWN  # no real airspace is empty
    if not (floor.ref == "AGL" and floor.meters is not None and floor.meters <= 0):
        flags |= _check_limit(floor, 1, low, high, reference)
    if ceiling.meters != math.inf:
        flags |= _check_limit(ceiling, -1, -high, -low, reference)
    return flags


def deciding_altitudes(airspace: Airspace, reference: str | None) -> set[float]:
    """Returns the altitudes at which `height_uncertainty` may change its answer."""
    return {
        limit.meters + side * margin
        for limit in (airspace.floor, airspace.ceiling)
        if limit.meters is not None and (margin := _reference_margin(limit, reference)) < math.inf
        for side in (-1, 1)
    } - {math.inf}


def _check_limit(
    limit: Altitude, sign: int, least: np.ndarray, most: np.ndarray, reference: str | None
) -> np.ndarray:
    """Checks a floor (`sign` 1), or a ceiling (`sign` -1, with the altitudes negated)."""
    if limit.meters is None or limit.ref not in ("AGL", "MSL", "STD"):
        return np.full(len(least), Uncertainty.LIMITS_UNKNOWN)
    margin, level = _reference_margin(limit, reference), sign * limit.meters
    undecided = Uncertainty.ALTITUDE_REFERENCE if margin else Uncertainty.GAP
    return np.select(
        [np.isnan(least), most + margin < level, least - margin >= level],
        [int(Uncertainty.ALTITUDE_UNKNOWN), int(Uncertainty.OUTSIDE), 0],
        int(undecided),
    )


def _reference_margin(limit: Altitude, reference: str | None) -> float:
    """Returns by how much the two references can differ. The ground's height is not known."""
    if limit.ref == reference:
        return 0
    to_sea_level = _FROM_SEA_LEVEL_METRES.get(reference or "", math.inf)
    if limit.ref == "STD":
        return to_sea_level + _WEATHER_METRES + _COLD_SHARE * abs(limit.meters or 0)
    return to_sea_level if limit.ref == "MSL" else math.inf
