"""Simulated boards and hand-driven ports, on pseudo-terminals of the test's own."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from builders import random_model

from edgesnn.link import raw_state
from edgesnn.model.bundle import read_bundle, write_bundle
from edgesnn.runtime import Runtime
from firmware_sim.board import SimulatedBoard
from firmware_sim.faults import Faults
from firmware_sim.flash import Flash
from firmware_sim.terminal import Stopped, Terminal

SECTORS = [2048] * 16


def small_bundle(folder, model=None, **options):
    """A bundle with an empty graph, which only the device's side can use."""
    folder.mkdir()
    write_bundle(folder, model or random_model(**options), b"")
    return read_bundle(folder)


def local(bundle, **options):
    return Runtime(bundle.model, engine="numpy", checksum=bundle.checksum, **options)


def raw(bundle, state):
    return raw_state.pack(bundle.model, state)


@contextlib.contextmanager
def running(script, path):
    """Runs `script(terminal)` on a thread, and fails the test if that fails."""
    terminal = Terminal(path)
    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(script, terminal)
        try:
            yield str(path)
        finally:
            terminal.stop.set()
            with contextlib.suppress(Stopped):
                outcome.result()
            terminal.unplug()


@contextlib.contextmanager
def learning_board(bundle, flash=None, **faults):
    """The port, and the simulation behind it."""
    board = SimulatedBoard(bundle, flash or Flash(SECTORS), Faults(**faults))
    with running(board.run, bundle.folder.with_name("port")) as port:
        yield port, board


def saying(*pieces):
    """A script that writes these bytes once a host is there, and unplugs for each None."""

    def script(terminal):
        for piece in (b"", *pieces):
            if piece:
                terminal.write(piece)
                continue
            if piece is None:
                terminal.sleep(0.2)
                terminal.replug(0.1)
            terminal.wait_for_host()
            terminal.sleep(0.15)
        terminal.sleep(0.2)
        terminal.unplug()

    return script
