"""The table of predictors: what a task's models read, in how many rows, from when, and how well each predicts alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from engine.analysis.input_times import input_times
from engine.cohort.hazards import with_censored
from engine.cohort.rows import Cohort, rows_in, usable
from engine.evaluation.leakage import flag_signals, is_suspicious, value_signals
from engine.evaluation.masking import is_small
from engine.graph.build import build
from engine.graph.exclusions import input_titles
from engine.graph.phkg import Examples
from engine.graph.text import TextVectors
from engine.graph.text_model import NO_TEXT
from engine.graph.vocabulary import code_keys
from engine.study import files
from engine.study.reader import Study, cached

NAME = "predictors"
"""Of the table among a task's aggregates."""
HISTORY = "history"
"""The kind of the one input that is no code: that there were earlier stays, and when."""
LEAST_SHARE_WEIGHED = 0.01
"""Most inputs are in fewer rows than this, and their weight would nearly always round to 0."""
_POOLED = {
    "diagnosis": "Rarer diagnoses",
    "procedure": "Rarer procedures",
    "medication": "Rarer drugs",
    "lab": "Rarer labs",
    "vital": "Rarer vital signs",
    "outside": "Rarer records between stays",
}
"""Codes that the vocabulary lacks are read only through their group and their text, and are one input a kind."""
_PATIENTS_A_CHUNK = 5_000
_PATIENTS_SCREENED = 20_000
_DECLARED_LIMIT, _TIMED_LIMIT, _DIAGNOSIS_LIMIT = 0.8, 0.88, 0.95
"""The AUROC from which one input is suspicious. The best single results reach about 0.78 for death. An input with a
time of its own has passed the time rule, and a diagnosis may follow closely from its own test."""


@cached
def _named_inputs(study: Study) -> tuple[pd.DataFrame, np.ndarray]:
    """Return `Inputs.table` and `Inputs.of_code`, which all of a study's tasks share."""
    codes = study.codes
    is_rare = ~code_keys(codes).isin(code_keys(study.vocabulary.codes)) & (codes["kind"] != "context")
    names = codes[["kind"]].assign(input=input_titles(codes).mask(is_rare, codes["kind"].map(_POOLED)))
    history = pd.DataFrame({"input": ["Earlier stays"], "kind": [HISTORY]})
    table = pd.concat([names.drop_duplicates(), history], ignore_index=True)[["input", "kind"]]
    of_code = names.groupby(["input", "kind"], sort=False).ngroup().to_numpy()
    return table.join(input_times(study, of_code, table["kind"])), of_code


@dataclass(frozen=True)
class Inputs:
    """A task's examples, with their codes gathered into the inputs that a reader would name."""

    examples: Examples
    """One for each of the task's rows."""
    cohort: np.ndarray
    """The rows of the population that train or test."""
    table: pd.DataFrame
    """Each `input`'s name and `kind`, with its `input_times`. The last is the earlier stays."""
    of_code: np.ndarray
    """[codes]: the row of `table`."""

    @classmethod
    def of(cls, study: Study, task: str, examples: Examples) -> Self:
        return cls(examples, np.flatnonzero(usable(with_censored(study.rows(task)))), *_named_inputs(study))

    @cached_property
    def of_concept(self) -> np.ndarray:
        return np.asarray(self.of_code[self.examples.graph.concepts.table["code_id"].to_numpy()])

    def held(self, rows: np.ndarray) -> sparse.csr_array:
        """Return [rows, inputs]: whether any stay that the row reads has the input."""
        examples = self.examples.take(rows).compact()
        row, step = np.nonzero(examples.sequences >= 0)
        reads = sparse.csr_array((np.ones(len(row), np.float32), (row, examples.sequences[row, step])))
        coded = reads @ (examples.graph.matrix() @ _one_hot(self.of_concept, len(self.table) - 1))
        return sparse.hstack([coded > 0, sparse.csr_array(examples.lengths[:, None] > 1)], format="csr")


def _one_hot(columns: np.ndarray, width: int) -> sparse.csr_array:
    return sparse.eye_array(width, dtype=np.float32, format="csr")[columns]


def _counts(inputs: Inputs) -> pd.DataFrame:
    """Count the `rows` and `patients` that have each input, and the `patients_without` it in some row."""
    rows = inputs.cohort
    patient, ids = pd.factorize(inputs.examples.patients[rows])
    held_rows, having, always = np.zeros((3, len(inputs.table)), int)
    for first in range(0, len(ids), _PATIENTS_A_CHUNK):
        chunk = slice(*np.searchsorted(patient, [first, first + _PATIENTS_A_CHUNK]))
        within = patient[chunk] - first
        by_patient = (_one_hot(within, within[-1] + 1).T @ inputs.held(rows[chunk])).tocoo()
        held_rows += np.bincount(by_patient.col, by_patient.data, len(held_rows)).astype(int)
        having += np.bincount(by_patient.col, minlength=len(having))
        always += np.bincount(by_patient.col[by_patient.data == np.bincount(within)[by_patient.row]], None, len(always))
    counts = {"rows": held_rows, "share": held_rows / max(len(rows), 1), "patients": having}
    return pd.DataFrame(counts | {"patients_without": len(ids) - always})


def _alone(study: Study, task: str, inputs: Inputs, declared: np.ndarray) -> pd.DataFrame:
    """Return each input's strongest signal of the outcome, and whether it is `suspicious`: from its value, from having
    it, or from one of its categories, in the row's own stay. It is measured on one row of each training patient, so no
    test patient guides what is left out."""
    rows, definition = study.rows(task), study.task(task).task
    shuffled = np.random.default_rng(0).permutation(rows_in(rows, "train"))
    chosen = shuffled[~pd.Index(inputs.examples.patients[shuffled]).duplicated()][:_PATIENTS_SCREENED]
    labels, graph = rows["label"].to_numpy()[chosen] > 0, inputs.examples.graph.copies(inputs.examples.current[chosen])
    links, named = graph.matrix(), ~inputs.table["input"].isin(_POOLED.values()).to_numpy()
    unbinned = np.flatnonzero(np.isnan(graph.concepts.value))
    measured = np.flatnonzero(~np.isnan(graph.value))
    row_of_result = np.searchsorted(graph.indptr, measured, "right") - 1
    signals = pd.concat(
        [
            value_signals(inputs.of_concept[graph.concept[measured]], graph.value[measured], labels[row_of_result]),
            flag_signals(links @ _one_hot(inputs.of_concept, len(named)) > 0, labels),
            flag_signals(links[:, unbinned] > 0, labels).set_axis(inputs.of_concept[unbinned]),
        ]
    ).dropna(subset="auroc")
    signals, limits = signals[named[signals.index]], np.where(declared, _DECLARED_LIMIT, _TIMED_LIMIT)
    if definition.reads_diagnoses:  # then a chronic condition, or its treatment, is expected to make it nearly certain
        signals, limits = signals.assign(certain=False), np.full(len(limits), _DIAGNOSIS_LIMIT)
    signals = signals.assign(suspicious=is_suspicious(signals, limits[signals.index]))
    signals = signals.sort_values(["suspicious", "auroc"], ascending=False)
    return signals[~signals.index.duplicated()]


def predictor_tables(
    study: Study, task: str, inputs: Inputs, effects: np.ndarray | None = None
) -> dict[str, pd.DataFrame]:
    """Return the task's table, or one for each of its horizons, by name. It has a line for each input that a row of
    the cohort has, the heaviest or else the commonest first.

    Besides the columns of `Inputs.table`, `_counts` and `_alone`, it has `weight`: the mean absolute
    change in the lead's risk without the input, over all rows. `effects` [inputs, horizons] is that among the rows that
    have it.
    """
    described = inputs.table.join(_counts(inputs))
    is_binary, tables = study.task(task).task.binary, {}
    for horizon, name in enumerate(study.up_to(task)):
        signals = _alone(study, name, inputs, described["declared"].to_numpy()) if is_binary else pd.DataFrame()
        signals = signals.reindex(described.index, columns=["auroc", "suspicious", "has_small_cell"])
        table = described.assign(
            weight=described["share"] * (np.nan if effects is None else effects[:, horizon]),
            auroc=signals.pop("auroc").astype(float),
        ).join(signals.eq(True))
        tables[name] = table[table["rows"] > 0].sort_values(["weight", "rows"], ascending=False, ignore_index=True)
    return tables


def masked(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table of predictors without the inputs of only a few patients, or any figure that would count a few."""
    table = table[~is_small(table["patients"])].reset_index(drop=True)
    nearly_all = is_small(table["patients_without"])
    return table.assign(
        **{name: table[name].mask(nearly_all) for name in ("rows", "share")},
        auroc=table["auroc"].mask(table["has_small_cell"]).round(2),
        weight=table["weight"].round(4),
    ).drop(columns=["patients", "patients_without", "has_small_cell"])


def is_stored(origin: Study, task: str) -> bool:
    return files.of_aggregate(NAME, task) in origin.manifest.files


@cached
def _from_records(study: Study, task: str) -> pd.DataFrame:
    """Return the table of a study that stored none. It has no weights, since those need the models."""
    entry, rows = study.task(task), study.rows(task)
    no_labels = sparse.csr_array((len(rows), len(entry.outputs)), dtype=np.float32)
    cohort = Cohort(entry.task, rows, entry.outputs, no_labels, no_labels, entry.flow)
    examples = build(study.timeline, [cohort], TextVectors(NO_TEXT), study.settings, study.vocabulary).examples[task]
    return predictor_tables(study, task, Inputs.of(study, task, examples))[task]


def predictors(study: Study, task: str, to_share: bool = False) -> pd.DataFrame | None:
    """Return the trained study's table of predictors, masked where it must be. None for older shared models."""
    origin = study.origin
    if not origin.has_patients:
        return origin.aggregate(NAME, task) if is_stored(origin, task) else None
    table = origin.aggregate(NAME, task) if is_stored(origin, task) else _from_records(origin, task)
    return masked(table) if to_share or study.masked else table
