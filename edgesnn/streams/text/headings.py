"""Recognises the headings of time, label and subject columns."""

from __future__ import annotations

import re

SECONDS_PER_UNIT = {
    **dict.fromkeys(("ns", "nanos", "nanoseconds"), 1e-9),
    **dict.fromkeys(("us", "µs", "μs", "micros", "microseconds"), 1e-6),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1.0),
    **dict.fromkeys(("min", "minutes"), 60.0),
}
TIME_WORDS = {"time", "timestamp", "datetime", "date", "elapsed", "epoch"}
TIME_WORDS |= {"seconds", "millis", "milliseconds", "micros", "microseconds"}
TIME_QUALIFIERS = {"stamp", "in", "unix", "utc", "local", "system", "sensor", "sample", "t"}
LABEL_WORDS = {"label", "labels", "class", "activity", "gesture", "annotation"}
SUBJECT_WORDS = {"subject", "user", "participant", "person", "speaker"}


def split_words(heading: str) -> list[str]:
    """A heading without its case and punctuation.

    >>> split_words("startTime (ms)")
    ['start', 'time', 'ms']
    """
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", heading).lower())


def normalise_name(name: str) -> str:
    """A name without case, spaces or underscores, for comparing channel names."""
    return re.sub(r"[\s_]", "", name).casefold()


def unit_seconds(heading: str) -> float | None:
    """The length of the unit of time that a heading names.

    >>> unit_seconds("Time (ms)"), unit_seconds("time")
    (0.001, None)
    """
    return next(filter(None, map(SECONDS_PER_UNIT.get, split_words(heading))), None)


def is_time_heading(heading: str) -> bool:
    """False for "time_of_flight", which is a measurement, and for "T", which is ambiguous."""
    words = set(split_words(heading))
    if words - TIME_WORDS - TIME_QUALIFIERS - SECONDS_PER_UNIT.keys():
        return False
    return bool(words & TIME_WORDS or ("t" in words and unit_seconds(heading)))


def is_label_heading(heading: str) -> bool:
    return _uses_only(LABEL_WORDS, heading)


def is_subject_heading(heading: str) -> bool:
    return _uses_only(SUBJECT_WORDS, heading)


def _uses_only(vocabulary: set[str], heading: str) -> bool:
    words = set(split_words(heading)) - {"id", "name"}
    return bool(words) and words <= vocabulary
