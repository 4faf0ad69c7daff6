"""Rerun a study's ensemble on an edited record. The change shows how the model reacts, not what a treatment does."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from engine.clinic.patient import events_of, snapshots_of
from engine.cohort.outputs import output_matrix
from engine.errors import SettingsError
from engine.graph.build import Snapshots, assemble, event_scope
from engine.graph.edges import edges_of
from engine.graph.phkg import Examples
from engine.graph.vocabulary import code_keys
from engine.inference.ensemble import Running
from engine.inference.stored import stored_ensemble
from engine.schema import EVENTS
from engine.study.reader import Study, remembered
from engine.study.results import Scores


@dataclass(frozen=True)
class Edit:
    """Remove a code from the current stay, or else add it or change its value."""

    key: str
    """As in `code_keys`. What is added or changed must be one of `study.vocabulary.codes`."""
    value: float | None = None
    """Needed for a code that has value bins."""
    remove: bool = False


@remembered
def _lead(study: Study, task: str) -> Running:
    return stored_ensemble(study, task, study.task(task).lead).on("cpu")


def _edited(study: Study, events: pd.DataFrame, snapshots: Snapshots, edit: Edit) -> pd.DataFrame:
    stay, cut = snapshots.stay[-1], snapshots.cut[-1]
    own = events[(events["stay"] == stay) & (events["key"] == edit.key) & (events["known_time"] <= cut)]
    if edit.remove:
        return events.drop(own.index)
    known = study.vocabulary.codes[code_keys(study.vocabulary.codes) == edit.key]
    if known.empty:
        raise SettingsError("The model does not know that concept. Choose one from the study's vocabulary.")
    value = np.float32(np.nan if edit.value is None else edit.value)
    if study.vocabulary.is_measured(edit.key) != np.isfinite(value):
        raise SettingsError("Give a number for a measured concept, and none for any other.")
    latest = own.sort_values("taken_time", kind="stable").tail(1)
    times = {name: latest[name].max() if len(own) else cut for name in ("taken_time", "known_time")}
    result = known.assign(key=edit.key, stay=stay, value=value, abnormal=False, bound=0, **times)
    return pd.concat([events.drop(latest.index), result], ignore_index=True)


def what_if(study: Study, task: str, row: int, edits: Sequence[Edit] = ()) -> Scores:
    """The lead model's scores for one row of a binary task. With no edits they are the stored ones."""
    entry, snapshots = study.task(task), snapshots_of(study, task, row)
    table = events_of(study, range(snapshots.stay[0], snapshots.stay[-1] + 1))
    for edit in edits:
        table = _edited(study, table, snapshots, edit)

    table["code_id"] = pd.factorize(table["key"], sort=True)[0]
    codes = table.drop_duplicates("code_id").sort_values("code_id", ignore_index=True)[study.codes.columns]
    events = pa.Table.from_pandas(table.sort_values(["stay", "code_id", "known_time"]), EVENTS)
    edges = edges_of(events, snapshots.stay, snapshots.cut, event_scope(codes, entry.task, study.settings))
    graph, _ = assemble(study.timeline, codes, snapshots.stay, edges, study.vocabulary, study.text)
    outputs = output_matrix(entry.task, entry.outputs, graph.concepts.table)
    examples = Examples(graph, snapshots.sequences, np.zeros(1), sparse.csr_array((1, 1)), np.ones(1), outputs)
    return Scores(_lead(study, task).logits(examples)[:, :, 0], study.model(task).calibrators[0])
