"""Whole jobs over a stream and a runtime."""
