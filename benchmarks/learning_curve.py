"""Accuracy against seconds of labelled data, and what each departure from published TESS gains."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from classical import Discriminant
from people import Study, accuracy, cut, joined, label_of, print_table, studies, taught

from edgesnn import Runtime
from edgesnn.model import Model
from edgesnn.streams import Recording
from edgesnn.training import LIFState, SpikingNetwork
from edgesnn.training.data.dataset import frames_of

SECONDS = {"watch": (3, 4, 6, 8), "emg_shift": (0.5, 1, 3, 6)}  # for each class
BPTT_RATES, BPTT_FRAMES = (
    (1e-4, 3e-4, 1e-3, 3e-3, 1e-2),
    6,
)  # the peer gets the best rate at each point


def shortened(calibration: Sequence[Recording], samples: int) -> list[Recording]:
    left, kept = dict.fromkeys(map(label_of, calibration), samples), []
    for recording in calibration:
        if left[label_of(recording)] > 0:
            kept.append(cut(recording, 0, left[label_of(recording)]))
            left[label_of(recording)] -= len(recording.samples)
    return kept


def online_bptt(model: Model, calibration: Sequence[Recording], rate: float) -> Model:
    """The same pretrained network, trained with Adam by truncated BPTT in stream order."""
    network = SpikingNetwork.from_description(model.network)
    optimiser, state = torch.optim.Adam(network.parameters(), rate), None
    frames, labels = map(torch.from_numpy, frames_of(model, Recording(*joined(calibration))))
    for x, y in zip(frames.split(BPTT_FRAMES), labels.split(BPTT_FRAMES), strict=True):
        activity = network(x[:, None], state)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(activity.scores[:, 0], y.long()).backward()
        optimiser.step()
        state = [LIFState(*(part.detach() for part in layer)) for layer in activity.state]
    means = [part.input_mean for part in model.network.parts.values()]
    return replace(model, network=network.describe(means))


def own(
    study: Study, model: Model, calibrations: list[list[Recording]], **options: object
) -> float:
    pairs = zip(calibrations, study.users, strict=True)
    return np.mean(
        [accuracy(taught(Runtime(model, **options), *joined(c)), u.test) for c, u in pairs]
    )


def curve(study: Study) -> dict[str, list[float]]:
    model, peer, users = study.model(), Discriminant(study), study.users
    frozen = np.mean([accuracy(Runtime(model), user.test) for user in users])
    classical = np.mean([peer.accuracy([], user.test) for user in users])
    rows = {"edgesnn": [frozen], "Classical": [classical], "Online BPTT": [frozen]}
    for seconds in SECONDS[study.name]:
        shown = [shortened(user.calibration, round(seconds * study.rate)) for user in users]
        pairs = list(zip(shown, users, strict=True))
        rows["edgesnn"].append(own(study, model, shown))
        rows["Classical"].append(np.mean([peer.accuracy(c, user.test) for c, user in pairs]))
        by_rate = [
            np.mean(
                [accuracy(Runtime(online_bptt(model, c, rate)), user.test) for c, user in pairs]
            )
            for rate in BPTT_RATES
        ]
        rows["Online BPTT"].append(max(by_rate))
    return rows


def departures(study: Study) -> dict[str, float]:
    """Each row adds one thing to the row before."""
    model, shown = study.model(), [user.calibration for user in study.users]
    settings = model.rehearsal
    no_jitter = replace(model, rehearsal=replace(settings, jitter=0 * settings.jitter))
    no_anchors = replace(no_jitter, rehearsal=replace(no_jitter.rehearsal, anchor_share=0.0))
    return {
        "Published ΔW, in stream order": own(study, model, shown, rule="paper"),
        "Centred inputs, and a gain on B": own(study, model, shown, rule="online"),
        "Rehearsal": own(study, no_anchors, shown),
        "Anchors": own(study, no_jitter, shown),
        "Jitter (the default)": own(study, model, shown),
        "The default, with α_post = 0": own(study, model, shown, alpha_post=0),
        "The default, with the layers frozen": own(study, model, shown, learn="readout"),
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    results = {}
    for study in studies(__doc__):
        header = [f"{study.name}: seconds a class", "0", *map(str, SECONDS[study.name])]
        print_table(header, curve(study))
        results[study.name] = departures(study)
    rows = {name: [each[name] for each in results.values()] for name in results["watch"]}
    print_table(["Accuracy", *results], rows)
