import pytest

from engine.clinic.facts import verdict
from engine.clinic.label import facts_label
from engine.clinic.risks import risk_of
from engine.evaluation.estimate import Estimate


def scoring(entry, **summaries):
    models = {name: entry.models[name].model_copy(update={"summary": found}) for name, found in summaries.items()}
    return entry.model_copy(update={"models": models})


@pytest.mark.parametrize(
    ("simple", "sentence"),
    [
        (0.60, ""),
        (0.68, "A simpler model does about as well: logistic regression scores 68%."),
        (0.80, "A simpler model does better: logistic regression scores 80%."),
    ],
)
def test_a_simple_model_that_matches_or_beats_the_lead_is_named(demo_study, simple, sentence):
    lead = {"auroc": Estimate(value=0.7, low=0.65, high=0.75)}
    others = {"logistic": {"auroc": Estimate(value=simple)}, "prevalence": {"auroc": Estimate(value=0.5)}}
    found = verdict(scoring(demo_study.task("readmission"), seqgnn=lead, **others))
    assert found.sentence == "Pairs ranked correctly: 70% (65 to 75%)."
    assert found.rival == sentence


def test_risks_that_run_low_are_called_low(demo_study):
    summary = {"observed_expected": Estimate(value=1.5, low=1.2, high=1.8)}
    found = verdict(scoring(demo_study.task("readmission"), seqgnn=summary))
    assert found.calibration.endswith("150 happened (120 to 180), so the risks run low.")


def test_the_label_carries_the_verdict(demo_study):
    for task, entry in demo_study.tasks.items():
        said = " ".join(facts_label(demo_study, task)["How well it did"])
        assert verdict(entry).sentence in said
        assert verdict(entry).rival in said


def test_too_few_patients_give_a_reason_and_no_figure(mimic4_study):
    found = verdict(mimic4_study.task("mortality"))
    assert not found.headline
    assert "unknown. Not estimable" in found.sentence
    assert found.calibration.startswith("Uncalibrated")


def test_new_patients_are_weighed_against_the_trained_studys_test_patients(scored_study, mimic4_study):
    labels = mimic4_study.rows("heart-failure")["label"].iloc[mimic4_study.held_out("heart-failure")]
    assert risk_of(scored_study, "heart-failure", 0).typical == pytest.approx(labels.mean())


def test_the_subtypes_headline_says_that_it_is_a_mean_and_a_missing_one_is_a_sentence(demo_study):
    entry = demo_study.task("heart-failure-subtypes").model_copy(deep=True)
    summary = entry.models[entry.lead].summary
    summary["auroc"] = Estimate(value=0.8, low=0.75, high=0.85)
    assert verdict(entry).sentence == "Pairs ranked correctly, mean over subtypes: 80% (75 to 85%)."
    summary.clear()
    assert verdict(entry).sentence == "How well it predicts is unknown."
