"""Marks the functions that both engines run, without importing Numba."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., object])
Version = Callable[..., Any]
KERNELS: list[Version] = []
VERSIONS: dict[Version, tuple[Version, Version]] = {}


def kernel(function: Function) -> Function:
    """Python runs it as it is, and Numba compiles the same text. It must not allocate."""
    KERNELS.append(function)
    return function


def by_format(for_floats: Version, for_integers: Version) -> Version:
    """One function that calls either, by the number type of its first argument."""

    def either(first: Any, *others: Any) -> Any:
        return (for_floats if first.dtype.kind == "f" else for_integers)(first, *others)

    VERSIONS[either] = (for_floats, for_integers)
    return either
