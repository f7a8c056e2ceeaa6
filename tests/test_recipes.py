"""Runs each recipe of docs/analytics.md, and checks its answer."""

import pytest

from tests.support.recipes import DOCS, blocks, external_tables, make_archive
from uncrew.analytics.crossings.uncertainty import Uncertainty
from uncrew.daily.external import external_ddl
from uncrew.daily.shards import DailyTable
from uncrew.schemas.daily import CROSSINGS, FLIGHTS

ANSWERS = [
    ("profile.head(2).values.tolist()", [[500, 90], [500, 75]]),
    ("totals.round(2).T.to_dict('list')", {"007": [0.05, 1.8], "b": [0.1, 3.6]}),
    ("lowest.rows()", [("007", 22.5), ("b", 25)]),
    ("inside", [("007", "m-17", "Somewhere", "certain", 60)]),
    ("highest", [("007", "x", 500)]),
    ("list(near.flight_id)", ["m-17"]),
    ("events['status_text'].drop_nulls().to_list()", [{"text": "Late"}]),
    ("set(events.uav_id)", {"007"}),
]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return make_archive(tmp_path_factory.mktemp("recipes"))


@pytest.fixture
def run(archive, monkeypatch):
    def run(code, question):
        exec(code, names := {})
        return eval(question, names)

    monkeypatch.chdir(archive.parent)
    return run


@pytest.mark.parametrize(
    ("code", "answer"), list(zip(blocks("python"), ANSWERS, strict=True)), ids=range(len(ANSWERS))
)
def test_a_recipe_gives_the_right_answer(run, code, answer):
    question, expected = answer
    assert run(code, question) == expected


def test_the_traps_are_real(run):
    *_, polars, pandas = blocks("python")
    assert "status_text" not in run(
        polars.replace(", infer_schema_length=None", ""), "events.columns"
    )
    assert run(pandas.replace(", dtype=False", ""), "set(events.uav_id)") == {7}


def test_the_ddl_is_that_of_the_schemas():
    expected = [external_ddl(table, "fleet", "gs://my-bucket/archive") for table in DailyTable]
    assert external_tables() == expected


def test_the_manual_has_every_column_and_reason():
    manual = (DOCS / "analytics.md").read_text()
    reasons = [reason.name.lower() for reason in ~Uncertainty.OUTSIDE]
    assert [
        n for n in (*FLIGHTS.names, *CROSSINGS.names, *reasons) if f"| `{n}` |" not in manual
    ] == []
