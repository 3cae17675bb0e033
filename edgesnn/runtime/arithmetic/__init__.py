"""All that differs between number formats. The type of the first argument picks the version."""

from typing import Any

from edgesnn.runtime.arithmetic import floats, integers
from edgesnn.runtime.marking import by_format

# By a number type's kind. NumPy's primitives look a version up once, and not at every call.
BY_KIND: dict[str, Any] = {"f": floats, "i": integers}

wide = by_format(floats.wide, integers.wide)
as_input = by_format(floats.as_input, integers.as_input)
stored = by_format(floats.stored, integers.stored)
recalled = by_format(floats.recalled, integers.recalled)
shaken = by_format(floats.shaken, integers.shaken)
drive = by_format(floats.drive, integers.drive)
added = by_format(floats.added, integers.added)
scaled = by_format(floats.scaled, integers.scaled)
fraction = by_format(floats.fraction, integers.fraction)
integrate = by_format(floats.integrate, integers.integrate)
flushed = by_format(floats.flushed, integers.flushed)
spike = by_format(floats.spike, integers.spike)
after_reset = by_format(floats.after_reset, integers.after_reset)
pooled = by_format(floats.pooled, integers.pooled)
surrogate = by_format(floats.surrogate, integers.surrogate)
centred = by_format(floats.centred, integers.centred)
bounded = by_format(floats.bounded, integers.bounded)
less_overlap = by_format(floats.less_overlap, integers.less_overlap)
falloff = by_format(floats.falloff, integers.falloff)
share = by_format(floats.share, integers.share)
is_missing = by_format(floats.is_missing, integers.is_missing)
error = by_format(floats.error, integers.error)
modulated = by_format(floats.modulated, integers.modulated)
paced = by_format(floats.paced, integers.paced)
moved = by_format(floats.moved, integers.moved)
moved_bias = by_format(floats.moved_bias, integers.moved_bias)
