"""Models read a course that the latest result does not give away."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from engine.cohort.folds import member_rows
from engine.config import load_settings
from engine.evaluation.metrics import auroc
from engine.graph.courses import WINDOWS
from engine.inference.ensemble import Ensemble, EnsemblePart
from engine.models import course
from engine.models.contract import Shape
from engine.models.course import CourseBatch, CourseReader, course_items
from engine.pipeline.prepare import prepare
from engine.training.members import fit_member, member_examples

PATIENTS = 400


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """Those with the outcome had a peak of creatinine on the first day, and the others had it on the second."""
    folder, rng, start = tmp_path_factory.mktemp("course"), np.random.default_rng(0), pd.Timestamp("2020-01-01")
    ids, early = np.arange(PATIENTS), rng.random(PATIENTS) < 0.5
    stays = pd.DataFrame({"patient_id": ids, "stay_id": ids, "admit_time": start, "died": 0})
    stays.assign(discharge_time=start + pd.Timedelta(days=5)).to_csv(folder / "stays.csv", index=False)
    patient, hour = np.repeat(ids, 6), np.tile([2, 10, 20, 30, 40, 47], PATIENTS)
    value = rng.uniform(0.8, 1.4, len(hour)) + 2 * (hour == np.where(early, 10, 40)[patient])
    labs = pd.DataFrame({"patient_id": patient, "stay_id": patient, "time": start + pd.to_timedelta(hour, "h")})
    sodium = labs.sample(frac=0.2, random_state=0).assign(test="Sodium", value=lambda x: rng.normal(140, 4, len(x)))
    pd.concat([labs.assign(test="Creatinine", value=value), sodium]).to_csv(folder / "labs.csv", index=False)
    labels = pd.DataFrame(
        {"subject_id": ids, "prediction_time": start + pd.Timedelta(hours=48), "boolean_value": early}
    )
    labels.to_parquet(file := tmp_path_factory.mktemp("labels") / "peak.parquet")
    return prepare(folder, load_settings(labels=file, text_model="none"), file.with_name("events.parquet"))


@pytest.mark.parametrize(
    ("model", "read"), [("seqgnn", True), ("lightgbm", True), ("logistic", True), ("seqgnn", False)]
)
def test_the_day_of_a_peak_is_learnt_from_the_course_alone(prepared, model, read):
    (cohort,), examples = prepared.cohorts, prepared.built.examples["peak"]
    settings, test = load_settings(epochs=12, seqgnn={"course": read}), examples.take(cohort.rows_in("test"))
    state = fit_member(model, settings, *member_examples(cohort, examples), 0, "cpu").state
    ensemble = Ensemble(Shape.of(examples), [EnsemblePart(model, settings, [state])]).on("cpu")
    score = auroc(test.labels.toarray().ravel(), ensemble.logits(test).ravel())
    assert score > 0.95 if read else score < 0.7
    bare = replace(test, graph=test.graph.without(np.arange(len(test.graph.concept))))
    assert np.ptp(ensemble.logits(bare)) < 1e-5


def test_summing_the_changes_equals_carrying_each_level_forward(prepared):
    graph = prepared.built.examples["peak"].take(slice(20)).compact().graph
    items = course_items(graph)
    reader = CourseReader(load_settings().seqgnn, graph.concepts.token_count, items).eval().requires_grad_(False)
    windows, states = reader.windows, torch.zeros(len(graph), WINDOWS, 32)
    for edge, snapshot, token in zip(*graph.with_courses(), strict=True):
        u, v, w, m = windows.vectors[:, items.tolist().index(token)]
        steps = graph.courses.steps(graph.course[[edge]])
        levels, level = dict(zip(graph.courses.window[steps], graph.courses.level[steps].tolist(), strict=True)), None
        for window in range(WINDOWS):
            if (level := levels.get(window, level)) is not None:
                states[snapshot, window] += u * level + v * level**2 + w + m * (window in levels)
    expected = (windows.shares.softmax(1) @ states.relu()).flatten(1)
    torch.testing.assert_close(reader(CourseBatch.of(graph, "cpu"), None)[:, 64:], expected)


def test_training_and_scoring_read_summaries_alike_and_past_the_commonest_items_not_at_all(prepared, monkeypatch):
    monkeypatch.setattr(course, "_MOST_SUMMARISED", 1)
    graph = prepared.built.examples["peak"].graph.copies(np.tile(np.arange(10), 2))
    items = course_items(graph)
    reader = CourseReader(load_settings(seqgnn={"dropout": 0}).seqgnn, graph.concepts.token_count, items)
    batch, weights = CourseBatch.of(graph, "cpu"), torch.rand(len(graph.concept))
    read = reader.train()(batch, weights)
    torch.testing.assert_close(reader.eval()(batch, weights), read)
    rarer = reader(batch, weights * torch.tensor(graph.concepts.tokens[graph.concept, 1] == items[0]))
    torch.testing.assert_close(rarer[:, :64], read[:, :64])
    assert not torch.allclose(rarer[:, 64:], read[:, 64:])


def test_members_divide_the_mornings_of_a_stay_unless_its_outcome_changes():
    days = np.tile([1, 19], 500)
    stay = np.repeat(np.arange(len(days)), days)
    rows = pd.DataFrame({"stay": stay, "label": stay % 3 == 0, "split": "train", "in_population": True})
    shares = [member_rows(rows, member)[0] for member in range(5)]
    assert np.sort(np.concatenate(shares)).tolist() == list(range(len(rows)))
    assert (days[stay[shares[0]]] == 1).mean() == pytest.approx(1 / 20, abs=0.015)
    assert len(member_rows(rows.assign(label=rows.index % 7 == 0), 0)[0]) == len(rows)
