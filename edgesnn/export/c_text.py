"""Numbers, arrays and structures as C source. No text of a user's is ever written as C."""

from __future__ import annotations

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


class Constants:
    """Writes initialisers, and collects the constant arrays that they point to."""

    def __init__(self) -> None:
        self.definitions: list[str] = []

    def initialiser(self, value: Any, name: str = "", depth: int = 0) -> str:
        """A dict is a structure, a list an array of them, None a null pointer, and a string C."""
        if isinstance(value, np.ndarray) and value.ndim:
            return self._array(name, value)
        if isinstance(value, dict):
            members = [
                f".{key} = {self.initialiser(each, f'{name}_{key}'.lstrip('_'), depth + 1)}"
                for key, each in value.items()
            ]
        elif isinstance(value, list):
            members = [
                self.initialiser(each, f"{name}_{index}", depth + 1)
                for index, each in enumerate(value)
            ]
        else:
            return "NULL" if value is None else value if isinstance(value, str) else number(value)
        if len(line := ", ".join(members)) < 64:
            return f"{{{line}}}"
        indent = "    " * depth
        return "{\n" + "".join(f"{indent}    {member},\n" for member in members) + indent + "}"

    def _array(self, name: str, values: np.ndarray) -> str:
        numbers = ", ".join(map(number, values.ravel())) or "0"  # C has no empty arrays
        body = textwrap.fill(numbers, 100, initial_indent="    ", subsequent_indent="    ")
        shape = "".join(f"[{size}]" for size in values.shape)
        self.definitions.append(
            f"static const {c_type(values.dtype)} {name}[] = {{ /* {shape} */\n{body}\n}};\n"
        )
        return name
