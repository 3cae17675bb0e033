"""Turns a time column into a sample rate, and into seconds from the start."""

from __future__ import annotations

import math
import re
from contextlib import suppress

import numpy as np

from edgesnn.streams.text.headings import normalise_name, unit_seconds
from edgesnn.streams.text.lines import count_numbers, parse_number

DAY = 86_400.0
UNITS = (1.0, 1e-3, 1e-6, 1e-9)
UNIX_SECONDS = (1e9, 4e9)  # the years 2001 to 2096
# Only the time of day is read, so the order of day and month never has to be guessed.
TIME_OF_DAY = re.compile(
    r"(?<![\d:.])(\d\d?)(?::|\.(?=\d\d\.))(\d\d)"  # 18:00, or the 18.00 of 18.00.00
    r"(?:[:.](\d\d(?:[.,]\d+)?))?"
    r"\s*([ap]m)?\s*(?:z|utc|[+-][\d:]+)?$",
    re.IGNORECASE,
)


def clock_seconds(cell: str) -> float | None:
    """Seconds since midnight.

    >>> clock_seconds("2024-03-01T00:01:02.5Z"), clock_seconds("1:00 PM"), clock_seconds("1/3/24")
    (62.5, 46800.0, None)
    """
    if not (found := TIME_OF_DAY.search(cell)):
        return None
    hours, minutes, seconds = int(found[1]), int(found[2]), parse_number(found[3] or "0") or 0.0
    if found[4]:
        hours = hours % 12 + 12 * (found[4].lower() == "pm")
    return 3600 * hours + 60 * minutes + seconds


class Clock:
    """A time column. `rate_hz` is None if its first cells show no rate, or no unit."""

    def __init__(self, heading: str, cells: list[str], expected_hz: float | None) -> None:
        self._time_of_day = 2 * count_numbers(cells) < len(cells)
        self._last_reading = math.nan
        self._period, self._unit, self.rate_hz = 0.0, 1.0, None
        readings = self._readings(cells)
        with suppress(ArithmeticError), np.errstate(all="raise"):
            step = _mean_step(self._steps(readings))
            unit = 1.0 if self._time_of_day else unit_seconds(heading)
            unit = unit or _guess_unit(heading, np.fmax.reduce(readings), step, expected_hz)
            if unit and 0 < step * unit < math.inf:
                self._period, self._unit = step * unit, unit
                self.rate_hz = float(f"{1 / self._period:.6g}")
        self._elapsed = -self._period  # so that the first row is at 0

    def seconds(self, cells: list[str]) -> np.ndarray:
        """The times of the next rows. A missing or backward step counts as one sample period."""
        readings = np.append(self._last_reading, self._readings(cells))
        steps = self._steps(readings) * self._unit
        steps[~(steps >= 0)] = self._period
        times = self._elapsed + np.cumsum(steps)
        self._last_reading, self._elapsed = readings[-1], times[-1]
        return times

    def _readings(self, cells: list[str]) -> np.ndarray:
        readings = np.array(
            list(map(clock_seconds if self._time_of_day else parse_number, cells)), float
        )
        return np.where(abs(readings) < 1e30, readings, np.nan)

    def _steps(self, readings: np.ndarray) -> np.ndarray:
        steps = np.diff(readings)
        return np.where(steps < -DAY / 2, steps + DAY, steps) if self._time_of_day else steps


def _mean_step(steps: np.ndarray) -> float:
    """The mean step between readings, leaving out pauses and dropped samples; 0 if unknown."""
    steps = steps[steps >= 0]
    ticks = np.flatnonzero(steps)
    if not ticks.size:
        return 0.0
    median = np.sort(steps)[len(steps) // 2]
    regular = steps[abs(steps - median) <= 0.6 * median]
    if median > 0 and len(regular) >= 0.8 * len(steps) and ticks.size >= 0.98 * len(steps):
        return float(regular.mean())
    # Samples come in bursts, or faster than the clock ticks: average from one tick to another.
    return float(steps[ticks[0] + 1 : ticks[-1] + 1].mean()) if ticks.size > 1 else 0.0


def _guess_unit(
    heading: str, reading: float, step: float, expected_hz: float | None
) -> float | None:
    """The unit of a column whose heading names none."""
    for unit in UNITS:
        if UNIX_SECONDS[0] < reading * unit < UNIX_SECONDS[1]:
            return unit
    if expected_hz and step:
        return min(UNITS, key=lambda unit: abs(np.log(step * unit * expected_hz)))
    if normalise_name(heading) == "timestamp" and 1 <= step <= 1000:
        return 1e-3  # as Edge Impulse writes it
    return 1.0 if step < 0.999 else None
