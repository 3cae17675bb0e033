"""Chooses how a trained network will decide and learn on the device. Needs no PyTorch."""
