import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from engine.analysis import compared_models
from engine.cli.tables import show_study
from engine.evaluation.estimate import Estimate
from engine.reporting.checklist import chapters
from engine.research import comparison_page
from engine.research.facts_label import facts_label
from engine.research.section import View
from engine.research.verdict import verdict_text
from engine.study.reader import Study
from tests.engine.research.studies import planted, prose, table


def noisy(study, signal, seed=0):
    labels = study.rows("readmission")["label"].fillna(0).to_numpy()[:, None]
    return signal * labels + np.random.default_rng(seed).normal(size=labels.shape)


def everywhere(study):
    """What Model facts, Model comparison and the report's abstract say about readmission."""
    abstract = chapters(study)[0].parts[1].blocks[1].shown.set_index("Task")["Against simpler models"]
    return [
        " ".join(facts_label(study, "readmission")["How well it did"]),
        prose(comparison_page.one_task(study, View("readmission"))),
        *table(comparison_page.every_task(study, View()), "Is the lead better than something simpler?").shown["Answer"],
        abstract["30-day readmission"],
    ]


@pytest.mark.parametrize(
    ("network", "logistic", "sentence"),
    [
        (0, 9, "A simpler model does better: logistic regression."),
        (9, 9, "A simpler model does about as well: logistic regression."),
        (9, 0, "SeqGNN beats every simpler model."),
    ],
)
def test_the_verdict_names_a_win_a_tie_or_a_loss(past_study, network, logistic, sentence):
    useless = dict.fromkeys(["lightgbm", "lace"], noisy(past_study, 0))
    study = planted(past_study, seqgnn=noisy(past_study, network), logistic=noisy(past_study, logistic), **useless)
    assert verdict_text(study, "readmission").rival == sentence


def test_a_small_steady_gap_is_a_win_everywhere_though_the_intervals_overlap(past_study, capsys):
    useless = dict.fromkeys(["lightgbm", "lace"], noisy(past_study, 0))
    study = planted(past_study, seqgnn=noisy(past_study, 1.1), logistic=noisy(past_study, 1), **useless)
    study.manifest = study.manifest.model_copy(update={"tasks": {"readmission": study.task("readmission")}})
    lead, rival = (verdict_text(study, "readmission", model).verdict.score for model in ("seqgnn", "logistic"))
    assert lead.low < rival.value < lead.value
    show_study(study)
    for said in [*everywhere(study), " ".join(capsys.readouterr().out.split())]:
        assert "SeqGNN beats every simpler model." in said


def led_by(study, lead, models):
    """The study with only some of its models for readmission."""
    entry = study.task("readmission")
    changes = {"task": entry.task.model_copy(update={"models": (lead, *models)})}
    changes["models"] = {name: entry.models[name] for name in (lead, *models)}
    study.manifest = study.manifest.model_copy(update={"tasks": {"readmission": entry.model_copy(update=changes)}})
    return study


@pytest.mark.parametrize(
    ("lightgbm", "sentence"),
    [(9, "Another model does better: LightGBM."), (1, "There is no simpler model here to compare it with.")],
)
def test_a_less_simple_model_is_named_everywhere_if_it_clearly_wins(past_study, capsys, lightgbm, sentence):
    study = led_by(
        planted(past_study, lace=noisy(past_study, 1), lightgbm=noisy(past_study, lightgbm)), "lace", ["lightgbm"]
    )
    for said in everywhere(study):
        assert sentence in said
    show_study(study)
    assert ("Another model does better" in " ".join(capsys.readouterr().out.split())) == (lightgbm == 9)


def with_format_2_verdicts(study):
    """Store each model's verdict against the simpler ones alone."""
    entry = study.task("readmission")
    verdicts = {name: compared_models.verdict_on(study, "readmission", name) for name in entry.models}
    for name, verdict in verdicts.items():
        gaps = {rival: verdict.gaps[rival] for rival in compared_models.simpler_than(entry, name)}
        entry.models[name] = entry.models[name].model_copy(
            update={"verdict": verdict.model_copy(update={"gaps": gaps})}
        )
    return verdicts


def test_an_old_verdict_takes_the_winners_gap_from_the_winners_own_even_without_patients(past_study):
    study = led_by(planted(past_study, lace=noisy(past_study, 1), lightgbm=noisy(past_study, 2)), "lace", ["lightgbm"])
    computed = with_format_2_verdicts(study)["lace"].gaps["lightgbm"]
    study.manifest = study.manifest.model_copy(update={"holds": "no patients"})
    text = verdict_text(study, "readmission")
    assert text.rival == "Another model does better: LightGBM."
    assert text.verdict.gaps["lightgbm"].model_dump() == pytest.approx(computed.model_dump())


def test_an_old_verdict_is_made_again_where_neither_model_is_the_simpler(past_study):
    study = led_by(
        planted(past_study, seqgnn=noisy(past_study, 1), lightgbm=noisy(past_study, 2)), "seqgnn", ["lightgbm"]
    )
    models = study.task("readmission").models
    models["lightgbm"] = models["lightgbm"].model_copy(
        update={"about": models["lightgbm"].about.model_copy(update={"complexity": None})}
    )
    with_format_2_verdicts(study)
    assert not study.model("readmission").verdict.gaps
    assert verdict_text(study, "readmission").rival == "Another model does better: LightGBM."


def test_risks_that_run_low_are_called_low(past_study):
    study = Study(past_study.folder)
    study.model("readmission").summary["observed_expected"] = Estimate(value=1.5, low=1.2, high=1.8)
    assert verdict_text(study, "readmission").calibration.endswith("150 happened (120 to 180), so the risks run low.")


def test_too_few_patients_give_a_reason_and_no_figure(mimic4_study):
    verdict = verdict_text(mimic4_study, "mortality")
    assert not verdict.headline
    assert "unknown. Not estimable" in verdict.sentence
    assert verdict.rival == "The patients are too few to compare it with simpler models."
    assert verdict.calibration.startswith("Uncalibrated")


def test_the_subtypes_headline_says_that_it_is_a_mean(past_study):
    assert verdict_text(past_study, "heart-failure-subtypes").sentence.startswith(
        "Pairs ranked correctly, mean over subtypes"
    )


def test_a_blend_that_ties_with_its_own_part_says_so_and_shows_each_part_alone(blend_study):
    part = blend_study.scores("ward-round", "lightgbm").logits
    useless = dict.fromkeys(["seqgnn", "logistic"], -part)
    study = planted(blend_study, blend=part, lightgbm=part, **useless)
    assert verdict_text(study, "ward-round").rival == "A simpler model does about as well: LightGBM alone."
    alone = (verdict_text(blend_study, "ward-round", model).headline for model in ("seqgnn", "lightgbm", "logistic"))
    said = facts_label(blend_study, "ward-round")["How well it did"]
    assert "Its parts alone: SeqGNN {}, LightGBM {} and Logistic regression {}.".format(*alone) in said


def test_training_stores_the_verdict_that_the_scores_give(blend_study, monkeypatch):
    study, entry = Study(blend_study.folder), blend_study.task("ward-round")
    rows = study.held_out("ward-round")
    labels = study.rows("ward-round")["label"].iloc[rows]
    aurocs = {model: roc_auc_score(labels, study.scores("ward-round", model).risk[rows]) for model in entry.models}
    monkeypatch.delattr(compared_models, "paired_estimates")
    verdict = verdict_text(study, "ward-round").verdict
    assert verdict.score.value == pytest.approx(aurocs.pop(entry.lead))
    assert {model: verdict.score.value + gap.value for model, gap in verdict.gaps.items()} == pytest.approx(aurocs)
