"""Why a risk is what it is: the measured change in the ensemble's output when one thing is taken out of the record.

Trying every entry of every stay would cost hundreds of predictions a row, so a cheap guess picks the candidates, and
each candidate is then really removed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from engine.evaluation.calibration import Calibrator
from engine.evaluation.scores import Scores
from engine.graph.phkg import Examples
from engine.inference.edit import WHOLE_STAY, without
from engine.inference.ensemble import Ensemble, Running, chunks
from engine.models.contract import Model, Sloped

CANDIDATES = 8
"""Entries tried in each direction."""
_ROWS_A_CHUNK = 512
_GUESSING_MEMBERS = 3
_TRIALS_A_CONCEPT = 4


@dataclass(frozen=True)
class _Entries:
    """Things to remove, each by itself, in the terms of `without`."""

    row: np.ndarray
    step: np.ndarray
    edge: np.ndarray

    @classmethod
    def of(cls, examples: Examples) -> Self:
        """Every edge that each row reads, in order."""
        row, step = np.nonzero(examples.sequences >= 0)
        snapshots = examples.sequences[row, step]
        degrees = examples.graph.degrees(snapshots)
        return cls(row.repeat(degrees), step.repeat(degrees), examples.graph.edges(snapshots))

    def take(self, chosen: np.ndarray | slice) -> Self:
        return type(self)(self.row[chosen], self.step[chosen], self.edge[chosen])

    def logits_without(self, running: Running, examples: Examples) -> np.ndarray:
        """[entries, members]."""
        logits = np.empty((len(self.row), running.size), np.float32)
        for span in chunks(len(self.row), 8 * _ROWS_A_CHUNK):
            part = self.take(span)
            varied = without(examples.take(part.row), np.arange(len(part.row)), part.step, part.edge)
            logits[span] = running.logits(varied)[:, :, 0]
        return logits

    def kinds(self, examples: Examples) -> np.ndarray:
        """A number for each concept in an earlier stay, and another for it in the current one."""
        return np.asarray(2 * examples.graph.concept[self.edge] + (self.step == examples.lengths[self.row] - 1))


Guess = Callable[[Examples, _Entries], np.ndarray]
"""How much each of the examples' entries raises its row's logit."""


def _by_slopes(members: list[Model]) -> Guess:
    def guess(examples: Examples, entries: _Entries) -> np.ndarray:
        present = examples.sequences >= 0
        own = np.where(present, np.cumsum(present).reshape(present.shape) - 1, -1)
        unshared = replace(examples, graph=examples.graph.copies(examples.sequences[present]), sequences=own)
        prepared = members[0].prepare(unshared)
        return np.asarray(np.mean([one.slopes(prepared) for one in members if isinstance(one, Sloped)], axis=0))

    return guess


def _by_trials(members: list[Model], examples: Examples) -> Guess:
    """What removing the same concept did in a few rows. The cost follows the vocabulary, and not the patients."""
    running, entries = Running([members]), _Entries.of(examples)
    kinds = pd.Series(entries.kinds(examples)).sample(frac=1, random_state=0)
    tried = entries.take(np.sort(kinds.groupby(kinds).head(_TRIALS_A_CONCEPT).index))
    effects = (running.logits(examples)[tried.row, :, 0] - tried.logits_without(running, examples)).mean(axis=1)
    kind, count = tried.kinds(examples), 2 * len(examples.graph.concepts)
    typical = np.bincount(kind, effects, count) / np.bincount(kind, minlength=count).clip(1)
    return lambda some, theirs: np.asarray(typical[theirs.kinds(some)])


def _candidates(examples: Examples, guesses: list[Guess]) -> _Entries:
    """The entries that seem to matter most, and every earlier stay."""
    entries = _Entries.of(examples)
    guessed = np.sum([guess(examples, entries) for guess in guesses], axis=0)
    order, place = np.lexsort((guessed, entries.row)), np.arange(len(guessed))
    first, last = (np.searchsorted(entries.row, entries.row, side) for side in ("left", "right"))
    extreme = order[(place - first < CANDIDATES) | (last - place <= CANDIDATES)]
    chosen, (row, step) = entries.take(np.sort(extreme)), np.nonzero(examples.sequences[:, 1:] >= 0)
    edge = np.concatenate([chosen.edge, np.full(len(row), WHOLE_STAY)])
    return _Entries(np.concatenate([chosen.row, row]), np.concatenate([chosen.step, step]), edge)


def _drivers(running: Running, examples: Examples, full: Scores, guesses: list[Guess]) -> pd.DataFrame:
    graph, tried = examples.graph, _candidates(examples, guesses)
    before, after = full.take(tried.row), Scores(tried.logits_without(running, examples), full.calibrator)
    direction = np.sign(before.mean_logit - after.mean_logit)[:, None]
    entry = tried.edge != WHOLE_STAY
    code_id, value = np.full(len(entry), -1, np.int32), np.full(len(entry), np.nan, np.float32)
    code_id[entry] = graph.concepts.table["code_id"].to_numpy()[graph.concept[tried.edge[entry]]]
    value[entry] = graph.value[tried.edge[entry]]
    columns = {
        "row": tried.row.astype(np.int32),
        "effect": (before.risk - after.risk).round(5).astype(np.float32),
        "agreeing": (np.sign(before.logits - after.logits) == direction).sum(axis=1, dtype=np.int16),
        "stay": graph.stay[examples.sequences[tried.row, tried.step]].astype(np.int32),
    }
    table = pd.DataFrame(columns).assign(code_id=code_id, value=value)
    return table[~entry | (table["effect"] != 0)]


def explain(
    ensemble: Ensemble, examples: Examples, logits: np.ndarray, calibrator: Calibrator, first_row: int, device: str
) -> pd.DataFrame:
    """The drivers of rows with these `logits` [rows, members], as `Study.drivers` describes them. Rows are numbered
    from `first_row`."""
    running, full, tables = ensemble.on(device), Scores(logits, calibrator), []
    few = [members[:_GUESSING_MEMBERS] for members in running.parts]
    guesses = [_by_slopes(part) if isinstance(part[0], Sloped) else _by_trials(part, examples) for part in few]
    for rows in chunks(len(examples), _ROWS_A_CHUNK):
        table = _drivers(running, examples.take(rows), full.take(rows), guesses)
        tables.append(table.assign(row=table["row"] + first_row + rows.start))
    return pd.concat(tables).sort_values(["row", "effect"], ascending=[True, False], kind="stable", ignore_index=True)
