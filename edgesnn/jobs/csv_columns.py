"""Columns of numbers and names as text, without a step of Python for each row.

A column is [rows, words] of four bytes each, padded anywhere with a byte that UTF-8 never uses.
Numbers are looked up three digits at a time, and `joined` takes the padding out.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

_PAD = b"\xff"


def names(texts: Sequence[str]) -> np.ndarray:
    encoded = [text.encode() for text in texts]
    size = -(-max(map(len, encoded)) // 4) * 4
    padded = b"".join(text.ljust(size, _PAD) for text in encoded)
    return np.frombuffer(padded, np.uint32).reshape(len(texts), -1)


def _groups(shown: np.ndarray | bool, then: bytes = _PAD) -> np.ndarray:
    """A word for each of 0 to 999: those of its three digits that are `shown`, and a last byte."""
    digits = np.where(shown, _DIGITS + ord("0"), ord(_PAD))
    return (
        np.column_stack([digits, np.full(1000, ord(then))]).astype(np.uint8).view(np.uint32)[:, 0]
    )


_NUMBERS, _PLACES = np.arange(1000)[:, None], np.array([100, 10, 1])
_DIGITS = _NUMBERS // _PLACES % 10
_UNLESS_LEADING_ZERO, _UNLESS_TRAILING_ZERO = _NUMBERS >= _PLACES, _NUMBERS % (10 * _PLACES) > 0
# In each table, the second thousand is for a group that has more digits beyond it.
_THOUSANDS = np.append(_groups(_UNLESS_LEADING_ZERO), _groups(True))
_UNITS = {
    then: np.append(_groups(_UNLESS_LEADING_ZERO | (_PLACES == 1), then), _groups(True, then))
    for then in (b",", b".")
}
_THOUSANDTHS = np.append(_groups(_UNLESS_TRAILING_ZERO | (_PLACES == 100)), _groups(True))
_MILLIONTHS, _LAST_THOUSANDTHS = _groups(_UNLESS_TRAILING_ZERO, b","), _groups(True, b"\n")


def whole(numbers: np.ndarray, then: bytes = b",") -> list[np.ndarray]:
    """Integers that are not negative.

    >>> joined(whole(np.array([0, 42, 1_000_007])))
    '0,42,1000007,'
    """
    words: list[np.ndarray] = []
    table = _UNITS[then]
    while True:
        higher = numbers // 1000
        words.insert(0, table.take(numbers - 1000 * np.maximum(higher - 1, 0)))
        if not higher.any():
            return words
        numbers, table = higher, _THOUSANDS


def six_decimals(numbers: np.ndarray) -> list[np.ndarray]:
    """Rounded, and without the zeros at their end.

    >>> joined(six_decimals(np.array([3, 0.25, 1 / 3, 1.00001])))
    '3.0,0.25,0.333333,1.00001,'
    """
    thousandths, low = _split(np.rint(numbers * 1e6).astype(np.int64))
    units, high = _split(thousandths)
    return [*whole(units, b"."), _THOUSANDTHS.take(high + 1000 * (low > 0)), _MILLIONTHS.take(low)]


def shares(numbers: np.ndarray) -> list[np.ndarray]:
    """From 0 to 1, with three decimals, as the last column of a line."""
    units, thousandths = _split(np.rint(numbers.astype(np.float64) * 1000).astype(np.int64))
    return [_UNITS[b"."].take(units), _LAST_THOUSANDTHS.take(thousandths)]


def six_digits(numbers: np.ndarray) -> list[np.ndarray]:
    """[rows, columns] of any size, as the last columns of a line."""
    row = b",".join([b"%-15.6g"] * numbers.shape[1]) + b"\n"
    text = row * len(numbers) % tuple(numbers.ravel().tolist())
    return [np.frombuffer(text.replace(b" ", _PAD), np.uint32).reshape(len(numbers), -1)]


def joined(columns: Sequence[np.ndarray]) -> str:
    return np.column_stack(columns).tobytes().translate(None, _PAD).decode()


def _split(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    higher = numbers // 1000  # which NumPy does several times faster than a remainder
    return higher, numbers - 1000 * higher
