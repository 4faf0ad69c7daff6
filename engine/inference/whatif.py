"""Rerun a study's ensemble on an edited record. The change shows how the model reacts, not what a treatment does."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from engine.clinic.patient import events_of, snapshots_of
from engine.cohort.outputs import output_matrix
from engine.errors import SettingsError
from engine.evaluation.scores import Scores
from engine.graph.build import Snapshots, assemble
from engine.graph.edges import edges_of
from engine.graph.phkg import Examples, Graph
from engine.graph.vocabulary import code_keys
from engine.inference.edit import WHOLE_STAY, without
from engine.inference.edit import Edit as Edit
from engine.inference.ensemble import Running
from engine.inference.explain import explain, typical_effects
from engine.inference.stored import stored_ensemble
from engine.schema import EVENTS, as_in_stay
from engine.study.reader import Study, cached
from engine.terminology.measurements import possible_range


@cached
def _lead(study: Study, task: str) -> Running:
    return stored_ensemble(study.origin, task, study.task(task).lead).on("cpu")


def _step(snapshots: Snapshots, edit: Edit) -> int:
    """The place of the edit's stay among those that the prediction read."""
    stays = snapshots.stay.tolist()
    if edit.stay is not None and edit.stay not in stays:
        raise SettingsError("The model did not read that stay for this prediction. Choose one that it read.")
    step = len(stays) - 1 if edit.stay is None else stays.index(edit.stay)
    if edit.key is None and (not edit.remove or step == len(stays) - 1):
        raise SettingsError("An edit needs a key, unless it removes an earlier stay.")
    return int(step)


def _with_event(study: Study, task: str, events: pd.DataFrame, snapshots: Snapshots, edit: Edit) -> pd.DataFrame:
    known = study.vocabulary.codes[code_keys(study.vocabulary.codes) == edit.key]
    if edit.key is None or known.empty:
        raise SettingsError("The model does not know that concept. Choose one from the study's vocabulary.")
    value = np.float32(np.nan if edit.value is None else edit.value)
    if study.vocabulary.is_measured(edit.key) != np.isfinite(value):
        raise SettingsError("Give a number for a measured concept, and none for any other.")
    least, most = possible_range(*as_in_stay(known).iloc[0][["system", "code", "unit", "name"]])
    if value < np.float32(least) or value > np.float32(most):
        raise SettingsError(f"{known['name'].iloc[0]} cannot be {value:g}. Give a value from {least:g} to {most:g}.")
    step = _step(snapshots, edit)
    stay, cut = snapshots.stay[step], snapshots.cut[step]
    own = events[(events["stay"] == stay) & (events["key"] == edit.key) & (events["known_time"] <= cut)]
    if edit.taken is not None:
        own = own[own["taken_time"] == edit.taken]
    in_order = "taken_time" if study.scope(task, known).courses else "known_time"
    replaced, new_time = (
        own.sort_values(in_order, kind="stable").tail(1),
        min(pd.Timestamp(edit.taken or cut), pd.Timestamp(cut)),
    )
    times = {name: replaced[name].max() if len(own) else new_time for name in ("taken_time", "known_time")}
    result = known.assign(key=edit.key, stay=stay, value=value, abnormal=replaced["abnormal"].any(), bound=0, **times)
    return pd.concat([events.drop(replaced.index), result], ignore_index=True)


def _removals(graph: Graph, keys: pd.Series, snapshots: Snapshots, edits: Sequence[Edit]) -> np.ndarray:
    """[3, removals], as `without` takes them. An entry that the model did not read leaves nothing to remove."""
    key_of_edge = keys.to_numpy()[graph.concepts.table["code_id"].to_numpy()[graph.concept]]
    found = []
    for edit in edits:
        own = graph.edges(np.array([step := _step(snapshots, edit)]))
        found += [(0, step, edge) for edge in ([WHOLE_STAY] if edit.key is None else own[key_of_edge[own] == edit.key])]
    return np.array(found, int).reshape(-1, 3).T


def _edited(study: Study, task: str, row: int, edits: Sequence[Edit]) -> tuple[Examples, pd.Series]:
    """One row over a graph of its own, and the keys of that graph's codes.

    Results are set first, as events, so that all that a model derives from them follows. Removals come last.
    """
    entry, snapshots = study.task(task), snapshots_of(study, task, row)
    table = events_of(study, range(snapshots.stay[0], snapshots.stay[-1] + 1))
    for edit in (edit for edit in edits if not edit.remove):
        table = _with_event(study, task, table, snapshots, edit)

    table["code_id"] = pd.factorize(table["key"], sort=True)[0]
    codes = table.drop_duplicates("code_id").sort_values("code_id", ignore_index=True)[study.codes.columns]
    events = pa.Table.from_pandas(table.sort_values(["stay", "code_id", "known_time"]), EVENTS)
    edges = edges_of(events, snapshots.stay, snapshots.cut, study.scope(task, codes))
    graph, _ = assemble(study.timeline, codes, snapshots.stay, edges, study.vocabulary, study.text)
    outputs = output_matrix(entry.task, entry.outputs, graph.concepts.table)
    examples = Examples(graph, snapshots.sequences, np.zeros(1), sparse.csr_array((1, 1)), np.ones(1), outputs)
    keys = code_keys(codes)
    return without(examples, *_removals(graph, keys, snapshots, [edit for edit in edits if edit.remove])), keys


def what_if(study: Study, task: str, row: int, edits: Sequence[Edit] = ()) -> Scores:
    """The lead model's scores for one row of a binary task. With no edits they are the stored ones."""
    examples, model = _edited(study, task, row, edits)[0], study.model(task)
    return _lead(study, task).run(examples).scores(0, model.calibrators[0], model.band)


def measure_drivers(study: Study, task: str, row: int) -> pd.DataFrame:
    """`Study.drivers`, for a row whose drivers are not stored."""
    (examples, keys), ensemble = (
        _edited(study, task, row, ()),
        stored_ensemble(study.origin, task, study.task(task).lead),
    )
    found = explain(
        ensemble, examples, study.scores(task).take(np.array([row])), typical_effects(ensemble, examples, "cpu"), "cpu"
    )
    code_id = np.append(pd.Index(code_keys(study.codes)).get_indexer(pd.Index(keys)), -1)
    return found.assign(row=row, code_id=code_id[found["code_id"]])
