"""A model as JSON values and named tensors: the form that checkpoints and bundles store."""

from __future__ import annotations

import dataclasses
import math
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from edgesnn.model.checks import require
from edgesnn.model.model import Model


def flatten(model: Model) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """In the description, each tensor is replaced by its name: the dotted path to it."""
    tensors: dict[str, np.ndarray] = {}

    def described(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            name = path.rstrip(".")
            tensors[name] = np.ascontiguousarray(value)
            return name
        if dataclasses.is_dataclass(value):
            value = dict(_stored_fields(value))
        if isinstance(value, dict):
            return {key: described(item, f"{path}{key}.") for key, item in value.items()}
        if isinstance(value, tuple):
            return [described(item, f"{path}{index}.") for index, item in enumerate(value)]
        return value.item() if isinstance(value, np.generic) else value

    return described(model, ""), tensors


def _stored_fields(record: Any) -> Iterator[tuple[str, Any]]:
    for field in dataclasses.fields(record):
        value = getattr(record, field.name)
        if "since" not in field.metadata or isinstance(value, np.ndarray) or value != field.default:
            yield field.name, value


def unflatten(description: Any, tensors: Mapping[str, np.ndarray]) -> Model:
    """The reverse of `flatten`. Every value is checked against its field's annotation."""

    def built(kind: Any, value: Any) -> Any:
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if origin in (typing.Union, types.UnionType):  # always "something or None"
            return None if value is None else built(arguments[0], value)
        if origin is typing.Literal:
            require(value in arguments, f"{value!r} is not one of {arguments}")
            return value
        if origin is tuple:
            require(isinstance(value, list), f"{value!r} is not a list")
            require(... in arguments or len(value) == len(arguments), f"{value!r} is misshapen")
            return tuple(built(arguments[0], item) for item in value)
        if origin is dict:
            return {key: built(arguments[1], item) for key, item in built(dict, value).items()}
        if kind is np.ndarray:
            require(built(str, value) in tensors, f"the tensor {value!r} is missing")
            return tensors[value]
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            kinds, given = typing.get_type_hints(kind), built(dict, value)
            fields = dataclasses.fields(kind)
            needed = {field.name for field in fields if field.default is dataclasses.MISSING}
            require(needed <= set(given) <= set(kinds), f"{kind.__name__} has other fields")
            return kind(**{key: built(kinds[key], item) for key, item in given.items()})
        if kind is float:
            require(isinstance(value, int | float) and math.isfinite(value), f"{value!r} is NaN")
            return float(value)
        require(isinstance(value, kind), f"{value!r} is not of type {kind.__name__}")
        return value

    return built(Model, description)
