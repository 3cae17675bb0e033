"""Settings of the whole process that suit a streaming command. A library must not make them."""

import atexit
import gc


def tune_for_streaming() -> None:
    # Searching imported modules for cycles, again and again and once more at exit, is a fifth
    # of a short run. A stream's own loop makes no cycles.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # glibc hands a chunk's temporary arrays back to the system, and faults them in again for the
    # next, until it has seen a larger block freed. That can double a front end's time.
    bytes(2**24)
