"""Airspaces to fly through, and what a flight crossed."""

import math
from dataclasses import replace

import shapely

from tests.support.analytics import box, flight, since_nine
from uncrew.airspace.changes.altitude import Altitude
from uncrew.airspace.query import Airspace
from uncrew.analytics.crossings.airspace_index import AirspaceIndex
from uncrew.analytics.crossings.crossing import crossings_of

EVERYWHERE = box(-50_000, 50_000, -50_000, 50_000)


def limit(meters, ref):
    return Altitude(str(meters), "m", ref, meters)


GROUND, UNLIMITED = limit(0, "AGL"), limit(math.inf, "MSL")


def airspace(wkt=EVERYWHERE, **fields):
    unused = ("usage", "ruleset", "kind", "metadata", "schedule", "commit_nanos", "extra")
    plain = Airspace(
        **dict.fromkeys(unused),
        uuid="x",
        floor=GROUND,
        ceiling=limit(1000, "MSL"),
        wkt=wkt,
        geometry=shapely.from_wkt(wkt),
        commit_version=1,
        problems=(),
        valid_from=0,
        valid_to=None,
    )
    return replace(plain, **fields)


def crossings(events, *airspaces, terrain=None):
    return crossings_of(flight(events), AirspaceIndex(airspaces, terrain))


def visits(events, *airspaces, terrain=None):
    found = crossings(events, *airspaces, terrain=terrain)
    for one in found:
        is_certain = (one.inside, one.active) == ("certain", "yes")
        assert (one.certainty == "certain") == (one.reason is None) == is_certain
    return [(since_nine(one.entry_time), since_nine(one.exit_time), one.reason) for one in found]
