"""A lesson is the examples from a first label until the labels pause. It checks itself at its end.

Its templates take effect within a period. At its end:

1. Where it contradicts an earlier lesson, the earlier one is forgotten.
2. It is refused if the model is now worse on its examples, or on a class that it did not show.
3. Its replays begin. Once they are made, they are undone if the network harms a class.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from edgesnn.model.matching import USUAL_DISTANCE
from edgesnn.runtime.learning.learners import Rehearsing
from edgesnn.runtime.learning.templates import (
    CURRENT,
    EARLIER,
    TRACKED,
    Templates,
    distances,
    evenly_spaced,
)
from edgesnn.runtime.memory.arena import Arena

# The columns of "lesson.findings". docs/python.md says what each means.
FINDINGS = ("contradicted", "refused", "replays_undone", "not_learned")
_CONTRADICTED, _REFUSED, _REPLAYS_UNDONE, _NOT_LEARNED = range(len(FINDINGS))
_AGE, _PAUSE, _IS_REPLAYING = range(3)  # in "lesson.progress"; the first two are in periods
_LONGEST_LESSON, _LONGEST_PAUSE = 256, 8  # periods
_SHORTEST_PERIOD = 16  # frames
_WHOLE = 840  # a recall of 1, which any number of probes divides
_CLASS_TOLERANCE, _MEAN_TOLERANCE = _WHOLE // 4, _WHOLE // 16  # so that one probe does not decide


class Probes(NamedTuple):
    """A few examples of each class."""

    examples: ndarray  # [n, rows, width]
    labels: ndarray  # [n]
    noise: ndarray  # [n, 1]: an anchor is a mean, and so nearer to its class than an example is
    sums: ndarray  # [n, classes]: of the network's scores

    def without_network(self) -> Probes:
        return self._replace(sums=np.zeros_like(self.sums))


class Lessons:
    def __init__(self, arena: Arena, templates: Templates, learner: Rehearsing) -> None:
        self._arena, self._templates, self._learner = arena, templates, learner
        self._fresh, self._stale = arena["lesson.fresh"], arena["lesson.stale"]
        self._progress, self._findings = arena["lesson.progress"], arena["lesson.findings"]
        self._filled = arena["filled"]
        self.period = period_of(arena.model.decoding.typical_frames)

    @property
    def is_idle(self) -> bool:
        """Whether a period would change nothing, unless it has labels."""
        has_begun = self._learner.has_open_segment or np.count_nonzero(self._stale)
        return not (has_begun or np.count_nonzero(self._progress))

    def update_templates(self) -> None:
        for label in np.flatnonzero(self._stale).tolist():
            self._templates.update(label)
            self._stale[label] = self._progress[_PAUSE] = 0
            self._progress[_AGE] = max(self._progress[_AGE], 1)

    def end_period(self) -> None:
        self._check_finished_replays()
        self.update_templates()
        if self._progress[_AGE]:
            self._progress[[_AGE, _PAUSE]] += 1
            if self._progress[_AGE] > _LONGEST_LESSON or self._progress[_PAUSE] > _LONGEST_PAUSE:
                self._end_lesson()

    def consolidate(self) -> None:
        self._learner.consolidate()
        self._check_finished_replays()
        self.update_templates()
        if self._progress[_AGE]:
            self._end_lesson()
            self._learner.consolidate()
            self._check_finished_replays()

    def replay_again(self) -> None:
        """As after a lesson of every class that has examples, with the same check."""
        self._schedule_replays(self._filled[: self._classes] > 0)
        self._learner.consolidate()
        self._check_finished_replays()

    def _end_lesson(self) -> None:
        self._forget_contradicted()
        probes, shown = self._probes(), np.count_nonzero(self._fresh[: self._classes], 1) > 0
        recalls = self._recalls(probes, CURRENT)
        change = recalls - self._recalls(probes, EARLIER)
        harmed = ~shown & (change < -_CLASS_TOLERANCE)
        if change[shown].sum() < -_MEAN_TOLERANCE * shown.sum():
            harmed |= shown & (change < 0)
        if harmed.any():
            self._findings[: self._classes, _REFUSED] += harmed
            for label in np.flatnonzero(shown).tolist():
                self._keep_examples(label, fresh=False)
            self._templates.copy(EARLIER, CURRENT)
        else:
            self._schedule_replays(shown)
            self._templates.copy(CURRENT, EARLIER)
            self._templates.forget(np.flatnonzero(shown), TRACKED)
            if (missed := shown & (2 * recalls < _WHOLE)).any():  # replays may yet mend the rest
                missed &= 2 * self._recalls(probes.without_network(), CURRENT) < _WHOLE
                self._findings[: self._classes, _NOT_LEARNED] += missed
        self._fresh.fill(0)
        self._progress[[_AGE, _PAUSE]] = 0

    def _schedule_replays(self, shown: ndarray) -> None:
        """For each class taught, or only for each one shown if the lesson has no class that is new.

        Fewer replays also have a lower rate. A few classes alone would push the others aside, and
        a correction should not unsettle what was learned.
        """
        has_new = (shown & (self._templates.sizes[: len(shown), EARLIER] <= 0)).any()
        count = np.count_nonzero(self._filled[: len(shown)] if has_new else shown)
        replays = self._arena.model.rehearsal.replays
        self._counters["pending_replays"] = replays * count // len(shown)
        self._progress[_IS_REPLAYING] = 1

    def _forget_contradicted(self) -> None:
        """A class contradicts earlier lessons if it is now where they put another."""
        sizes, earlier = self._templates.sizes[:, EARLIER], self._templates.values[:, EARLIER]
        contradicted = np.zeros(len(sizes), bool)
        for label in np.flatnonzero(self._fresh.any(1)).tolist() if sizes.any() else ():
            examples = self._examples(label, fresh=True)
            each = distances(self._templates.of(examples)[None], earlier)[0]
            own = each[label] if sizes[label] > 0 else USUAL_DISTANCE * earlier.shape[1]
            # A short correction is near the class that it corrects, and is no contradiction.
            rivals = (sizes > 0) & (2 * each < own) & (sizes <= 2 * len(examples))
            if rivals.any():
                contradicted[[label, np.flatnonzero(rivals)[each[rivals].argmin()]]] = True
        for label in np.flatnonzero(contradicted).tolist():
            self._findings[label, _CONTRADICTED] += 1
            self._keep_examples(label, fresh=True)
            self._templates.forget(label, EARLIER)
            self._templates.update(label)
        if contradicted.any():
            self._templates.forget(np.arange(len(sizes)), TRACKED)
            self._arena.load_pretrained_weights()

    def _check_finished_replays(self) -> None:
        if not self._progress[_IS_REPLAYING] or self._counters["pending_replays"]:
            return
        self._progress[_IS_REPLAYING], probes = 0, self._probes()
        without_network = self._recalls(probes.without_network(), CURRENT)
        harmed = self._recalls(probes, CURRENT) - without_network < -2 * _CLASS_TOLERANCE
        if harmed.any():
            self._findings[: self._classes, _REPLAYS_UNDONE] += harmed
            self._arena.load_pretrained_weights()

    def _probes(self) -> Probes:
        """From the lesson where it shows the class, or else from earlier ones, or else anchors."""
        anchors, chosen, noise = self._arena.model.rehearsal.anchors, [], []
        for label in range(self._classes):
            examples = self._examples(label, fresh=self._fresh[label].any())
            is_anchor = not len(examples) and label < len(anchors)
            chosen.append(evenly_spaced(anchors[label] if is_anchor else examples))
            noise.append(is_anchor * USUAL_DISTANCE * self._templates.values.shape[2])
        labels = np.repeat(np.arange(self._classes), list(map(len, chosen)))
        examples = np.concatenate(chosen)
        sums = self._learner.summed_scores(examples)[:, : self._classes]
        return Probes(examples, labels, np.array(noise)[labels, None], sums)

    def _recalls(self, probes: Probes, version: int) -> ndarray:
        """[classes], in parts of _WHOLE."""
        settings = self._arena.model.rehearsal
        steps, examples = settings.steps - settings.warm_up, probes.examples
        scores = self._templates.match(probes.sums, steps, examples, version, probes.noise).sums
        hits = np.bincount(probes.labels[scores.argmax(1) == probes.labels], None, self._classes)
        return hits * _WHOLE // np.bincount(probes.labels, None, self._classes).clip(1, None)

    def _examples(self, label: int, *, fresh: bool) -> ndarray:
        """Those of this lesson, or those of earlier ones."""
        stored = slice(self._filled[label])
        return self._arena["examples"][label, stored][(self._fresh[label, stored] != 0) == fresh]

    def _keep_examples(self, label: int, *, fresh: bool) -> None:
        kept = self._examples(label, fresh=fresh)
        self._arena["examples"][label, : len(kept)] = kept
        self._fresh[label] = fresh & (np.arange(self._fresh.shape[1]) < len(kept))
        self._filled[label] = self._arena["seen"][label] = len(kept)
        self._arena["recent_examples"].fill(0)  # their slots have moved

    @property
    def _counters(self) -> ndarray:
        """Looked up each time: a kept record would not follow the arena into a deep copy."""
        return self._arena["counters"][0]

    @property
    def _classes(self) -> int:
        return int(self._counters["outputs"])


def named_findings(counts: Iterable[ndarray], names: Sequence[str]) -> dict[str, dict[str, int]]:
    """From the rows of "lesson.findings", without the zeros."""
    rows = dict(zip(names, counts, strict=False))
    return {
        finding: {name: int(row[column]) for name, row in rows.items() if row[column]}
        for column, finding in enumerate(FINDINGS)
    }


def period_of(typical_frames: int) -> int:
    """Frames between updates of the templates, counted from the start of the stream."""
    return max(_SHORTEST_PERIOD, typical_frames)
