"""Renders the report. Everything is drawn in advance: the page's script only moves a cursor."""

import hashlib
from base64 import b64encode
from collections.abc import Sequence
from importlib.resources import files

import jinja2
import numpy as np
import orjson
from markupsafe import Markup

from uncrew.analytics.crossings.airspace_index import AirspaceIndex
from uncrew.analytics.flight import Flight
from uncrew.analytics.formatting import format_distance, format_duration, format_quantity
from uncrew.analytics.geodesy import wrap_longitude
from uncrew.analytics.notes import notes_of, routine_types
from uncrew.analytics.summary import summarize
from uncrew.events.schema import EventSchema
from uncrew.report import tables
from uncrew.report.chart import Chart, usage_class
from uncrew.report.plots import Plot, plots_of
from uncrew.text import printable
from uncrew.times import to_datetime

_CURSOR_STOPS = 1000


def render(
    flight: Flight,
    schema: EventSchema,
    airspaces: AirspaceIndex | None,
    warnings: Sequence[str] = (),
) -> str:
    """Without `airspaces` the page says that airspace was not checked."""
    chart = Chart(flight, airspaces) if len(flight.track) else None
    plots = plots_of(flight)
    notes = notes_of(flight, schema)
    note_rows, notes_left_out = tables.note_rows(notes)
    nearby = chart.areas if chart else []
    return _TEMPLATES.get_template("page.html.jinja").render(
        flight=flight,
        summary=summarize(flight),
        warnings=warnings,
        chart=chart,
        plots=plots,
        airspaces=airspaces,
        crossings=tables.crossing_rows(flight, airspaces, nearby) if airspaces else [],
        notes=notes,
        note_rows=note_rows,
        notes_left_out=notes_left_out,
        routine=routine_types(flight, schema),
        most_rows=tables.MOST_ROWS,
        gaps=tables.gap_rows(flight),
        readings=_cursor_readings(flight, chart, plots),
        style=_asset("page.css"),
        script=_asset("cursor.js"),
    )


def _cursor_readings(flight: Flight, chart: Chart | None, plots: Sequence[Plot]) -> Markup:
    """Returns what the cursor shows at evenly spaced moments. The JSON holds no user's text."""
    track = flight.track
    stops = np.linspace(0, track.duration, _CURSOR_STOPS)
    in_gap = np.zeros(len(stops), bool)
    for start, end in track.gaps:
        in_gap |= (start < stops) & (stops < end)

    def sampled(seconds: np.ndarray, values: np.ndarray, needs_fix: bool = True) -> np.ndarray:
        found = np.interp(stops, seconds, values) if len(seconds) else stops * np.nan
        return np.where(in_gap & needs_fix, np.nan, found).round(1)

    pixels = chart.pixels if chart else track.points
    readings = {
        "duration": track.duration,
        **{axis: sampled(track.seconds, pixels[:, n]) for n, axis in enumerate("xy")},
        **{plot.name: sampled(plot.seconds, plot.values, bool(plot.gaps)) for plot in plots},
    }
    return Markup(orjson.dumps(readings, option=orjson.OPT_SERIALIZE_NUMPY).decode())


def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "templates" / name).read_text("utf-8"))


def _sha256(text: str) -> str:
    return b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _finalize(value: object) -> object:
    """Runs on every value that a template prints, before it is escaped."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value)
    return f"{round(value, 2):g}" if isinstance(value, float) else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("uncrew.report"),
    autoescape=True,
    finalize=_finalize,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    thousands="{:,}".format,
    datetime=to_datetime,
    distance=format_distance,
    duration=format_duration,
    limit=tables.format_limit,
    quantity=format_quantity,
    sha256=_sha256,
    shorten=tables.shorten,
    usage_class=usage_class,
    wrap_longitude=wrap_longitude,
)
