import numpy as np
import pytest
from crepes import ConformalClassifier

from engine.evaluation.conformal import conformal_coverage, conformal_sets
from tests.engine.evaluation.cohorts import draw


@pytest.mark.parametrize("confidence", [0.5, 0.9, 0.999])
def test_sets_equal_those_of_a_mondrian_classifier_asked_about_every_row(confidence):
    (labels, known, _), (_, risks, _) = draw(200, 1), draw(100, 2)
    known, risks = known.round(2), risks.round(2)
    classifier = ConformalClassifier().fit(np.where(labels, 1 - known, known), bins=labels * 1)
    expected = [
        classifier.predict_set(scores, bins=np.full(100, label), confidence=confidence, smoothing=False)
        for label, scores in enumerate([risks, 1 - risks])
    ]
    assert (conformal_sets(labels, known, risks, confidence) == np.column_stack(expected)).all()


def test_each_outcome_is_covered_over_repeated_draws_even_by_miscalibrated_risks():
    coverage = []
    for seed in range(60):
        (known, scores, ids), (labels, risks, _) = draw(1000, seed, mean=-2.5), draw(1000, seed + 100, mean=-2.5)
        table = conformal_coverage(known, scores**3, ids, labels, risks**3, ids)
        coverage.append(table.set_index("measure")["value"])
    mean = sum(coverage) / 60
    assert mean[["coverage_events", "coverage_non_events"]].tolist() == pytest.approx([0.9, 0.9], abs=0.02)
    assert mean[["only_event", "only_non_event", "both", "neither"]].sum() == pytest.approx(1)
    assert mean["only_event"] < mean["only_non_event"]


def test_a_patient_counts_once_however_many_stays():
    repeated = [column.repeat(3) for column in draw(200, 2)]
    table = conformal_coverage(*draw(200, 1), *repeated)
    assert table.equals(conformal_coverage(*draw(200, 1), *draw(200, 2)))
    assert table["patients"].iloc[-1] == 200


@pytest.mark.parametrize(("calibration", "test", "side"), [(15, 200, "calibration"), (200, 0, "test")])
def test_too_few_events_on_either_side_give_no_coverage(calibration, test, side):
    table = conformal_coverage(*draw(calibration), *draw(test))
    assert table["value"].isna().all()
    assert table["reason"].str.contains(side).all()
