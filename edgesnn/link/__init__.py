"""The wire format of docs/protocol.md, and the host's end of a serial line."""
