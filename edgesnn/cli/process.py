"""Settings of the whole process that suit a streaming command. A library must not make them."""

import atexit
import gc


def tune_for_streaming() -> None:
    # Searching imported modules for cycles, again and again and once more at exit, is a fifth
    # of a short run. A stream's own loop makes no cycles.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
