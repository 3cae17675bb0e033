"""A board as a sensor: its packets or lines, from a port or a recording."""
