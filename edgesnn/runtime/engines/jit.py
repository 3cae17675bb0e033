"""Decorators for code that both engines run. This module does not import Numba.

Python runs a kernel as it is, and Numba compiles the same text. A kernel allocates nothing, so
results go into its last arguments.

A kernel that is given to `Engine.bind`, and each record that it takes, declares its arrays as
`Annotated[ndarray, "type[shape]"]`. The type is one of NumPy's, or a field of `NumberFormat`.
"const" in front of it also admits a read-only array.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

Value = Any  # a number or an array, in the model's number format
Constant = Annotated[Any, "total"]  # a number, in the model's number format
Function = Callable[..., Any]
_F = TypeVar("_F", bound=Function)

KERNELS: dict[Function, bool] = {}  # and whether each is inlined
ELEMENTWISE: dict[Function, Function] = {}  # and the function of single numbers that each applies
BY_FORMAT: dict[Function, tuple[Function, Function]] = {}


def kernel(function: _F) -> _F:
    KERNELS[function] = False
    return function


def inlined(function: _F) -> _F:
    """A kernel so short that a call would cost as much as its work."""
    KERNELS[function] = True
    return function


def elementwise(function: Function) -> Function:
    """Like a ufunc: `f(*inputs, out)` broadcasts its inputs, and writes the result to `out`.

    Without `out`, it writes to the last input.
    """
    inputs = len(inspect.signature(function).parameters)

    @functools.wraps(function)
    def on_arrays(*arguments: Any) -> None:
        arguments[-1][...] = function(*arguments[:inputs])

    ELEMENTWISE[on_arrays] = function if function in BY_FORMAT else inlined(function)
    return on_arrays


def by_format(for_floats: Function, for_integers: Function) -> Function:
    """One function that calls either, by the number type of its first argument."""

    @functools.wraps(for_floats)
    def either(first: Any, *others: Any) -> Any:
        return (for_floats if first.dtype.kind == "f" else for_integers)(first, *others)

    BY_FORMAT[either] = (for_floats, for_integers)
    return either
