"""Numbers, text, arrays and structures as C source."""

from __future__ import annotations

import re
import textwrap
from typing import Any

import numpy as np


def c_type(dtype: np.dtype | str) -> str:
    name = np.dtype(dtype).name
    return "float" if name == "float32" else f"{name}_t"


def number(value: Any) -> str:
    """
    >>> number(np.int8(-3)), number(True), number(0.1), number(2.0)
    ('-3', '1', '0.1f', '2.0f')
    """
    if np.asarray(value).dtype.kind == "f":
        return f"{np.float32(value)!s}f"  # the fewest digits that give the same bits back
    return str(int(value))


def string(text: str) -> str:
    r"""A literal that stays text, whatever a user has written.

    >>> print(string('a "*/ü'))
    "a\040\042\052\057\303\274"
    """
    escaped = re.sub(rb"\W", lambda byte: b"\\%03o" % ord(byte[0]), text.encode())
    return f'"{escaped.decode()}"'


class Initialisers:
    """Writes initialisers, and collects the constant arrays that they point to."""

    def __init__(self) -> None:
        self.arrays: list[str] = []

    def write(self, value: Any, name: str, depth: int = 0) -> str:
        """A dict is a structure, a list is any braced list, and a string is C.

        A NumPy array, or a pair of a C type and a list, becomes a constant array called `name`.
        """
        if isinstance(value, np.ndarray) and value.ndim:
            value = (c_type(value.dtype), value.ravel()) if value.size else None
        if isinstance(value, tuple):
            items = ", ".join(self.write(each, name) for each in value[1])
            body = textwrap.indent(textwrap.fill(items, 96, break_long_words=False), "    ")
            self.arrays.append(f"static const {value[0]} {name}[] = {{\n{body}\n}};\n")
            return name
        if isinstance(value, list):
            return "{" + ", ".join(self.write(each, name) for each in value) + "}"
        if isinstance(value, dict):
            members = (
                f"{'    ' * depth}    .{key} = {self.write(each, f'{name}_{key}', depth + 1)},\n"
                for key, each in value.items()
            )
            return "{\n" + "".join(members) + "    " * depth + "}"
        return "NULL" if value is None else value if isinstance(value, str) else number(value)
