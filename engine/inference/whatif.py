"""Rerun a study's ensemble on an edited record. The change shows how the model reacts, not what a treatment does."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from engine.errors import SettingsError
from engine.evaluation.scores import Scores
from engine.graph.build import Snapshots
from engine.graph.phkg import Graph
from engine.graph.vocabulary import code_keys
from engine.inference.edit import WHOLE_STAY, Edit, Removals, without
from engine.inference.stored import RowRecord, lead_calibrators, restored_lead
from engine.schema import as_in_stay
from engine.study.reader import Study
from engine.terminology.measurements import possible_range


def _step(snapshots: Snapshots, edit: Edit) -> int:
    """The place of the edit's stay among those that the prediction read."""
    stays = snapshots.stay.tolist()
    if edit.stay is not None and edit.stay not in stays:
        raise SettingsError("The model did not read that stay for this prediction. Choose one that it read.")
    step = len(stays) - 1 if edit.stay is None else stays.index(edit.stay)
    if edit.key is None and (not edit.remove or step == len(stays) - 1):
        raise SettingsError("An edit needs a key, unless it removes an earlier stay.")
    return int(step)


def _with_event(record: RowRecord, edit: Edit) -> RowRecord:
    """The record with the edit's code added, or with its result in place of the one that it changes."""
    study, events = record.study, record.events
    code = study.vocabulary.codes[code_keys(study.vocabulary.codes) == edit.key]
    if edit.key is None or code.empty:
        raise SettingsError("The model does not know that concept. Choose one from the study's vocabulary.")
    value = np.float32(np.nan if edit.value is None else edit.value)
    if study.vocabulary.is_measured(edit.key) != np.isfinite(value):
        raise SettingsError("Give a number for a measured concept, and none for any other.")
    test, levels = as_in_stay(code).iloc[0], study.vocabulary.levels
    typical = levels["typical"][levels["key"] == edit.key].median()
    least, most = possible_range(test["system"], test["code"], test["unit"], test["name"], typical)
    if value < np.float32(least) or value > np.float32(most):
        raise SettingsError(f"{code['name'].iloc[0]} cannot be {value:g}. Give a value from {least:g} to {most:g}.")
    step = _step(record.snapshots, edit)
    stay, cut = record.snapshots.stay[step], record.snapshots.cut[step]
    results = events[(events["stay"] == stay) & (events["key"] == edit.key) & (events["known_time"] <= cut)]
    if edit.taken is not None:
        results = results[results["taken_time"] == edit.taken]
    order = "taken_time" if study.scope(record.task, code).courses else "known_time"
    replaced = results.sort_values(order, kind="stable").tail(1)
    new_time = min(pd.Timestamp(edit.taken or cut), pd.Timestamp(cut))
    times = {name: replaced[name].max() if len(replaced) else new_time for name in ("taken_time", "known_time")}
    event = code.assign(key=edit.key, stay=stay, value=value, abnormal=replaced["abnormal"].any(), bound=0, **times)
    return replace(record, events=pd.concat([events.drop(replaced.index), event], ignore_index=True))


def _removals(graph: Graph, keys: pd.Series, snapshots: Snapshots, edits: Sequence[Edit]) -> Removals:
    """What the edits remove from a one-row graph. An entry that the model did not read leaves nothing to remove."""
    key_of_edge = keys.to_numpy()[graph.concepts.table["code_id"].to_numpy()[graph.concept]]
    removals = []
    for edit in edits:
        step = _step(snapshots, edit)
        edges = graph.edges(np.array([step]))
        removed = [WHOLE_STAY] if edit.key is None else edges[key_of_edge[edges] == edit.key]
        removals += [(0, step, edge) for edge in removed]
    return Removals(*np.array(removals, int).reshape(-1, 3).T)


def what_if(study: Study, task: str, row: int, edits: Sequence[Edit] = ()) -> Scores:
    """The lead model's scores for one row of a binary task. With no edits they are the stored ones.

    Results are set first, as events, so that all that a model derives from them follows. Removals come last.
    """
    record, bands = RowRecord.of(study, task, row), [study.model(name).band for name in study.up_to(task)]
    for edit in (edit for edit in edits if not edit.remove):
        record = _with_event(record, edit)
    examples, keys = record.examples()
    removals = _removals(examples.graph, keys, record.snapshots, [edit for edit in edits if edit.remove])
    with restored_lead(study, task) as ensemble:
        return ensemble.run(without(examples, removals)).curve(lead_calibrators(study, task), bands)[-1]
