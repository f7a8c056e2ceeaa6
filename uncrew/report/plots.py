"""Lays out the plots of height, speed and battery against time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uncrew.analytics.battery import battery_readings, voltage_readings
from uncrew.analytics.flight import Flight
from uncrew.report.svg import path_data, round_step

_TIME_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200)
_MOST_TIME_TICKS = 7


@dataclass(frozen=True)
class Plot:
    """`name` is its CSS class, and its key in the cursor's readings."""

    name: str
    title: str
    unit: str
    duration: float
    seconds: np.ndarray
    values: np.ndarray
    gaps: Sequence[tuple[float, float]] = ()

    width, height = 520, 136
    left, right, top, bottom = 38, 506, 8, 116

    @property
    def is_empty(self) -> bool:
        return bool(np.isnan(self.values).all())

    def x(self, seconds: np.ndarray) -> np.ndarray:
        x: np.ndarray = np.interp(seconds, [0, self.duration], [self.left, self.right])
        return x

    def y(self, values: np.ndarray) -> np.ndarray:
        low, high, _ = self._value_axis
        y: np.ndarray = np.interp(values, [low, high], [self.bottom, self.top])
        return y

    @property
    def time_ticks(self) -> range:
        step = next(step for step in _TIME_STEPS if self.duration / step <= _MOST_TIME_TICKS)
        return range(0, int(self.duration) + 1, step)

    @property
    def value_ticks(self) -> np.ndarray:
        low, high, step = self._value_axis
        return np.arange(math.ceil(low / step), round(high / step) + 1) * step

    @property
    def path(self) -> str:
        """The line, interrupted at each gap."""
        points = _downsample(np.column_stack([self.x(self.seconds), self.y(self.values)]))
        gap_middles = self.x(np.reshape(self.gaps, (-1, 2))).mean(axis=1)
        return path_data(np.insert(points, points[:, 0].searchsorted(gap_middles), np.nan, axis=0))

    @cached_property
    def _value_axis(self) -> tuple[float, float, float]:
        """Its bottom, its top and the step between ticks."""
        low, high = min(np.nanmin(self.values), 0), max(np.nanmax(self.values), 1)
        step = round_step((high - low) / 4)
        # The bottom is not rounded down: noise just below 0 is not worth a whole step.
        return low, math.ceil(high / step) * step, step


def plots_of(flight: Flight) -> list[Plot]:
    track, duration = flight.track, flight.track.duration or 1
    datum = {"AGL": "ground", "TAKEOFF": "take-off"}.get(track.reference or "", "ground at arming")
    height_title = f"Height above {datum}"
    battery = Plot("battery", "Battery", "%", duration, *battery_readings(flight).trusted)
    volts = Plot("battery", "Battery", "V", duration, *voltage_readings(flight).trusted)
    if battery.is_empty and not volts.is_empty:
        battery = volts
    return [
        Plot("height", height_title, "m", duration, track.seconds, track.heights, track.gaps),
        Plot("speed", "Ground speed", "m/s", duration, track.seconds, track.speeds, track.gaps),
        battery,
    ]


def _downsample(points: np.ndarray) -> np.ndarray:
    """Keeps the lowest and highest point of each half pixel, so that no peak is lost."""
    columns = np.floor(points[:, 0] * 2)
    order = np.lexsort([points[:, 1], columns])
    firsts = np.diff(columns[order], prepend=-1) > 0
    return points.take(np.sort(order[firsts | np.roll(firsts, -1)]), axis=0)
