"""The Numba engine. Nothing outside this folder imports Numba."""
