"""Lays out the map: the track over the airspaces around it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from uncrew.analytics.crossings.airspace_index import AirspaceIndex
from uncrew.analytics.flight import Flight
from uncrew.analytics.geodesy import metres_per_degree
from uncrew.analytics.track import Track
from uncrew.report.svg import path_data, round_step

_SIZE = np.array([640, 500])
_SMALLEST_VIEW_METRES = 60
_MARGIN = 1.4
_SURROUNDINGS_METRES = 30_000
_INSET_SCALE = 0.28
_USAGES = ("warning", "restricted", "prohibited")
_LONGEST_LABEL = 28
_LETTER_WIDTH, _LINE_HEIGHT = 7, 16


@dataclass(frozen=True)
class View:
    """A flat map, north up, whose scale is true at its centre."""

    centre: np.ndarray
    metres_per_pixel: float

    @classmethod
    def of(cls, track: Track) -> Self:
        least, most = track.points.min(axis=0), track.points.max(axis=0)
        centre = (least + most) / 2
        metres = np.maximum(
            (most - least) * metres_per_degree(centre[1]), _SMALLEST_VIEW_METRES / 2
        )
        return cls(centre, float((metres * _MARGIN / _SIZE).max()))

    @property
    def surroundings(self) -> "View":
        return View(self.centre, max(self.metres_per_pixel * 5, _SURROUNDINGS_METRES / _SIZE[0]))

    @property
    def region(self) -> BaseGeometry:
        half = np.minimum(_SIZE / 2 / np.abs(self._pixels_per_degree), 360)
        region: BaseGeometry = shapely.box(*self.centre - half, *self.centre + half)
        return region

    def pixels(self, points: np.ndarray) -> np.ndarray:
        found: np.ndarray = (points - self.centre) * self._pixels_per_degree + _SIZE / 2
        return found

    def visible(self, area: BaseGeometry) -> BaseGeometry:
        """Returns an area in pixels, clipped just outside the frame to hide the cut."""
        cut = shapely.clip_by_rect(shapely.transform(area, self.pixels), -20, -20, *_SIZE + 20)
        return shapely.make_valid(cut.simplify(0.2), method="structure", keep_collapsed=False)

    @property
    def _pixels_per_degree(self) -> np.ndarray:
        found: np.ndarray = metres_per_degree(self.centre[1]) / self.metres_per_pixel * [1, -1]
        return found


@dataclass(frozen=True)
class Outline:
    """The visible part of an airspace, in pixels."""

    name: str
    usage: str | None
    shape: BaseGeometry

    @property
    def fills_frame(self) -> bool:
        return self.shape.covers(shapely.box(0, 0, *_SIZE))

    @property
    def path(self) -> str:
        rings = shapely.get_rings(shapely.get_parts(self.shape))
        return "".join(path_data(shapely.get_coordinates(ring)) + "Z" for ring in rings)


class Chart:
    """What chart.svg.jinja draws, in pixels. The flight must have a fix."""

    width, height = _SIZE.tolist()

    def __init__(self, flight: Flight, airspaces: AirspaceIndex | None) -> None:
        track = flight.track
        self.view = view = View.of(track)
        region = view.surroundings.region
        self.areas = list(airspaces.near(region, flight.start, flight.end)) if airspaces else []
        self.outlines = self.outlines_in(view)
        self.scale_metres = round_step(view.metres_per_pixel * 60)

        self.pixels = pixels = view.pixels(track.points)
        gaps = np.flatnonzero(track.is_gap[1:-1] | track.after_jump[1:])
        self.track_path = "".join(path_data(_simplified(p)) for p in np.split(pixels, gaps + 1))
        self.gap_path = "".join(path_data(pixels[leg : leg + 2]) for leg in gaps)
        self._track_area = shapely.LineString(_simplified(np.repeat(pixels, 2, axis=0))).buffer(8)

        # From deep inside an airspace, or far outside all, only a wider view shows where they lie.
        needs_inset = self.areas and (not self.outlines or self.outlines[0].fills_frame)
        self.inset = _free_corner(self._track_area) if needs_inset else None

    def outlines_in(self, view: View) -> list[Outline]:
        """Returns the largest first, so that they hide no other."""
        outlines = (
            Outline(a.airspace.name or a.airspace.uuid, a.airspace.usage, view.visible(a.shape))
            for a in self.areas
            if a.shape is not None
        )
        return sorted((o for o in outlines if o.shape.area), key=lambda o: -o.shape.area)

    def labels(self) -> Iterator[tuple[str, str | None, float, float]]:
        """Yields the name, usage, x and y of each airspace that has room, the smallest first."""
        taken = [shape for shape in (self._track_area, self.inset) if shape]
        named = set()
        for outline in reversed(self.outlines):
            name = outline.name
            name = name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 1]}…"
            if name not in named and (box := _label_box(outline, len(name), taken)):
                taken.append(box)
                named.add(name)
                yield name, outline.usage, box.centroid.x, box.centroid.y


def usage_class(usage: str | None) -> str:
    return usage if usage in _USAGES else "other"


def _label_box(
    outline: Outline, letters: int, taken: Sequence[BaseGeometry]
) -> BaseGeometry | None:
    """Finds a free line near the outline's middle, or at the top right if it fills the frame."""
    half = np.array([letters * _LETTER_WIDTH, _LINE_HEIGHT - 1]) / 2
    room = outline.shape.buffer(_LINE_HEIGHT) & shapely.box(*half + 8, *_SIZE - half - 8)
    if room.is_empty:
        return None
    middle = shapely.get_coordinates(room.representative_point())[0]
    if outline.fills_frame:
        middle = np.array([_SIZE[0] - half[0] - 12, 20])
    for lines in sorted(range(-12, 13), key=abs):
        x, y = spot = middle + np.array([0, lines * _LINE_HEIGHT])
        box: BaseGeometry = shapely.box(*spot - half, *spot + half)
        if shapely.intersects_xy(room, x, y) and not any(map(box.intersects, taken)):
            return box
    return None


def _free_corner(track: BaseGeometry) -> BaseGeometry:
    width, height = _SIZE * _INSET_SCALE
    corners = (
        shapely.box(_SIZE[0] - 10 - width, top, _SIZE[0] - 10, top + height)
        for top in (_SIZE[1] - 10 - height, 10)
    )
    return min(corners, key=track.intersects)


def _simplified(pixels: np.ndarray) -> np.ndarray:
    if len(pixels) < 3:
        return pixels
    return shapely.get_coordinates(
        shapely.LineString(pixels).simplify(0.2, preserve_topology=False)
    )
