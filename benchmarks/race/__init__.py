"""The parts of speed.py: the networks, each runner, the stopwatch and the tables."""
