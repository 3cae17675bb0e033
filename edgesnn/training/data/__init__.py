"""Recordings to a `Dataset` of labelled frames. Needs no PyTorch."""
