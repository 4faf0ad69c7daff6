"""Score next-visit diagnoses a chunk of rows at a time, since rows by members by codes would not fit in memory."""

import numpy as np
import pandas as pd
from scipy import sparse

from engine.cohort.folds import FOLDS, calibration_rows, cross_fitted
from engine.cohort.rows import Cohort
from engine.evaluation.band import Band
from engine.evaluation.calibration import Calibrator, Method, fit_calibrator
from engine.evaluation.estimate import Estimate
from engine.evaluation.ranking import CodeTally, ranking_rows, top_codes
from engine.evaluation.sample import mean_estimate
from engine.evaluation.scores import Logits, Scores, left_out_logits
from engine.graph.phkg import Examples
from engine.inference.ensemble import RestoredEnsemble
from engine.study.reader import Rankings

LIKELIEST, LIKELIEST_NEW = 20, 10
"""How many codes are stored for a row: of all codes, and of those that its stay does not have."""
_CALIBRATION_PAIRS = 3_000_000


def _threshold(ensemble: RestoredEnsemble, cohort: Cohort, examples: Examples, calibrator: Calibrator) -> float:
    """The threshold with the best weighted F1 on the rows that members left out, or else on the tuning rows.

    A sample would not do: F1 can fall steeply just beside its best threshold.
    """
    left_out = [(ensemble, cohort.rows_in("tuning"))]
    if cross_fitted(cohort.rows):
        calibrating, fold = calibration_rows(cohort.rows, ensemble.size)
        left_out = [
            (RestoredEnsemble([[part[member]] for part in ensemble.parts]), calibrating[fold == member])
            for member in range(min(ensemble.size, FOLDS))
        ]
    tally, true_counts = CodeTally(len(cohort.outputs)), np.diff(cohort.coded_later.indptr)
    for members, rows in left_out:
        for chunk, logits in members.chunked(examples.take(rows)):
            risks = calibrator.risks(logits.members.mean(axis=1))
            tally.add(risks, examples.labels[rows[chunk]].toarray(), true_counts[rows[chunk]])
    return tally.best_threshold()


def calibrate_codes(
    ensemble: RestoredEnsemble, cohort: Cohort, examples: Examples, method: Method
) -> tuple[Calibrator, float]:
    """Fit one calibrator for all codes on a sample of the rows that members left out, and choose F1's threshold."""
    rows, folds = calibration_rows(cohort.rows, ensemble.size)
    sample = np.sort(np.random.default_rng(0).permutation(len(rows))[: _CALIBRATION_PAIRS // len(cohort.outputs)])
    rows, folds = rows[sample], None if folds is None else folds[sample]
    logits, labels = left_out_logits(ensemble.logits(examples.take(rows)), folds), examples.labels[rows].toarray()
    calibrator = fit_calibrator(logits.ravel(), labels.ravel(), method)
    return calibrator, _threshold(ensemble, cohort, examples, calibrator)


def _likeliest(
    rows: np.ndarray, logits: Logits, recurring: np.ndarray, happened: np.ndarray, calibrator: Calibrator, band: Band
) -> pd.DataFrame:
    """Return these rows' lines of `Rankings.ranked`. `recurring` and `happened` are [rows, outputs]."""
    mean, chosen = logits.members.mean(axis=1), np.zeros(recurring.shape, bool)
    for top in top_codes(mean, LIKELIEST), top_codes(np.where(recurring, -np.inf, mean), LIKELIEST_NEW):
        np.put_along_axis(chosen, top, True, axis=1)
    row, output = np.nonzero(chosen)
    scores = Scores(
        logits.members[row, :, output], calibrator, band, None if logits.between is None else logits.between[chosen]
    )
    risks = {name: getattr(scores, name).round(4).astype(np.float32) for name in ("risk", "low", "high")}
    facts = {"recurring": recurring[chosen], "happened": happened[chosen]}
    table = pd.DataFrame({"row": rows[row].astype(np.int32), "output": output.astype(np.int32), **risks, **facts})
    return table.iloc[np.lexsort((-scores.mean_logit, row))]


def rank_codes(
    ensemble: RestoredEnsemble,
    cohort: Cohort,
    examples: Examples,
    held_out: np.ndarray,
    calibrator: Calibrator,
    band: Band,
    threshold: float,
    list_all: bool,
) -> tuple[Rankings, dict[str, Estimate]]:
    """The likeliest codes of the held-out rows, or with `list_all` of every row, and the held-out rows' figures."""
    rows = np.arange(len(examples)) if list_all else held_out
    links, code = examples.graph.matrix(), examples.graph.concepts.table["code_id"].to_numpy()
    coded_now = links @ examples.output_concepts
    # A code recurs only if it was known at the prediction, whether or not it is an output.
    known = links[examples.current] @ sparse.eye_array(cohort.coded_later.shape[1], format="csr")[code]
    true_counts = np.diff(cohort.coded_later.indptr)
    new_counts = true_counts - (cohort.coded_later.multiply(known) > 0).sum(axis=1)
    current, tally, ranked, recalls = examples.current, CodeTally(len(cohort.outputs)), [], []
    for chunk, logits in ensemble.chunked(examples.take(rows)):
        chunk_rows = rows[chunk]
        recurring, happened = coded_now[current[chunk_rows]].toarray() > 0, examples.labels[chunk_rows].toarray() > 0
        ranked.append(_likeliest(chunk_rows, logits, recurring, happened, calibrator, band))
        is_held_out = np.isin(chunk_rows, held_out)
        tested, risks = chunk_rows[is_held_out], calibrator.risks(logits.members[is_held_out].mean(axis=1))
        happened, recurring = happened[is_held_out], recurring[is_held_out]
        tally.add(risks, happened, true_counts[tested])
        by_row = ranking_rows(risks, happened, recurring, true_counts[tested], new_counts[tested])
        recalls.append(by_row.assign(row=tested))

    lists, table = (
        pd.concat(parts, ignore_index=True) if parts else pd.DataFrame({"row": rows[:0]}) for parts in (ranked, recalls)
    )
    patients = examples.patients[table["row"]]
    summary = {name: mean_estimate(table[name], patients) for name in table.columns.drop("row")}
    reason = summary["recall_10"].reason if summary else "Not estimable: no held-out patient has a later stay."
    for name, value in ("weighted_f1", tally.weighted_f1(threshold)), ("weighted_f1_oracle_count", tally.oracle_f1()):
        summary[name] = Estimate(reason=reason) if reason else Estimate(value=value)
    return Rankings(lists, table), summary
