"""Score next-visit diagnoses a chunk of rows at a time, since rows by members by codes would not fit in memory."""

import numpy as np
import pandas as pd
from scipy import sparse

from engine.cohort.folds import FOLDS, calibration_rows, cross_fitted, left_out_rows
from engine.cohort.rows import Cohort
from engine.evaluation.band import Band
from engine.evaluation.calibration import Calibrator, Method, fit_calibrator
from engine.evaluation.estimate import Estimate
from engine.evaluation.ranking import CodeTally, mean_estimate, ranking_rows, top_codes
from engine.evaluation.scores import Logits, Scores, left_out_logits
from engine.graph.phkg import Examples
from engine.inference.ensemble import RestoredEnsemble
from engine.study.results import Rankings

LISTED, LISTED_NEW = 20, 10
_CALIBRATION_PAIRS = 3_000_000


def _threshold(running: RestoredEnsemble, cohort: Cohort, examples: Examples, calibrator: Calibrator) -> float:
    """The best for weighted F1 on every row that a member left out, or under fixed splits on the tuning rows.

    A sample would not do: F1 can fall steeply just beside its best threshold.
    """
    judges = [(running, cohort.rows_in("tuning"))]
    if cross_fitted(cohort.rows):
        judges = [
            (RestoredEnsemble([[part[member]] for part in running.parts]), left_out_rows(cohort.rows, member))
            for member in range(min(running.size, FOLDS))
        ]
    tally, true_counts = CodeTally(len(cohort.outputs)), np.diff(cohort.coded_later.indptr)
    for judge, rows in judges:
        for part, found in judge.chunked(examples.take(rows)):
            at = rows[part]
            tally.add(calibrator.risks(found.members.mean(axis=1)), examples.labels[at].toarray(), true_counts[at])
    return tally.best_threshold()


def calibrate_codes(
    running: RestoredEnsemble, cohort: Cohort, examples: Examples, method: Method
) -> tuple[Calibrator, float]:
    """One calibrator for all codes, from a sample of the rows that members left out, and the threshold for F1."""
    rows, folds = calibration_rows(cohort.rows, running.size)
    sample = np.sort(np.random.default_rng(0).permutation(len(rows))[: _CALIBRATION_PAIRS // len(cohort.outputs)])
    rows, folds = rows[sample], None if folds is None else folds[sample]
    logits, labels = left_out_logits(running.logits(examples.take(rows)), folds), examples.labels[rows].toarray()
    calibrator = fit_calibrator(logits.ravel(), labels.ravel(), method)
    return calibrator, _threshold(running, cohort, examples, calibrator)


def _likeliest(
    rows: np.ndarray, found: Logits, seen: np.ndarray, truth: np.ndarray, calibrator: Calibrator, band: Band
) -> pd.DataFrame:
    mean, chosen = found.members.mean(axis=1), np.zeros(seen.shape, bool)
    for top in top_codes(mean, LISTED), top_codes(np.where(seen, -np.inf, mean), LISTED_NEW):
        np.put_along_axis(chosen, top, True, axis=1)
    row, output = np.nonzero(chosen)
    scores = Scores(
        found.members[row, :, output], calibrator, band, None if found.between is None else found.between[chosen]
    )
    risks = {name: getattr(scores, name).round(4).astype(np.float32) for name in ("risk", "low", "high")}
    facts = {"recurring": seen[chosen], "happened": truth[chosen]}
    table = pd.DataFrame({"row": rows[row].astype(np.int32), "output": output.astype(np.int32), **risks, **facts})
    return table.iloc[np.lexsort((-scores.mean_logit, row))]


def rank_codes(
    running: RestoredEnsemble,
    cohort: Cohort,
    examples: Examples,
    held_out: np.ndarray,
    calibrator: Calibrator,
    band: Band,
    threshold: float,
    listed: bool,
) -> tuple[Rankings, dict[str, Estimate]]:
    """Judge the held-out rows and list their likeliest codes, or if `listed` every row's."""
    rows = np.arange(len(examples)) if listed else held_out
    links, code = examples.graph.matrix(), examples.graph.concepts.table["code_id"].to_numpy()
    coded_now = links @ examples.output_concepts
    # A code recurs only if it was known at the prediction, whether or not it is an output.
    known = links[examples.current] @ sparse.eye_array(cohort.coded_later.shape[1], format="csr")[code]
    true_counts = np.diff(cohort.coded_later.indptr)
    new_counts = true_counts - (cohort.coded_later.multiply(known) > 0).sum(axis=1)
    current, tally, ranked, recalls = examples.current, CodeTally(len(cohort.outputs)), [], []
    for part, found in running.chunked(examples.take(rows)):
        at = rows[part]
        seen, truth = coded_now[current[at]].toarray() > 0, examples.labels[at].toarray() > 0
        ranked.append(_likeliest(at, found, seen, truth, calibrator, band))
        judged = np.isin(at, held_out)
        at, risks = at[judged], calibrator.risks(found.members[judged].mean(axis=1))
        tally.add(risks, truth[judged], true_counts[at])
        recalls.append(ranking_rows(risks, truth[judged], seen[judged], true_counts[at], new_counts[at]).assign(row=at))

    lists, table = (
        pd.concat(parts, ignore_index=True) if parts else pd.DataFrame({"row": rows[:0]}) for parts in (ranked, recalls)
    )
    patients = examples.patients[table["row"]]
    summary = {name: mean_estimate(table[name], patients) for name in table.columns.drop("row")}
    reason = summary["recall_10"].reason if summary else "Not estimable: no held-out patient has a later stay."
    for name, value in ("weighted_f1", tally.weighted_f1(threshold)), ("weighted_f1_oracle_count", tally.oracle_f1()):
        summary[name] = Estimate(reason=reason) if reason else Estimate(value=value)
    return Rankings(lists, table), summary
