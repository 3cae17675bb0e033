"""The headings by which people mark time, label and subject columns."""

from __future__ import annotations

from edgesnn.streams.text import words_of

SECONDS_PER_UNIT = {
    word: seconds
    for seconds, words in (
        (1e-9, ("ns", "nanos", "nanoseconds")),
        (1e-6, ("us", "µs", "μs", "micros", "microseconds")),
        (1e-3, ("ms", "msec", "millis", "milliseconds")),
        (1.0, ("s", "sec", "secs", "seconds")),
        (60.0, ("min", "minutes")),
    )
    for word in words
}
TIME_WORDS = {"time", "timestamp", "datetime", "date", "elapsed", "epoch"}
TIME_WORDS |= {"seconds", "millis", "milliseconds", "micros", "microseconds"}
TIME_QUALIFIERS = {"stamp", "in", "unix", "utc", "local", "system", "sensor", "sample", "t"}
LABEL_WORDS = {"label", "labels", "class", "activity", "gesture", "annotation"}
SUBJECT_WORDS = {"subject", "user", "participant", "person", "speaker"}


def unit_seconds(heading: str) -> float | None:
    """The length of the unit of time that a heading names.

    >>> unit_seconds("Time (ms)"), unit_seconds("time")
    (0.001, None)
    """
    return next(filter(None, map(SECONDS_PER_UNIT.get, words_of(heading))), None)


def names_time(heading: str) -> bool:
    """Whether a heading is a clock's. "time_of_flight" is a sensor's, and "T" may be either."""
    words = set(words_of(heading))
    if words - TIME_WORDS - TIME_QUALIFIERS - SECONDS_PER_UNIT.keys():
        return False
    return bool(words & TIME_WORDS or ("t" in words and unit_seconds(heading)))


def names_label(heading: str) -> bool:
    return _names_one_of(LABEL_WORDS, heading)


def names_subject(heading: str) -> bool:
    return _names_one_of(SUBJECT_WORDS, heading)


def _names_one_of(vocabulary: set[str], heading: str) -> bool:
    words = set(words_of(heading)) - {"id", "name"}
    return bool(words) and words <= vocabulary
