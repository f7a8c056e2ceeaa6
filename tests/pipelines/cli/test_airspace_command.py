import json
import subprocess
import sys

import pytest
import shapely

from pipelines.cli import main
from tests.support.airspace import apply, change

SYDNEY = "POLYGON ((151 -34, 151 -33, 152 -33, 152 -34, 151 -34))"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    name = str(tmp_path_factory.mktemp("mirror") / "airspace.duckdb")
    apply(
        name,
        change("insert", "swiss", 1),
        change("delete", "swiss", 2),
        change("insert", "sydney", 1, geometry=SYDNEY, ceiling={"value": "UNL"}),
        change("insert", "lost\n\x1b[2J", 1, geometry="?", floor=None, schedule={"days": [1]}),
    )
    return name


def test_a_place_names_what_is_there_and_what_may_be(table, capsys):
    assert main(["airspace", "--table", table, "--at", "-33.5,151.5"]) == 0
    out, err = capsys.readouterr()
    heading, lost, sydney = (" ".join(line.split()) for line in out.splitlines())
    assert heading == "UUID USAGE KIND FLOOR CEILING SCHEDULE NAME PROBLEMS"
    assert lost.startswith(r'lost\n\x1b[2J restricted tfr unknown 122 m AGL {"days":[1]} Some')
    assert "PLACE UNKNOWN; floor: not given" in lost
    assert sydney == "sydney restricted tfr 0 m AGL unlimited always Somewhere"
    assert "airspaces 2, place unknown 1" in err
    assert "warning: the mirror has never pulled" in err


def test_a_table_without_airspaces_is_its_heading(table, capsys):
    assert main(["airspace", "--table", table, "--time", "1990-01-01"]) == 0
    [heading] = capsys.readouterr().out.splitlines()
    assert heading.startswith("UUID")


def test_ids_that_look_like_numbers_stay_text_and_a_huge_one_is_cut(tmp_path, capsys):
    name = str(tmp_path / "airspace.duckdb")
    apply(name, change("insert", "007", 1), change("insert", "1e3", 1, kind="k" * 10_000))
    assert main(["airspace", "--table", name]) == 0
    _, *lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["007", "1e3"]
    assert max(map(len, lines)) < 300


def test_what_is_not_in_force_is_marked_and_still_listed(tmp_path, capsys):
    name = str(tmp_path / "airspace.duckdb")
    schedules = {"a": [{"end": "2020-01-01T00:00Z"}], "b": "H24", "c": "By NOTAM"}
    apply(name, *(change("insert", uuid, 1, schedule=one) for uuid, one in schedules.items()))
    assert main(["airspace", "--table", name]) == 0
    out, err = capsys.readouterr()
    assert [line.split("AGL  ")[-1].split("  ")[0] for line in out.splitlines()[1:]] == [
        'NOT IN FORCE: [{"end":"2020-01-01T00:00Z"}]',
        "in force: H24",
        "By NOTAM",
    ]
    assert "not in force 1" in err
    for time, expected in (("2019-01-01", "yes"), ("2021-01-01", "no")):
        assert main(["airspace", "--table", name, "--geojson", "--time", time]) == 0
        features = json.loads(capsys.readouterr().out)["features"]
        assert [one["properties"]["active"] for one in features] == [expected, "yes", "unknown"]


def test_geojson_of_the_table_as_it_stood(table, capsys):
    assert main(["airspace", "--table", table, "--time", "2001-06-01", "--geojson"]) == 0
    lost, swiss, sydney = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)[
        "features"
    ]
    assert lost["geometry"] is None
    assert swiss["properties"]["valid_to"] == "2002-01-01T00:00:00.000000Z"
    assert sydney["properties"]["ceiling"]["unlimited"]
    shape = shapely.geometry.shape(sydney["geometry"])
    assert shape.equals(shapely.from_wkt(SYDNEY))
    assert shape.exterior.is_ccw


@pytest.mark.parametrize(
    ("arguments", "status", "problem"),
    [
        ("--at 151,-33", 2, "latitude comes first"),
        ("--at nan,1", 2, "not on Earth"),
        ("--at Zurich", 2, "is not a place"),
        ("--time soon", 2, "is not a time"),
        ("--time 0001-01-01T00:00+05:00", 2, "out of range"),
        ("--table missing.duckdb", 1, "missing.duckdb does not exist"),
        ("--table some-project.d.t", 1, "cannot reach BigQuery at http://127.0.0.1:1"),
    ],
)
def test_bad_input_gets_one_line(table, capsys, monkeypatch, arguments, status, problem):
    monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", "127.0.0.1:1")
    assert main(["airspace", "--table", table, *arguments.split()]) == status
    [line] = capsys.readouterr().err.splitlines()
    assert problem in line


def test_it_does_not_import_beam():
    script = "import sys, pipelines.cli.airspace; sys.exit('apache_beam' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
