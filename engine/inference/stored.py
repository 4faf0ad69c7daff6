"""What it takes to run a stored study again: its ensembles, and one row's inputs rebuilt from its records."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Lock
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from engine.cohort.outputs import output_matrix
from engine.config.registry import declared, installed, table_of
from engine.errors import StudyError
from engine.evaluation.calibration import Calibrator
from engine.graph.build import Snapshots, assemble, plan_snapshots
from engine.graph.edges import edges_of
from engine.graph.phkg import Examples
from engine.graph.vocabulary import code_keys
from engine.inference.ensemble import Ensemble, EnsemblePart, RestoredEnsemble
from engine.models.contract import Shape
from engine.schema import EVENTS
from engine.study.reader import Study
from engine.study.settings import restored

_LEADS = WeakKeyDictionary[Study, dict[str, RestoredEnsemble]]()
"""Each open study's lead ensembles that have been restored, by task."""
_LEADS_LOCK = Lock()


def _parts(study: Study, task: str, model: str | None) -> list[str]:
    return list(study.model(task, model).about.parts or [model or study.task(task).lead])


def missing_plug_in(study: Study, task: str, model: str | None = None) -> str:
    """A sentence that names a part of the model, by default the lead, that cannot run here. Empty if all can."""
    available = installed()
    for part in _parts(study, task, model):
        if part not in available:
            return f"The study's {study.origin.about(part).title} comes from a plug-in that is not installed ({part})."
    return ""


def stored_ensemble(study: Study, task: str, model: str) -> Ensemble:
    if absent := missing_plug_in(study, task, model):
        raise StudyError(
            f"{absent} Install the package that provides it, or register it again if a notebook defined it, or "
            "choose the study's other models with --model."
        )
    parts = []
    for part in _parts(study, task, model):
        part_settings = restored(declared(part).settings, study.model(task, part).settings)
        settings = study.settings.model_copy(update={table_of(part): part_settings})
        parts.append(EnsemblePart(part, settings, [member.state for member in study.members(task, part)]))
    entry, intervals = study.task(task), len(study.horizons(task))
    outputs = intervals * entry.task.causes or len(entry.outputs)
    shape = Shape(len(study.vocabulary.tokens), study.text.vectors.shape[1], outputs, intervals)
    return Ensemble(shape, parts, study.model(task, model).weights)


def lead_calibrators(study: Study, task: str) -> list[Calibrator]:
    """What `Logits.curve` needs to reach a binary task's risk."""
    return [study.model(name).calibrators[0] for name in study.up_to(task)]


@contextmanager
def restored_lead(study: Study, task: str) -> Iterator[RestoredEnsemble]:
    """The task's lead ensemble, which is restored at its first use.

    Threads take turns with it, because a network keeps the concepts of the graph that it was last given.
    """
    with _LEADS_LOCK:
        leads, task = _LEADS.setdefault(study, {}), study.task(task).task.stem
        if task not in leads:
            leads[task] = stored_ensemble(study.origin, task, study.task(task).lead).on("cpu")
        yield leads[task]


def lead_is_restored(study: Study, task: str) -> bool:
    """Whether `restored_lead` has nothing left to import or read."""
    return study.task(task).task.stem in _LEADS.get(study, {})


def with_codes(study: Study, events: pa.Table) -> pd.DataFrame:
    """The events, each with its code's columns and `key`."""
    codes = study.codes.iloc[events["code_id"].to_numpy()].reset_index(drop=True)
    table: pd.DataFrame = events.to_pandas()
    return table.join(codes.assign(key=code_keys(codes)))


def snapshots_of(study: Study, task: str, row: int) -> Snapshots:
    """The stays that one prediction reads, and the time at which each is cut."""
    prediction = study.rows(task).iloc[[row]]
    stay, time = prediction["stay"].to_numpy(), prediction["prediction_time"].to_numpy("datetime64[us]")
    return plan_snapshots(study.timeline, study.task(task).task, stay, time, study.settings.max_visits)


@dataclass(frozen=True)
class RowRecord:
    """The record behind one prediction of a binary task."""

    study: Study
    task: str
    snapshots: Snapshots
    events: pd.DataFrame
    """Those of the snapshots' stays, as `with_codes` gives them."""

    @classmethod
    def of(cls, study: Study, task: str, row: int) -> Self:
        if not study.task(task).task.binary:
            raise StudyError(f"Only a single risk can be explained or edited, and {task} has many.")
        count = len(study.rows(task))
        if not 0 <= row < count:
            raise StudyError(f"The rows of {task} are numbered from 0 to {count - 1}, so there is no row {row}.")
        snapshots = snapshots_of(study, task, row)
        events = study.records.events(int(snapshots.stay[0]), int(snapshots.stay[-1]) + 1)
        return cls(study, task, snapshots, with_codes(study, events))

    def examples(self) -> tuple[Examples, pd.Series]:
        """The row over a graph of its own, and the key of each `code_id` of that graph."""
        study, entry, snapshots = self.study, self.study.task(self.task), self.snapshots
        table = self.events.assign(code_id=pd.factorize(self.events["key"], sort=True)[0])
        codes = table.drop_duplicates("code_id").sort_values("code_id", ignore_index=True)[study.codes.columns]
        events = pa.Table.from_pandas(table.sort_values(["stay", "code_id", "known_time"]), EVENTS)
        edges = edges_of(events, snapshots.stay, snapshots.cut, study.scope(self.task, codes))
        graph, _ = assemble(study.timeline, codes, snapshots.stay, edges, study.vocabulary, study.text)
        outputs = output_matrix(entry.task, entry.outputs, graph.concepts.table)
        examples = Examples(graph, snapshots.sequences, np.zeros(1), sparse.csr_array((1, 1)), np.ones(1), outputs)
        return examples, code_keys(codes)
