import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

from engine.analysis.groupings import GROUPINGS, POOLED
from engine.analysis.held_out import development, training_rate
from engine.cohort.rows import FlowStep
from engine.evaluation.groups import subgroup_table
from engine.reporting.html import table_html
from engine.research import calibration_page, cohort_page, comparison_page, uncertainty_page
from engine.research.blocks import Blank, Chart, Table, Text, lines
from engine.research.cohort_page import data_set
from engine.research.design import judged_on
from engine.research.discrimination import discrimination, patients_apart
from engine.research.embedding_page import embedding_map
from engine.research.facts_label import facts_label
from engine.research.many_outputs import next_diagnoses, subtypes
from engine.research.section import View
from engine.research.subgroups import by_day_of_stay, subgroups
from engine.research.threshold import at_threshold
from engine.study.reader import Study
from tests.engine.research.studies import MARKUP, SECTIONS, cards, planted, prose, table

READMISSION = View("readmission")


def held_out(study, task):
    rows = study.rows(task).assign(risk=study.scores(task).risk)
    return rows[(rows["split"] == "test") & rows["in_population"] & rows["label"].notna()]


@pytest.mark.parametrize(
    ("fixture", "view"),
    [
        ("past_study", View("heart-failure", "prevalence", part="Onset")),
        ("past_study", View("heart-failure-subtypes", "repeat", output=1, grouping="Heart-failure code")),
        ("past_study", View("next-diagnoses", "repeat")),
        ("mimic4_study", View("mortality", part="Heart failure known at admission")),
        ("blend_study", View("ward-round")),
        ("scored_study", View("heart-failure", grouping="Race")),
    ],
)
def test_every_section_answers_awkward_choices_without_a_stray_nan(request, fixture, view):
    study = request.getfixturevalue(fixture)
    for section in (section for section in SECTIONS if section.suits(study, view.task)):
        blocks = section.blocks(study, view if section.controls else View())
        tables = [table_html(block) + block.caption for block in blocks if isinstance(block, Table)]
        assert blocks
        assert not re.search(r"\b(nan|inf|NA)\b", " ".join([prose(blocks), *tables, *cards(blocks).values()]))


def test_headline_scores_are_those_of_the_test_patients(past_study):
    rows, shown = held_out(past_study, "readmission"), cards(discrimination(past_study, READMISSION))
    assert shown["AUROC"] == f"{roc_auc_score(rows['label'], rows['risk']):.3f}"
    assert shown["AUPRC"] == f"{average_precision_score(rows['label'], rows['risk']):.3f}"
    assert shown["Prevalence"] == f"{rows['label'].mean():.1%}"


def test_onset_is_scored_on_patients_never_coded_with_heart_failure(past_study):
    rows = held_out(past_study, "next-heart-failure").query("not prior_heart_failure")
    figures = table(patients_apart(past_study, View("next-heart-failure")), "Scores by patients").frame
    onset = figures.query("patients == 'Onset' and metric == 'auroc'").iloc[0]
    assert (onset["rows"], onset["value"]) == (len(rows), pytest.approx(roc_auc_score(rows["label"], rows["risk"])))


def test_each_subtype_is_scored_against_its_own_labels(rescored):
    task = "heart-failure-subtypes"
    figures = table(subtypes(rescored, View(task)), "Scores by subtype").frame.query("metric == 'auroc'")
    rows, scored = rescored.held_out(task), np.flatnonzero(figures["value"].notna())
    truth = rescored.subtype_labels(task)[rows]
    assert (truth.any(axis=1) == rescored.rows(task)["label"].iloc[rows]).all()
    expected = [roc_auc_score(truth[:, k], rescored.scores(task, None, k).risk[rows]) for k in scored]
    assert len(expected) > 1
    assert figures["value"].dropna().tolist() == pytest.approx(expected)


def test_recurring_and_new_recall_add_up_and_the_oracle_f1_is_labelled(rescored):
    blocks = next_diagnoses(rescored, View("next-diagnoses"))
    recall = table(blocks, "Recall at k").frame.query("top == 10").set_index("part")["value"]
    assert recall["All codes"] == pytest.approx(rescored.recalls("next-diagnoses")["recall_10"].mean())
    assert recall["All codes"] == pytest.approx(recall["Recurring codes"] + recall["New codes"])
    assert "w-F1 (oracle count)" in cards(blocks)


def test_workload_follows_the_threshold(past_study):
    rows, shown = (
        held_out(past_study, "readmission"),
        cards(at_threshold(past_study, View("readmission", threshold=0.3))),
    )
    assert shown["Flagged, per 100"] == f"{100 * (rows['risk'] >= 0.3).mean():.1f}"


def test_differences_are_paired_so_a_model_ties_exactly_with_its_copy(past_study):
    logits = past_study.scores("readmission").logits
    blocks = comparison_page.one_task(planted(past_study, seqgnn=logits, lace=logits), READMISSION)
    gaps = table(blocks, "Difference from SeqGNN").frame.set_index("model")[["value", "low", "high"]]
    assert not gaps.loc["LACE"].any(axis=None)
    assert gaps.loc["Prevalence"].iloc[0]["high"] < 0


def test_every_model_is_compared_on_every_task_with_its_stored_score(past_study):
    figures = table(comparison_page.every_task(past_study, View()), "Every model on every task").frame.set_index(
        ["task", "model"]
    )
    assert set(figures.index) == {(task, model) for task, entry in past_study.tasks.items() for model in entry.models}
    for task, metric in ("mortality", "auroc"), ("next-diagnoses", "recall_10"):
        assert figures["value"][task, "prevalence"] == pytest.approx(
            past_study.model(task, "prevalence").summary[metric].value
        )


def test_planted_miscalibration_is_named_and_platt_scaling_mends_it(past_study):
    truth = past_study.rows("next-heart-failure")["true_risk"].clip(0.001, 0.999).to_numpy()
    study, view = planted(past_study, seqgnn=3 * logit(truth)[:, None] + 3), View("next-heart-failure")
    assert "too high on average and too extreme" in prose(calibration_page.reliability(study, view))
    slopes = table(calibration_page.methods(study, view), "Calibration methods").frame.query("metric == 'slope'")
    assert slopes.set_index("method")["value"][["None (in use)", "Platt"]].tolist() == pytest.approx(
        [1 / 3, 1], rel=0.3
    )


@pytest.mark.parametrize(("offsets", "share"), [([-0.1, 0.1], "100.0%"), ([0.1, 0.2], "0.0%")])
def test_band_coverage_counts_the_true_risks_inside_the_band(past_study, offsets, share):
    logits = logit(past_study.rows("readmission")["true_risk"].to_numpy())[:, None] + offsets
    shown = cards(uncertainty_page.band(planted(past_study, seqgnn=logits), READMISSION))
    assert shown["Bands that hold the true risk"] == share


def test_one_member_has_no_disagreement_to_show(past_study):
    for section in uncertainty_page.entropy, uncertainty_page.band, uncertainty_page.distributions:
        assert "only one member" in prose(section(past_study, View("readmission", "logistic")))


def test_rare_free_text_is_pooled_and_a_tiny_group_shows_no_numbers(past_study):
    study = Study(past_study.folder)
    study.stays["race"] = MARKUP
    study.stays.loc[held_out(study, "readmission")["stay"].iloc[0], "race"] = "the only one"
    blocks = subgroups(study, View("readmission", grouping="Race"))
    figures = table(blocks, "Performance by race")
    assert figures.shown["Group"].tolist() == [MARKUP, POOLED]
    assert figures.frame.query("group == @POOLED")[["patients", "events", "value", "predicted"]].isna().all(axis=None)
    assert "<img" not in table_html(figures)
    assert all("<img" not in b.figure.layout.yaxis.ticktext[0] for b in blocks if isinstance(b, Chart))


def test_groups_of_people_take_in_every_stay_once_even_with_nothing_recorded(past_study):
    study, stays = Study(past_study.folder), np.arange(500)
    study.stays["insurance"] = None
    study.stays.loc[:9, "age"] = np.nan
    for name in "Age", "Sex", "Race", "Insurance":
        assert (sum(GROUPINGS[name](study, stays).values()) == 1).all()
    assert list(GROUPINGS["Insurance"](study, stays)) == ["Unknown"]


def test_the_data_set_table_agrees_with_counting_the_events_directly(mimic4_study):
    figures = table(data_set(mimic4_study, View()), "Data set").frame.set_index("Statistic")
    events = pd.read_parquet(mimic4_study.records.events_file).join(mimic4_study.codes["kind"], on="code_id")
    labs = events.query("kind == 'lab'").drop_duplicates(["stay", "code_id"])
    assert figures.loc["Stays"].tolist() == [275, 61]
    assert figures.loc["Distinct lab codes", "All stays"] == labs["code_id"].nunique()
    assert figures.loc["Mean lab codes a stay", "All stays"] == pytest.approx(len(labs) / 275)


def test_the_splits_add_up_to_the_end_of_the_flow(mimic4_study):
    blocks = cohort_page.flow(mimic4_study, READMISSION)
    splits = table(blocks, "Patients and events by split").frame
    assert table(blocks, "Cohort flow").frame["Rows"].iloc[-1] == splits["Predictions"].sum() == 85
    assert splits["With the outcome"].sum() == 22


def test_a_scored_study_is_external_and_counts_its_new_patients_apart(scored_study, mimic4_study):
    assert judged_on(scored_study).startswith("External")
    assert judged_on(mimic4_study).startswith("Internal validation")
    splits = cohort_page.split_table(scored_study, "heart-failure").frame.set_index("Split")["Predictions"]
    assert (splits["New"], splits.drop("New").sum()) == (89, 257)
    assert "Open that study" in prose(uncertainty_page.conformal(scored_study, View("heart-failure")))


def test_the_pages_calibrate_on_the_patients_that_the_study_did(past_study, mimic4_study):
    assert set(development(past_study, READMISSION, "calibration").rows["split"]) == {"calibration"}
    assert set(development(mimic4_study, READMISSION, "calibration").rows["fold"]) == {0, 1}


def test_the_map_has_a_point_for_each_sampled_row_and_is_computed_once(scored_study):
    blocks = embedding_map(scored_study, View("heart-failure"))
    assert [[len(trace.x) for trace in chart.figure.data] for chart in blocks[:2]] == [[83, 6], [83, 6]]
    assert embedding_map(scored_study, View("heart-failure")) is blocks


def test_only_neighbouring_halves_share_a_line():
    half, whole = Blank("", "", half=True), Text("")
    assert lines([half, half, half, whole, half]) == [[half, half], [half], [whole], [half]]


def test_the_pages_and_the_report_never_import_torch_or_another_slow_library():
    code = "import sys, engine.reporting.report; from dashboard.views import research, grid_search, ablations"
    code += "; assert not {'torch', 'sklearn', 'scipy.stats', 'matplotlib'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_mortality_is_reported_apart_for_heart_failure_known_from_an_earlier_stay(past_study):
    stays = past_study.stays.assign(coded=past_study.timeline.heart_failure)
    first = stays[stays["coded"]].groupby("subject_id")["admit_time"].min()
    rows = held_out(past_study, "mortality").join(stays[["subject_id", "admit_time"]], on="stay")
    rows = rows[rows["admit_time"] > rows["subject_id"].map(first)]
    figures = table(patients_apart(past_study, View("mortality")), "Scores by patients").frame
    known = figures.query("patients == 'Heart failure known at admission' and metric == 'auroc'").iloc[0]
    assert (known["rows"], known["value"]) == (len(rows), pytest.approx(roc_auc_score(rows["label"], rows["risk"])))
    assert f"known at admission: {known['value']:.0%}" in " ".join(
        facts_label(past_study, "mortality")["How well it did"]
    )


def test_a_day_of_stay_is_scored_on_that_morning_of_each_stay(blend_study):
    rows = held_out(blend_study, "ward-round").groupby("stay").nth(1)
    figures = table(by_day_of_stay(blend_study, View("ward-round")), "Performance by day of stay").frame
    second = figures.query("group == 'Day 2' and metric == 'auroc'").iloc[0]
    assert (second["rows"], second["value"]) == (len(rows), pytest.approx(roc_auc_score(rows["label"], rows["risk"])))


def test_a_patients_many_mornings_do_not_narrow_an_interval():
    generator, patients = np.random.default_rng(0), np.arange(200)
    labels, risks = generator.random(200) < 0.3, generator.random(200)
    once, often = (
        subgroup_table(*(column.repeat(times) for column in (labels, risks, patients)), {"Later": [True] * 200 * times})
        for times in (1, 8)
    )
    pd.testing.assert_frame_equal(once[["low", "high"]].head(3), often[["low", "high"]].head(3))


@pytest.mark.parametrize(("sign", "said"), [(-1, "the wrong way round"), (0, "not shown to rise with the outcome")])
def test_a_slope_at_or_below_zero_is_not_called_too_extreme(past_study, sign, said):
    logits = past_study.scores("readmission").logits
    noise = np.arange(len(logits))[:, None] % 2
    figures = prose(
        calibration_page.reliability(planted(past_study, seqgnn=sign * logits if sign else noise), READMISSION)
    )
    assert said in figures
    assert "too extreme" not in figures


def test_women_are_named_however_few_they_are(past_study):
    study = Study(past_study.folder)
    study.stays["sex"] = np.where(study.stays.index == 3, "F", "M")
    assert list(GROUPINGS["Sex"](study, np.arange(50))) == ["Male", "Female"]


def test_f1_is_at_a_threshold_that_a_rare_outcomes_risks_reach(past_study):
    study = planted(past_study, seqgnn=np.minimum(past_study.scores("mortality").logits, -1))
    rows, threshold = held_out(study, "mortality"), training_rate(study, View("mortality"))
    expected = f"{f1_score(rows['label'], rows['risk'] >= threshold):.3f}"
    assert cards(discrimination(study, View("mortality")))[f"F1 at {threshold:.0%}"] == expected != "0.000"
    assert table(comparison_page.one_task(study, View("mortality")), "Scores").shown["F1"].iloc[0].startswith(expected)


def test_model_facts_name_a_blends_parts_by_the_tasks_own_headline(demo_study):
    parts = demo_study.model("next-diagnoses").about.parts
    recalls = [demo_study.model("next-diagnoses", part).summary["recall_10"].value for part in parts]
    (alone,) = [line for line in facts_label(demo_study, "next-diagnoses")["How well it did"] if "parts alone" in line]
    assert len(recalls) > 1
    assert all(f" {recall:.0%} (" in alone for recall in recalls)


def test_the_flow_gives_the_events_that_each_step_removed_and_masks_a_few():
    steps = [
        FlowStep("All", 1000, 500, 0),
        FlowStep("Adults", 900, 450, 40),
        FlowStep("Alive at 24 hours", 897, 447, 3),
        FlowStep("Not transferred", 800, 400, 20),
        FlowStep("Followed up", 700, 350, 4),
        FlowStep("Coded", 650, 300, 45),
    ]
    exact, masked = (cohort_page.flow_table(steps, masked).shown["Events removed"].tolist() for masked in (False, True))
    assert exact == ["0", "40", "3", "20", "4", "45"]
    assert masked == ["0", "40", "Suppressed", "23", "Suppressed", "Suppressed"]


def test_the_flow_diagram_names_the_events_removed_and_an_old_study_says_that_it_has_none(blend_study, past_study):
    study = Study(blend_study.folder)
    study.task("ward-round").flow[:] = [FlowStep("All", 1000, 500, 0), FlowStep("Adults", 900, 450, 40)]
    diagram, chart = (block.figure for block in cohort_page.flow(study, View("ward-round"))[:2])
    assert "100 left out<br>(40 events)" in [note.text for note in diagram.layout.annotations]
    assert [bar.x.tolist() for bar in chart.data] == [[1000, 900], [0, 60], [0, 40]]
    assert "40 events" in chart.layout.yaxis.ticktext[1].replace("<br>", " ")
    old = table(cohort_page.flow(past_study, READMISSION), "Cohort flow")
    assert set(old.shown["Events removed"]) == {"–"}
    assert "no count of events" in old.caption
