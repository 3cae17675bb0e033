"""All that differs between number formats.

`floats.py` and `integers.py` have the same functions. Each is offered here under its name, and the
type of its first argument picks the version.
"""

import inspect
from typing import TYPE_CHECKING, Any

from edgesnn.runtime.engines.arithmetic import floats, integers
from edgesnn.runtime.engines.jit import Function, by_format

# By a number type's kind. NumPy's primitives look a version up once, and not at every call.
BY_KIND: dict[str, Any] = {"f": floats, "i": integers}

for _name, _for_floats in inspect.getmembers(floats, inspect.isfunction):
    globals()[_name] = by_format(_for_floats, getattr(integers, _name))

if TYPE_CHECKING:

    def __getattr__(name: str) -> Function: ...
