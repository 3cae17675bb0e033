"""What the kernels work on: named views into the arena, and constants, in records."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Value = Any  # a number or an array, in the model's number format
Tape = list[tuple[Callable[..., object], tuple[Any, ...]]]  # functions, and their arguments
LIVE, REPLAY = 0, 1  # lanes of neuron state


class Tables(NamedTuple):
    """Scratch for `compiled/tables.py`."""

    spike: Value  # what a spike is, as an input
    sums: np.ndarray  # [patterns of a tile's groups of rows, a tile's columns]
    patterns: np.ndarray  # [tiles, rows of the input]: a bit for each spike
    totals: np.ndarray  # [rows of the input, a tile's columns]; no rows if there are no tables


class Synapses(NamedTuple):
    """Weights, and the update that waits for the end of the block: ΔW = preᵀ post."""

    weights: np.ndarray  # [fan_in, width]
    bias: np.ndarray  # [width]
    weight_shift: int  # the three shifts place binary points, in an int8 model
    centre: np.ndarray  # [fan_in], taken off the input in an update
    step: Value  # 0 for frozen weights
    step_shift: int
    bias_shift: int
    pre: np.ndarray  # [rows, inputs + edge + 1]; the last column is the bias's constant input
    post: np.ndarray  # [rows, neurons]
    mean_scores: np.ndarray  # [outputs], whose error these synapses learn from
    events: np.ndarray  # scratch: which inputs are not silent
    sums: np.ndarray  # scratch, [some rows, width], of a product
    tables: Tables


class Grid(NamedTuple):
    """A convolution's tables of sites. A table has no rows where a layer has no use for it."""

    windows: np.ndarray  # [sites, taps]: the input sites that each site sees
    input_channels: int
    # [input sites, most, 2]: each tap that sees an input site, and the site that it is of. The
    # list is filled up with a site past the last. Only a narrow layer has this table.
    reach: np.ndarray
    pool_windows: np.ndarray  # [output sites, sites in one]
    pools_by_max: bool
    b_windows: np.ndarray  # [sites that B sees, sites in one]
    cells: np.ndarray  # [sites]: the row of `b_windows` that each is in, or -1
    shortcut_sites: np.ndarray  # [sites], of the residual block's input
    shortcut_channels: int
    blank: np.ndarray  # [span, input_channels]: the zeros that pad the input
    patches: np.ndarray  # scratch, [some sites, fan_in]: what each sees of the input
    pre_patches: np.ndarray  # scratch, [some sites, fan_in + 1]: and of a presynaptic factor
    drives: np.ndarray  # `potentials`, as [span * sites, channels]
    post: np.ndarray  # `synapses.post`, as [rows * sites, channels]


class Neurons(NamedTuple):
    synapses: Synapses
    recurrent: np.ndarray  # [neurons or 0, channels]: the last rows of the weights
    grid: Grid
    leak: np.ndarray  # [neurons]
    current_leak: np.ndarray  # [neurons], or empty without a synaptic current
    threshold: np.ndarray  # [neurons]
    drop: np.ndarray  # [neurons]: what a subtractive reset takes off
    resets_to_zero: bool
    inputs: int
    input_centre: np.ndarray  # [inputs]
    edge_centre: np.ndarray  # [edge]: of a recurrent layer's own spikes, or of a padding site
    b_matrix: np.ndarray  # [outputs, b_width]
    b_columns: np.ndarray  # its transpose
    membrane: np.ndarray  # [lanes, neurons], after the reset
    current: np.ndarray  # [lanes, neurons or 0]
    last_spikes: np.ndarray  # [lanes, neurons]
    potentials: np.ndarray  # [span, neurons]: u[t] through the block, before the reset
    spikes: np.ndarray  # [1 + span, neurons]: o[t], from the frame before the block
    outputs: np.ndarray  # [span, outputs]: the spikes, pooled for the next layer
    b_inputs: np.ndarray  # [block, b_width]: and for B
    signals: np.ndarray  # scratch, [1, b_width]
    spike_counts: np.ndarray  # [neurons], or empty if they are not counted
    output_counts: np.ndarray  # [outputs], likewise
    pre_trace: np.ndarray  # [inputs + edge + 1]: q
    post_trace: np.ndarray  # [neurons]: h, as the next frame will see it


class Rule(NamedTuple):
    block: int
    lambda_pre: Value
    lambda_post: Value
    alpha_pre: Value
    alpha_post: Value
    gain: Value
    smoothing: int
    softmax: bool
    outputs: int  # in use; the rest are spare
    error_limit: Value
    one: Value
    no_target: Value
    errors: np.ndarray  # scratch, [block, outputs + spare]


class Net(NamedTuple):
    layers: tuple[Neurons, ...]
    readout: Synapses
    direct: Synapses  # from frames to scores; its weights have no rows if there is no such path
    rule: Rule
    offset: np.ndarray  # [width]: the drift that is taken off each frame
    frames: np.ndarray  # scratch, [span, width]
    frame_counts: np.ndarray  # [width], or empty: how often each input was not zero
    history: np.ndarray  # [frames, width] int8: a ring, on the counters's clock
    counters: np.ndarray  # [1] of buffers.COUNTERS
    clock: np.ndarray  # [1]: that field of it, which NumPy reaches sooner this way
    tape: Tape  # see `tape.py`; it may be empty, and leaves its scores in `rule.errors`


class Judge(NamedTuple):
    """See `edgesnn.model.Decoding` for the settings."""

    evidence: np.ndarray  # [outputs in use]
    decay: Value
    bound: Value
    unit: float  # of evidence, in nats
    totals: np.ndarray  # scratch, [span, outputs in use]


class Express(NamedTuple):
    """What takes samples straight to decisions, where one sample is one frame."""

    net: Net
    judge: Judge
    line: np.ndarray  # [2]: the slope and intercept of the confidence
    mean: np.ndarray  # [width]
    scale: np.ndarray  # [width]
    last_valid: np.ndarray  # [width]: the sample that would stand in for a gap
    frames: np.ndarray  # scratch, [span, width] float32
    scores: np.ndarray  # scratch, [span, outputs + spare]


class Memory(NamedTuple):
    """See `edgesnn.model.Rehearsal` for the settings."""

    examples: np.ndarray  # [groups, slots, rows, width] int8
    example_targets: np.ndarray  # [groups, slots, regression targets]
    filled: np.ndarray  # [groups]
    seen: np.ndarray  # [groups]: the reservoir's count
    recent_examples: np.ndarray  # [entries, 2] uint32: see `examples._note_source`
    anchors: np.ndarray
    anchor_targets: np.ndarray
    runs: np.ndarray  # [2] of buffers.RUN: the live run, and that of a late label
    run_target: np.ndarray  # [regression targets]
    replay_targets: np.ndarray  # scratch, [block, outputs + spare]
    replay_noise: np.ndarray  # scratch, [width]
    noise: np.ndarray  # a fixed table
    jitter: np.ndarray
    whole: bool  # an example is a whole recording or labelled interval
    settle: int  # frames into a run before its first example
    span: int
    longest: int  # frames that an example may cover
    spacing: int
    steps: int
    warm_up: int
    replays: int
    replays_per_block: int
    blocks_per_replay: int
    anchor_share: int  # in 256ths
