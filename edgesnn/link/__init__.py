"""The host's end of the link to a board that learns. See docs/serial.md."""
