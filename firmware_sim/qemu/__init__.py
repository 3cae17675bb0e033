"""The C core on an emulated Cortex-M4, and on the host."""
