"""Marks the functions that both engines run, without importing Numba."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., object])
Version = Callable[..., Any]
KERNELS: dict[Version, bool] = {}  # and whether each is inlined
VERSIONS: dict[Version, tuple[Version, Version]] = {}


def kernel(function: Function) -> Function:
    """Python runs it as it is, and Numba compiles the same text. It must not allocate."""
    KERNELS[function] = False
    return function


def inlined(function: Function) -> Function:
    """A kernel so short that a call would cost as much as its work."""
    KERNELS[function] = True
    return function


def by_format(for_floats: Version, for_integers: Version) -> Version:
    """One function that calls either, by the number type of its first argument."""

    def either(first: Any, *others: Any) -> Any:
        return (for_floats if first.dtype.kind == "f" else for_integers)(first, *others)

    VERSIONS[either] = (for_floats, for_integers)
    return either
