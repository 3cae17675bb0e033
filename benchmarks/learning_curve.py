"""Accuracy against seconds of labelled data, and what each departure from published TESS gains."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
from scoreboard import classical
from scoreboard.studies import Study, adapt, studies_from_arguments
from scoreboard.tasks import Clip, joined
from tables import print_table

from edgesnn import Runtime
from edgesnn.model import Model
from edgesnn.streams import Recording
from edgesnn.training import LIFState, SpikingNetwork
from edgesnn.training.data.dataset import frames_of

SECONDS = {"watch": (3, 4, 6, 8), "emg_shift": (0.5, 1, 3, 6)}  # for each class
BPTT_RATES = (
    1e-4,
    3e-4,
    1e-3,
    3e-3,
    1e-2,
)  # the peer gets the best learning rate at each point
BPTT_FRAMES = 6


def shortened(calibration: Sequence[Clip], samples: int) -> list[Clip]:
    """The first `samples` of each class."""
    left, kept = {clip.label: samples for clip in calibration}, []
    for clip in calibration:
        if left[clip.label] > 0:
            kept.append(clip.cut(0, left[clip.label]))
            left[clip.label] -= len(clip.x)
    return kept


def online_bptt(model: Model, calibration: Sequence[Clip], learning_rate: float) -> Model:
    """The same pretrained network, trained with Adam by truncated BPTT in stream order."""
    network = SpikingNetwork.from_description(model.network)
    optimiser, state = torch.optim.Adam(network.parameters(), learning_rate), None
    samples, labels = joined(calibration)
    recording = Recording(np.float32(samples), np.int32(labels))
    frames, labels = map(torch.from_numpy, frames_of(model, recording))
    for x, y in zip(frames.split(BPTT_FRAMES), labels.split(BPTT_FRAMES), strict=True):
        activity = network(x[:, None], state)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(activity.scores[:, 0], y.long()).backward()
        optimiser.step()
        state = [LIFState(*(part.detach() for part in layer)) for layer in activity.state]
    return replace(model, network=network.describe())


def mean_accuracy(study: Study, runtimes: Iterable[Runtime]) -> float:
    """Of one runtime for each user."""
    pairs = zip(runtimes, study.users, strict=True)
    return np.mean([study.accuracy(runtime, user.test) for runtime, user in pairs])


def adapted(study: Study, model: Model, shown: list[list[Clip]], **options: object) -> float:
    return mean_accuracy(study, (adapt(Runtime(model, **options), *joined(c)) for c in shown))


def classical_accuracy(study: Study, shown: list[list[Clip]]) -> float:
    task, accuracies = study.task, []
    old = classical.fit(*classical.table(task, task.folds[0].train))
    for clips, user in zip(shown, study.users, strict=True):
        usable = [clip for clip in clips if len(task.scored_samples(clip))]  # a window or longer
        new = old.adapted(*classical.table(task, usable)) if usable else old
        accuracies.append(new.accuracy(*classical.table(task, user.test)))
    return 100 * np.mean(accuracies)


def curve(study: Study) -> dict[str, list[float]]:
    model, users = study.model(), study.users
    frozen = mean_accuracy(study, (Runtime(model) for _ in users))
    frozen_peer = classical_accuracy(study, [[] for _ in users])
    rows = {"edgesnn": [frozen], "Classical": [frozen_peer], "Online BPTT": [frozen]}
    for seconds in SECONDS[study.name]:
        shown = [shortened(user.calibration, round(seconds * study.task.rate_hz)) for user in users]
        rows["edgesnn"].append(adapted(study, model, shown))
        rows["Classical"].append(classical_accuracy(study, shown))
        by_rate = [
            mean_accuracy(study, (Runtime(online_bptt(model, clips, rate)) for clips in shown))
            for rate in BPTT_RATES
        ]
        rows["Online BPTT"].append(max(by_rate))
    return rows


def departures(study: Study) -> dict[str, float]:
    """Down to the default, each row adds one thing to the row before."""
    model, shown = study.model(), [user.calibration for user in study.users]
    settings = model.rehearsal
    no_jitter = replace(model, rehearsal=replace(settings, jitter=0 * settings.jitter))
    no_anchors = replace(no_jitter, rehearsal=replace(no_jitter.rehearsal, anchor_share=0.0))
    return {
        "Published ΔW, in stream order": adapted(study, model, shown, rule="paper"),
        "Centred inputs, and a gain on B": adapted(study, model, shown, rule="online"),
        "Rehearsal, with prototypes and templates": adapted(study, no_anchors, shown),
        "Anchors": adapted(study, no_jitter, shown),
        "Jitter (the default)": adapted(study, model, shown),
        "The default, with α_post = 0": adapted(study, model, shown, alpha_post=0),
        "The default, with the layers frozen": adapted(study, model, shown, learn="readout"),
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    results = {}
    for study in studies_from_arguments(__doc__):
        header = [f"{study.name}: seconds a class", "0", *map(str, SECONDS[study.name])]
        print_table(header, curve(study))
        results[study.name] = departures(study)
    rows = {name: [each[name] for each in results.values()] for name in results["watch"]}
    print_table(["Accuracy", *results], rows)
