"""Scores an example by its distance from each class's prototypes and from its template.

Prototypes come from pretraining. A class's template is the embedding of the mean of the user's
stored examples, so it takes effect without any replay. Its tracked template comes from streams
without labels. For a class c:

    d[c]     = min(1.3 min_k |x - prototype[c, k]|², |x - template[c]|², |x - tracked[c]|²)
    score[c] = network's score[c] / 2 - 9 ln(d[c] + USUAL_DISTANCE / 2) + prior[c]

The logarithm keeps one odd frame from outweighing several others. All of this is in integers, at
either precision, so that every machine gives the same bits.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from edgesnn.model import Matching
from edgesnn.model.fixed_point import VALUE_BITS
from edgesnn.model.matching import USUAL_DISTANCE
from edgesnn.runtime.engines.arithmetic import floats
from edgesnn.runtime.learning.replay_buffer import row_frame
from edgesnn.runtime.memory.arena import Arena

CURRENT, EARLIER, TRACKED = range(3)  # EARLIER is CURRENT as the last finished lesson left it
PROBES = 8  # the most examples of a class that are used to judge it
_FAR = 1 << 24  # from a class that has neither prototypes nor a template
_PROTOTYPE_FACTOR = 21  # in 16ths: another person's class counts for less than the user's own
_DISTANCE_WEIGHT, _PRIOR_WEIGHT = 9, 0.4  # nats of score for each nat of the logarithm


class Matches(NamedTuple):
    """How some examples compare with the classes."""

    embedded: ndarray  # [n, parts, dimensions]
    distances: ndarray  # [n]: from the nearest class
    sums: ndarray  # [n, classes]: of scores
    frames: int  # in each sum


class Templates:
    def __init__(self, arena: Arena, matching: Matching) -> None:
        self._arena, self._matching = arena, matching
        self.values, self.sizes = arena["templates"], arena["template_sizes"]
        self._gains = arena["template_gains"]
        self._prototypes = matching.prototypes.astype(np.float32)
        self._matches: list[Matches] = []
        self._share_priors = share_priors(matching, arena.model.outputs.capacity)

    def combine_frames(self, scores: ndarray, frames: ndarray) -> None:
        """In place of the network's scores, [time, classes], where each frame is an example."""
        self._combine(scores, 1, floats.quantize(frames)[:, None])

    def combine_history(self, sums: ndarray, frames: int, ago: ndarray) -> None:
        """The same for stretches of `frames` frames, which ended `ago` frames before the newest."""
        model, history = self._arena.model, self._arena["history"]
        length, rows = min(frames, model.longest_example), model.rehearsal.rows
        firsts = self._arena["counters"][0]["clock"] - ago - length
        at = firsts[:, None] + row_frame(np.arange(rows), rows, length)
        self._combine(sums, frames, history[at % len(history)])

    def _combine(self, sums: ndarray, frames: int, examples: ndarray) -> None:
        if are_used(self._arena["filled"], self._arena["seen"]):
            self._matches.append(self.match(sums, frames, examples))
            sums[...] = self._matches[-1].sums

    def take_matches(self) -> list[Matches]:
        """Those of the decisions since the last call."""
        matches, self._matches = self._matches, []
        return matches

    def match(
        self,
        sums: ndarray,
        frames: int,
        examples: ndarray,
        version: int = CURRENT,
        noise: int | ndarray = 0,
    ) -> Matches:
        """`sums`, [n, classes], are of the network's scores for `examples`, [n, rows, width].

        `noise`, one number or [n, 1], is added to every distance.
        """
        embedded, (count, classes) = self._matching.embed(examples), sums.shape
        pretrained, nearest = len(self._prototypes), np.full((count, classes), _FAR)
        nearest[:, :pretrained] = _to_prototypes(embedded, self._prototypes, noise)
        for each in (version, TRACKED):
            if (exists := self.sizes[:classes, each] > 0).any():
                own = distances(embedded, self.values[:classes, each]) + noise
                np.minimum(nearest, own, out=nearest, where=exists)
        by_frame = self._similarity(nearest) + self._priors(classes, version)
        similarities = frames * by_frame.astype(np.int64)  # a recording may be very long
        halves = sums / 2 if sums.dtype.kind == "f" else sums >> 1
        # A few replays do not teach the network an added class, so it has no say against one.
        halves[:, pretrained:] = halves.max(1, keepdims=True)
        unit = 2.0**-VALUE_BITS if sums.dtype.kind == "f" else 1
        return Matches(embedded, nearest.min(1), halves + similarities * unit, frames)

    def _similarity(self, distance: ndarray) -> ndarray:
        return -_log(distance + USUAL_DISTANCE // 2 * self._matching.parts, _DISTANCE_WEIGHT)

    def _priors(self, classes: int, version: int) -> ndarray:
        sizes = self.sizes[:classes, version]
        if self._share_priors is not None:  # a class that the user has not shown is a rare one
            return self._share_priors[: len(sizes)] + _log(1 + sizes.clip(0, None), _PRIOR_WEIGHT)
        # Taught classes would win merely by being the user's, so the others get half their gain.
        is_taught = sizes[: len(self._prototypes)] > 0
        gains = self._gains[: len(is_taught), version][is_taught]
        has_none = np.maximum(sizes, self.sizes[:classes, TRACKED]) <= 0
        return has_none * (int(gains.sum()) // max(1, 2 * len(gains)))

    def update(self, label: int) -> None:
        """Makes the class's template anew from its stored examples."""
        examples = self._arena["examples"][label, : self._arena["filled"][label]]
        self.sizes[label, CURRENT], self._gains[label, CURRENT] = len(examples), 0
        self.values[label, CURRENT] = template = self.of(examples)
        if len(examples) and label < len(self._prototypes):
            probes = self._matching.embed(evenly_spaced(examples))
            before = _to_prototypes(probes, self._prototypes[label : label + 1], 0)
            after = np.minimum(before, distances(probes, template[None]))
            gain = self._similarity(after) - self._similarity(before)
            self._gains[label, CURRENT] = gain.sum() // len(probes)

    def of(self, examples: ndarray) -> ndarray:
        """The template of these examples: [parts, dimensions]."""
        count = max(len(examples), 1)
        return self._matching.embed((examples.sum(0, np.int32)[None] + count // 2) // count)[0]

    def copy(self, source: int, target: int) -> None:
        for buffer in (self.values, self.sizes, self._gains):
            buffer[:, target] = buffer[:, source]

    def forget(self, labels: int | ndarray, version: int) -> None:
        for buffer in (self.values, self.sizes, self._gains):
            buffer[labels, version] = 0


def are_used(filled: ndarray, seen: ndarray) -> bool:
    """Not after an online rule, which stores no examples: prototypes would outvote it."""
    return bool(filled[seen > 0].all())


def tracked_classes(tensors: Mapping[str, ndarray], names: Sequence[str]) -> list[str]:
    """Those that have a tracked template in the tensors of a state."""
    sizes = tensors.get("template_sizes", ())
    return [name for name, row in zip(names, sizes, strict=False) if row[TRACKED]]


def share_priors(matching: Matching, capacity: int) -> ndarray | None:
    """[capacity] int32 with VALUE_BITS. An added class gets the mean."""
    if (logs := matching.log_shares) is None:
        return None
    logs = np.pad(logs, (0, capacity - len(logs)), "mean")
    return np.rint(logs * _PRIOR_WEIGHT * 2**VALUE_BITS).astype(np.int32)


def evenly_spaced(examples: ndarray) -> ndarray:
    count = min(PROBES, len(examples))
    return examples[np.arange(count) * len(examples) // max(count, 1)]


def distances(a: ndarray, b: ndarray) -> ndarray:
    """Squared, between embeddings [n, parts, dimensions] and [m, parts, dimensions]: [n, m].

    Each part of `a` is paired with the part of `b` that gives the least sum (dynamic time warping).
    From one part to the next, `b` stays or moves on by one or two, and may skip its first and last.
    """
    return _float_distances(a, b).astype(np.int64)


def _float_distances(a: ndarray, b: ndarray) -> ndarray:
    """float32 holds these integers exactly, and NumPy multiplies only floats quickly."""
    parts = a.shape[1]
    a, b = (np.asarray(x, np.float32).swapaxes(0, 1) for x in (a, b))
    # [a's part, b's part, m, n]. The examples run along the rows, which is the fastest to reduce.
    costs = (-2 * b) @ a.swapaxes(1, 2)[:, None]
    costs += np.square(a).sum(2)[:, None, None]
    costs += np.square(b).sum(2)[..., None]
    totals = costs[0]
    totals[2:] = np.inf
    for part in range(1, parts):
        best = totals.copy()
        np.minimum(best[1:], totals[:-1], out=best[1:])
        np.minimum(best[2:], totals[:-2], out=best[2:])
        totals = best + costs[part]
    return (totals[0] if parts == 1 else totals[-2:].min(0)).T


def _to_prototypes(embedded: ndarray, prototypes: ndarray, noise: int | ndarray) -> ndarray:
    """[n, classes]: the distance from each class's nearest."""
    each = _float_distances(embedded, prototypes.reshape(-1, *prototypes.shape[2:])).T
    nearest = each.reshape(*prototypes.shape[:2], len(embedded)).min(1).T.astype(np.int64)
    return (nearest + noise) * _PROTOTYPE_FACTOR >> 4


def _log(x: ndarray, weight: float) -> ndarray:
    """weight * ln(x), with VALUE_BITS. Between powers of two, a parabola gives log2 within 0.02."""
    mantissa, exponent = np.frexp(x)
    part = (mantissa * 512).astype(np.int32) - 256
    log2 = ((exponent - 1) << 8) + part + (part * (256 - part) * 89 >> 16)
    return log2 * round(weight * np.log(2) * 256) >> 8
