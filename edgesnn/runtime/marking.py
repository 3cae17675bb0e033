"""Marks the functions that both engines run, without importing Numba."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

Function = TypeVar("Function", bound=Callable[..., object])
KERNELS: list[Callable[..., object]] = []


def kernel(function: Function) -> Function:
    """Python runs it as it is, and Numba compiles the same text. It must not allocate."""
    KERNELS.append(function)
    return function
