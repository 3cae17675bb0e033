"""TESS, and the ways in which a stream is taught with it."""
