import numpy as np
import pandas as pd
import pytest

from engine import api
from engine.cohort.catalogue import label_task
from engine.config import load_settings
from engine.graph.bins import bin_of, fit_bins
from engine.graph.build import build, event_scope, plan_snapshots
from engine.graph.edges import Edges, read_edges
from engine.graph.vocabulary import Vocabulary
from engine.pipeline.prepare import prepare
from engine.schema import CODES
from tests.engine.timelines import HOUR, LENGTHS, random_stays


@pytest.mark.parametrize("seed", range(12))
def test_a_prediction_sees_the_latest_of_each_code_known_by_its_time_and_nothing_else(tmp_path, seed):
    timeline, stays, events = random_stays(tmp_path, seed, max_visits=4)
    rng, task = np.random.default_rng(seed), label_task("any")
    times = [stay["admit_time"] + rng.choice([0 * HOUR, *LENGTHS]) for stay in stays]
    snapshots = plan_snapshots(timeline, task, np.arange(len(stays)), np.array(times, "datetime64[us]"), 4)
    edges = read_edges(
        timeline.records, snapshots.stay, snapshots.cut, event_scope(timeline.records.codes, task, load_settings())
    )
    table = edges.table.assign(snapshot=np.repeat(np.arange(len(edges.degrees)), edges.degrees)).fillna({"value": 0})
    seen = {number: dict(zip(own["code_id"], own["value"], strict=True)) for number, own in table.groupby("snapshot")}

    for current, (time, sequence) in enumerate(zip(times, snapshots.sequences, strict=True)):
        own = [n for n in range(current + 1) if stays[n]["subject_id"] == stays[current]["subject_id"]][-4:]
        assert snapshots.stay[sequence[sequence >= 0]].tolist() == own
        for stay, snapshot in zip(own, sequence, strict=False):
            cut = min(time, stays[stay]["discharge_time"] or time)
            known = [event for event in events if event["stay"] == stay and event["known_time"] <= cut]
            known.sort(key=lambda event: (event["known_time"], event.get("value") or 0))
            assert seen.get(snapshot, {}) == {event["code_id"]: event.get("value") or 0 for event in known}


def test_bands_are_finer_in_the_tails_and_read_against_the_range():
    values = np.random.default_rng(0).normal(4.2, 0.6, 20_000).astype(np.float32)
    bands = fit_bins(
        [pd.DataFrame({"code_id": 0, "value": values, "low": 3.5, "high": 5.0}).reset_index(names="patient")],
        np.array([True]),
    )
    shares = np.bincount(bin_of(values, 0, np.zeros(len(values), int), bands)) / len(values)
    assert len(bands) == 13
    assert shares[[0, 6, 12]] == pytest.approx([0.005, 0.2, 0.005], abs=0.001)
    assert bands["reading"].iloc[[0, 6, 12]].tolist() == ["low", "normal", "high"]
    assert bands["value"].is_monotonic_increasing


def test_rare_and_unseen_concepts_keep_their_group_and_rare_result_texts_are_not_kept():
    codes = pd.DataFrame(
        [
            ("diagnosis", "ICD9", "42822", "", "Chronic systolic heart failure"),
            ("diagnosis", "ICD9", "42823", "", "Acute on chronic systolic heart failure"),
            ("lab", "item", "8", "", "HbA1c"),
            ("procedure", "ICD9", "42822", "", "Something else entirely"),
        ],
        columns=CODES.names,
    )

    def edges(code_ids, texts):
        return pd.DataFrame({"code_id": code_ids, "text": texts, "abnormal": False}).assign(
            value=np.float32("nan"), low=np.nan, high=np.nan
        )

    train = edges([0, 2] * 3 + [2], [None, ">8"] * 3 + ["ask ms smith"])
    vocabulary, _ = Vocabulary.fit(codes, Edges(train, np.array([2, 2, 2, 1])), np.arange(4), min_patients=3)
    linked = vocabulary.link(codes, edges([0, 1, 2, 2, 3], [None, None, ">8", "ask ms smith", None]))
    known, unseen, result, note, procedure = vocabulary.numbers(linked.table)[linked.concept]
    assert known[0] > 0 and unseen[0] == 0 and unseen[1] == known[1] > 0
    assert result[0] > 0 and note[0] == 0 and not procedure.any()
    assert linked.table["description"].tolist()[2:4] == ["hba1c >8", "hba1c"]


def test_the_graph_is_the_same_however_small_the_parts_it_is_built_in(real_data, tmp_path, monkeypatch):
    settings = load_settings(text_model="none")
    whole = prepare(real_data / "mimic3-demo", settings, tmp_path / "events.parquet")
    monkeypatch.setattr("engine.graph.edges._BLOCK", 9000)
    monkeypatch.setattr("engine.graph.parts._EDGES", 1500)
    in_parts = build(whole.timeline, whole.cohorts, whole.built.text, settings)

    def arrays(built):
        graph = built.examples["mortality"].graph
        return [graph.indptr, graph.concept, graph.value, graph.course, graph.concepts.tokens, vars(graph.courses)]

    np.testing.assert_equal(arrays(in_parts), arrays(whole.built))
    pd.testing.assert_frame_equal(in_parts.vocabulary.levels, whole.built.vocabulary.levels)
    assert in_parts.vocabulary.tokens.equals(whole.built.vocabulary.tokens)
    assert len(arrays(in_parts)[1]) > 10 * 1500


def test_a_patient_and_the_whole_graph_export_as_hetero_data(mimic4_study):
    whole, subject = api.hetero_data(mimic4_study), mimic4_study.stays["subject_id"].mode()[0]
    one = api.hetero_data(mimic4_study, subject)
    assert whole.validate() and one.validate()
    assert (whole["visit"].num_nodes, one["visit"].num_nodes) == (275, 20)
    assert {target for _, _, target in whole.edge_types} == {"visit"}
    assert whole["lab"].x.shape[1] == 384
    failing = [
        n for n, text in enumerate(whole["diagnosis"].description) if text == "congestive heart failure, unspecified"
    ]
    source, target = whole["diagnosis", "in", "visit"].edge_index.numpy()
    assert mimic4_study.timeline.heart_failure[target[np.isin(source, failing)]].mean() == 1
