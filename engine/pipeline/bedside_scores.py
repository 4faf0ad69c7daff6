"""Which bedside scores the records can support, and a note on the inputs that each of them lacks."""

from dataclasses import replace

import numpy as np
import pandas as pd

from engine.analysis.development import masked_shares
from engine.cohort.rows import Cohort, training
from engine.config.registry import declared
from engine.models import new_model
from engine.models.contract import Shape
from engine.models.points import Input, PointsScore
from engine.study.prepared import Prepared
from engine.wording import listed, whole


def _lacking(inputs: dict[str, Input], patients: np.ndarray) -> str:
    """Word what is missing, such as "NYHA class throughout, and creatinine in 4% of predictions"."""
    names, missing = np.array(list(inputs)), ~np.array([line.recorded for line in inputs.values()])
    absent = names[missing.all(axis=1)].tolist()
    gaps = np.argwhere(missing & ~missing.all(axis=1, keepdims=True))
    shares = masked_shares(pd.DataFrame(gaps, columns=["item", "row"]), patients).sort_values(ascending=False)
    in_part = [f"{names[place]} in {np.clip(whole(shares[place]), 1, 99)}%" for place in shares.index]
    clauses = [f"{listed(absent)} throughout"] * bool(absent) + [f"{listed(in_part)} of predictions"] * bool(in_part)
    return "; and ".join(clauses)


def _has_enough(inputs: dict[str, Input]) -> bool:
    """Whether the inputs that most rows have can give over half of the score's points."""
    usual = [line.most for line in inputs.values() if 2 * line.recorded.sum() >= len(line.recorded)]
    return 2 * sum(usual) > sum(line.most for line in inputs.values())


def _assessed(prepared: Prepared, cohort: Cohort, rows: np.ndarray, optional: bool) -> tuple[Cohort, dict[str, str]]:
    """Return the cohort, and a note by score on what some of its rows lack. `optional` scores may be dropped."""
    task, examples = cohort.task, prepared.built.examples[cohort.task.name].take(rows)
    names, notes, dropped = [name for name in task.models if declared(name).bedside], {}, set[str]()
    if task.from_file and optional:  # only the rows can say whether a label file's predictions are made in hospital
        chosen = cohort.rows.iloc[rows]
        in_hospital = chosen["prediction_time"].to_numpy() < prepared.timeline.discharged[chosen["stay"]]
        names, dropped = (names, set()) if 2 * in_hospital.sum() > len(rows) else ([], set(names))
    for name in names:
        score, title = new_model(name, prepared.settings, Shape.of(examples)), declared(name).title
        assert isinstance(score, PointsScore)
        inputs = score.inputs_of(examples)
        lacking = _lacking(inputs, examples.patients)
        if optional and not _has_enough(inputs):
            dropped.add(name)
            notes[name] = f"{title} was not trained, since the records lack {lacking}."
        else:
            notes[name] = f"{title} lacked {lacking}. {score.when_missing}" if lacking else ""
    kept = tuple(name for name in task.models if name not in dropped)
    return replace(cohort, task=task.model_copy(update={"models": kept})), notes


def with_bedside_scores(prepared: Prepared, new_patients: bool = False) -> Prepared:
    """Note what each bedside score lacks, among the population's training rows or else among new patients. A default
    score with too few of its inputs is dropped; one that the user chose, or that is already trained, stays."""
    cohorts, notes = [], {}
    for cohort in prepared.cohorts:
        rows = np.flatnonzero(new_patients | training(cohort.rows) & cohort.rows["in_population"].to_numpy(bool))
        cohort, notes[cohort.task.name] = _assessed(
            prepared, cohort, rows, not (new_patients or prepared.settings.models)
        )
        cohorts.append(cohort)
    return replace(prepared, cohorts=cohorts, bedside_scores=notes)
