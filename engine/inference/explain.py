"""Why a risk is what it is: the change in the ensemble's risk as each entry of the record is removed in turn.

A record without one entry is a variant. Variants are scored in large batches, as if they were other patients. Each
has a copy of only the snapshot that it changes, and shares the other stays, the concepts and the courses.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from engine.errors import StudyError
from engine.evaluation.calibration import Calibrator
from engine.evaluation.scores import Logits, Scores
from engine.graph.phkg import Examples
from engine.graph.vocabulary import code_keys
from engine.inference.edit import WHOLE_STAY, Removals, without
from engine.inference.ensemble import ROWS_A_CHUNK, RestoredEnsemble, chunks
from engine.inference.stored import RowRecord, lead_calibrators, lead_is_restored, missing_plug_in, restored_lead
from engine.schema import KINDS, counts_home_days
from engine.study.reader import Study


def _every_removal(ensemble: RestoredEnsemble, examples: Examples) -> Removals:
    """List each row's removals: every entry of a kind that the ensemble reads, and then every earlier stay."""
    graph, (row, step) = examples.graph, np.nonzero(examples.sequences >= 0)
    snapshots = examples.sequences[row, step]
    degrees = graph.degrees(snapshots)
    entries = np.column_stack([row.repeat(degrees), step.repeat(degrees), graph.edges(snapshots)])
    relations = [KINDS.index(kind) for members in ensemble.parts for kind in members[0].reads]
    is_read = np.isin(graph.concepts.relation[graph.concept[entries[:, 2]]], relations)
    is_read &= ~counts_home_days(graph.concepts.table)[graph.concept[entries[:, 2]]]
    stays = np.column_stack([row, step, np.full(len(row), WHOLE_STAY)])[step < examples.lengths[row] - 1]
    removals = np.concatenate([entries[is_read], stays])
    return Removals(*removals[np.argsort(removals[:, 0], kind="stable")].T)


def _logits_without_each(ensemble: RestoredEnsemble, examples: Examples, removals: Removals) -> np.ndarray:
    """[removals, members, outputs]: the logits of each removal's row, with that removal alone."""
    logits = np.empty((len(removals.row), ensemble.size, ensemble.outputs), np.float32)
    for span in chunks(len(logits), ROWS_A_CHUNK):
        row, step, edge = (column[span] for column in removals)
        variants = without(examples.take(row), Removals(np.arange(len(row)), step, edge))
        logits[span] = ensemble.logits(variants)
    return logits


def measure_drivers(
    ensemble: RestoredEnsemble, examples: Examples, rows: np.ndarray, calibrators: Sequence[Calibrator]
) -> list[pd.DataFrame]:
    """The table of `OpenStudy.drivers` for all the examples, which have the numbers `rows` in their study. There is a
    table for each of the `calibrators`: the task's one, or those of its first horizons."""
    removals = _every_removal(ensemble, examples)
    before = Logits(ensemble.logits(examples)[removals.row]).curve(calibrators)
    after = Logits(_logits_without_each(ensemble, examples, removals)).curve(calibrators)
    return [_effects(examples, rows, removals, *pair) for pair in zip(before, after, strict=True)]


def _effects(examples: Examples, rows: np.ndarray, removals: Removals, before: Scores, after: Scores) -> pd.DataFrame:
    graph, direction = examples.graph, np.sign(before.mean_logit - after.mean_logit)[:, None]
    is_entry = removals.edge != WHOLE_STAY
    code_id, value = np.full(len(is_entry), -1, np.int32), np.full(len(is_entry), np.nan, np.float32)
    code_id[is_entry] = graph.concepts.table["code_id"].to_numpy()[graph.concept[removals.edge[is_entry]]]
    value[is_entry] = graph.value[removals.edge[is_entry]]
    columns = {
        "row": rows[removals.row].astype(np.int32),
        "effect": (before.risk - after.risk).astype(np.float32),
        "agreeing": (np.sign(before.logits - after.logits) == direction).sum(axis=1, dtype=np.int16),
        "stay": graph.stay[examples.sequences[removals.row, removals.step]].astype(np.int32),
        "code_id": code_id,
        "value": value,
    }
    return pd.DataFrame(columns).sort_values(["row", "effect"], ascending=[True, False], ignore_index=True)


def _needs_models(study: Study, task: str, row: int) -> bool:
    """Whether the row's drivers have to be measured, since the study does not hold them all."""
    return not (study.manifest.exact_drivers and row in study.explained_rows(task))


def awaits_models(study: Study, task: str, row: int) -> bool:
    """Whether the row's drivers have to be measured by models that are not loaded yet."""
    return _needs_models(study, task, row) and not lead_is_restored(study, task)


def drivers_caveat(study: Study, task: str, row: int) -> str:
    """Why some or all of the row's drivers cannot be given here, as sentences. Empty if they all can."""
    if not awaits_models(study, task, row) or not (absent := missing_plug_in(study, task)):
        return ""
    if row in study.explained_rows(task):
        return f"{absent} These are the reasons that the study stored. Only some entries were tried for them."
    return f"{absent} The study stored no reasons for this risk, and they cannot be measured without it."


def row_drivers(study: Study, task: str, row: int) -> pd.DataFrame:
    """The table of `OpenStudy.drivers`. Without the lead's plug-in it is what the study stored, if it stored any."""
    if not _needs_models(study, task, row):
        return study.stored_drivers(task, row)
    record = RowRecord.of(study, task, row)
    if caveat := drivers_caveat(study, task, row):
        if row not in study.explained_rows(task):
            raise StudyError(caveat)
        return study.stored_drivers(task, row)
    examples, keys = record.examples()
    with restored_lead(study, task) as ensemble:
        drivers = measure_drivers(ensemble, examples, np.array([row]), lead_calibrators(study, task))[-1]
    in_study = np.append(pd.Index(code_keys(study.codes)).get_indexer(pd.Index(keys)), -1).astype(np.int32)
    return drivers.assign(code_id=in_study[drivers["code_id"]])
