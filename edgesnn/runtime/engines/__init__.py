"""The two engines, NumPy and Numba, and the two number formats, float32 and int8."""
