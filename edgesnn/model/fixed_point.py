"""The binary points of an int8 model. A number with N bits counts in steps of 2 ** -N."""

INPUT_BITS = 4  # frames and spikes, int8
VALUE_BITS = 8  # membranes, scores, presynaptic traces and errors, int16
FACTOR_BITS = 14  # leaks and other multipliers
BIAS_BITS = 16  # int32
MOST_WEIGHT_BITS = BIAS_BITS - INPUT_BITS  # each layer's int8 weights have a point of their own

VALUE_LIMIT = 2**15 - 1
BIAS_LIMIT = 2**24 - 1  # so that float32 holds a bias exactly
