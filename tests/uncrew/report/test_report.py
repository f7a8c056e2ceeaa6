"""The report's markup. A browser looks at it in tests/integration."""

import json
import math
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.airspace import apply, change
from tests.support.analytics import HOSTILE, arm, at, box, disarm, eastwards, fix, flight, flights
from uncrew.airspace.query import read_history
from uncrew.analytics.crossings.airspace_index import AirspaceIndex
from uncrew.analytics.summary import summarize
from uncrew.events.schema import builtin_schema
from uncrew.report.page import render


@pytest.fixture(scope="module")
def airspaces(tmp_path_factory):
    table = str(tmp_path_factory.mktemp("mirror") / "air.duckdb")
    hostile = dict.fromkeys(("usage", "kind", "schedule"), HOSTILE)
    apply(
        table,
        change("insert", "x", 1, geometry=box(255, 705), ceiling="UNL"),
        change(
            "insert",
            HOSTILE[:-5],
            1,
            geometry=box(-300, -100),
            metadata={"name": HOSTILE},
            **hostile,
        ),
        change("insert", "far", 1, geometry=box(900_000, 901_000), metadata={"name": "Far"}),
        change(
            "insert",
            "pole",
            1,
            geometry="POLYGON ((-180 80, 0 80, 180 80, 180 90, -180 90, -180 80))",
        ),
    )
    return AirspaceIndex(read_history(table))


def main_of(page):
    return ElementTree.fromstring(re.search("<main>.*</main>", page, re.S)[0])


def rows(main, table):
    found = main.findall(f".//table[@class='{table}']/tbody/tr")
    return [[" ".join(" ".join(cell.itertext()).split()) for cell in row] for row in found]


def test_it_shows_figures_airspace_commands_and_gaps(airspaces):
    fixes = [fix(n, 10 * n, sequence=n + 1) for n in [*range(80), *range(86, 101)]]
    commands = [arm(0), at(5, takeoff_request={"height": 30}), at(9, status_text={"text": "Hi"})]
    page = render(flight(fixes + commands), builtin_schema(), airspaces, ["it is stale"])
    main = main_of(page)

    figures = ["".join(one.itertext()) for one in main.iter("dd")]
    assert figures == ["1:40", "1.0 km", "10.0 m/s", "0 m", "-", "98", "1"]
    ((name, limits, inside, certainty),) = rows(main, "crossings")
    assert name.startswith("Somewhere")
    assert (limits, certainty) == ("ground to unlimited", "certain")
    assert re.fullmatch("0:2[56] to 1:1[01]", inside)
    assert [(row[0], row[2], row[4]) for row in rows(main, "notes")] == [
        ("0:00", "arm", ""),
        ("0:05", "takeoff", "height 30"),
        ("0:09", "status text", "Hi"),
    ]
    assert [row[2] for row in rows(main, "gaps")] == [
        "No usable position for 7 s",
        "Sequence 81 to 86 is missing",
    ]
    assert "it is stale" in page
    assert "Far" not in page
    assert not re.search(r"https?:|src=\"|href=|url\(", page)


def test_it_never_says_that_no_airspace_was_entered_unless_it_looked():
    flown = flight(eastwards(range(9)))
    assert "give --airspace" in render(flown, builtin_schema(), None)
    assert "knows of no airspace" in render(flown, builtin_schema(), AirspaceIndex([]))


def test_text_from_drones_and_publishers_stays_text(airspaces):
    named = {"flight": HOSTILE, "origin_service": HOSTILE}
    events = [
        *eastwards(range(30), speed=-10, **named),
        at(1, status_text={"text": HOSTILE}, **named),
    ]
    page = render(flight(events), builtin_schema(), airspaces, [HOSTILE])
    assert (page.count("<img"), page.count("</script>"), page.count("\x1b")) == (0, 2, 0)
    assert main_of(page).find(".//h1").text.startswith(HOSTILE[:-5])


def test_control_characters_are_spelled_out():
    page = render(flight(eastwards(range(9), flight="a\x1b\n\u202eb")), builtin_schema(), None)
    assert main_of(page).find(".//h1").text == r"a\x1b\n\u202eb"


def test_a_long_flight_makes_a_small_page():
    circling = [
        fix(n / 10, 300 * math.sin(n / 999), 300 * math.cos(n / 999)) for n in range(20_000)
    ]
    chatter = [at(n, status_text={"text": "again"}) for n in range(2000)]
    page = render(flight(circling + chatter), builtin_schema(), None)
    assert len(page) < 250_000
    assert "1,500 more of status_text" in page


ANY = st.floats()
SECONDS = st.sampled_from([0, 1e-9, 0.1, 1, 2, 3, 20, 21, 4000, 20_000])
LATITUDES = st.sampled_from([47, 47.0001, 47.005, 90, 89.9999, -90, 0]) | ANY
LONGITUDES = st.sampled_from([8, 8.0001, 8.005, 180, -180, -179.9999, 0]) | ANY
EVENTS = st.one_of(
    st.builds(fix, SECONDS, altitude=ANY, where=st.tuples(LATITUDES, LONGITUDES)),
    st.builds(fix, SECONDS, st.floats(-900, 900), st.floats(-900, 900), st.floats(0, 900)),
    st.builds(
        at, SECONDS, battery=st.fixed_dictionaries({}, optional={"percent": ANY, "voltage": ANY})
    ),
    st.builds(arm, SECONDS, sequence=st.integers(0, 2**32 - 1)),
    st.builds(disarm, SECONDS),
)


@pytest.mark.filterwarnings("error")
@given(st.lists(EVENTS, min_size=1, max_size=12), st.sampled_from(["f1", ""]))
def test_any_telemetry_gives_finite_figures_and_a_well_formed_page(airspaces, events, name):
    for event in events:
        event.flight_id = name
    for one in flights(events):
        figures = [value for value in vars(summarize(one)).values() if isinstance(value, float)]
        assert all(map(math.isfinite, figures))
        page = render(one, builtin_schema(), airspaces)
        drawn = " ".join(value for part in main_of(page).iter() for value in part.attrib.values())
        assert not re.search(r"nan|inf", drawn)
        assert json.loads(re.search('id="readings">(.*?)<', page)[1])["duration"] == one.seconds[-1]
