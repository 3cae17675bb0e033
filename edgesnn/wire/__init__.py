"""The wire format of docs/protocol.md, and the serial port that carries it."""
