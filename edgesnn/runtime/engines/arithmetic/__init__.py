"""All that differs between number formats. The type of the first argument picks the version."""

from typing import Any

from edgesnn.runtime.engines.arithmetic import floats, integers
from edgesnn.runtime.engines.jit import by_format

# By a number type's kind. NumPy's primitives look a version up once, and not at every call.
BY_KIND: dict[str, Any] = {"f": floats, "i": integers}

widen = by_format(floats.widen, integers.widen)
saturate = by_format(floats.saturate, integers.saturate)
quantize_input = by_format(floats.quantize_input, integers.quantize_input)
quantize = by_format(floats.quantize, integers.quantize)
dequantize = by_format(floats.dequantize, integers.dequantize)
scale_noise = by_format(floats.scale_noise, integers.scale_noise)
add_bias = by_format(floats.add_bias, integers.add_bias)
add = by_format(floats.add, integers.add)
scale = by_format(floats.scale, integers.scale)
scale_by_ratio = by_format(floats.scale_by_ratio, integers.scale_by_ratio)
integrate = by_format(floats.integrate, integers.integrate)
flush_to_zero = by_format(floats.flush_to_zero, integers.flush_to_zero)
spike = by_format(floats.spike, integers.spike)
reset = by_format(floats.reset, integers.reset)
pool = by_format(floats.pool, integers.pool)
centre = by_format(floats.centre, integers.centre)
saturate_trace = by_format(floats.saturate_trace, integers.saturate_trace)
subtract_dot = by_format(floats.subtract_dot, integers.subtract_dot)
negative_exp = by_format(floats.negative_exp, integers.negative_exp)
divide = by_format(floats.divide, integers.divide)
error = by_format(floats.error, integers.error)
multiply = by_format(floats.multiply, integers.multiply)
scale_by_learning_rate = by_format(floats.scale_by_learning_rate, integers.scale_by_learning_rate)
update_weight = by_format(floats.update_weight, integers.update_weight)
update_bias = by_format(floats.update_bias, integers.update_bias)
