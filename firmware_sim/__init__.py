"""A simulated board on a pseudo-terminal, which needs no compiler. See docs/serial.md."""
