"""What is shown around one prediction: its graph, its drivers, similar patients and likely diagnoses."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity

from engine.clinic.diagnoses import likely_diagnoses, neighbourhood, subtype_risks
from engine.clinic.drivers import drivers_of
from engine.clinic.edits import choices
from engine.clinic.focus import Focus
from engine.clinic.graph_layout import ROW
from engine.clinic.similar import shared_diagnoses, similar_patients
from engine.clinic.stay_graph import draw, seen_graph
from engine.schema import KINDS
from engine.wording.plain import diagnosis_code


def busiest(study, task):
    return Focus.on(study, study.stays["subject_id"].mode()[0], task)


def concepts(layout):
    return [node for node in layout.nodes if node.id.startswith("concept")]


@pytest.mark.parametrize("whole", [False, True])
def test_a_real_record_is_cut_to_size_keeps_its_drivers_and_says_what_is_left_out(mimic4_study, whole):
    focus = busiest(mimic4_study, "readmission")
    drivers = drivers_of(mimic4_study, focus.task, focus.row, focus.stays).concepts  # which loads the models
    seen = seen_graph(focus, whole)
    layout = draw(seen, KINDS, 30)
    total = seen.links["key"].nunique()
    assert len(concepts(layout)) == 30 < total
    assert " ".join(layout.notes).startswith(f"Showing 30 of {total} concepts. Left out: ")

    drivers = drivers[drivers["stay"].isin(seen.stays.index)]
    assert set("concept " + drivers["key"].unique()[:20]) <= {node.id for node in layout.nodes}
    assert max(layout.nodes, key=lambda node: node.weight).id == f"concept {drivers['key'].iloc[0]}"
    assert all(abs(a.y - b.y) >= ROW - 1e-9 for a, b in combinations(layout.nodes, 2) if a.side == b.side)
    heights = {node.id: node.y for node in layout.nodes}
    assert np.all(np.diff([heights[f"stay {stay}"] for stay in seen.stays.sort_values("admit_time").index]) > 0)
    assert {end for link in layout.links for end in (link.source, link.target)} <= heights.keys()


def test_what_was_not_yet_known_is_set_apart_unlinked_and_can_be_hidden(mimic4_study):
    focus = busiest(mimic4_study, "mortality")
    seen = seen_graph(focus, False)
    assert seen.links["known_time"].max() <= focus.time < seen.late["known_time"].min()
    layout = draw(seen, ["diagnosis", "lab"], 30)
    late = [node for node in layout.nodes if node.id.startswith("late")]
    assert {node.kind for node in concepts(layout)} == {"lab"}
    assert "diagnosis" in {node.kind for node in late}
    assert min(node.y for node in late) > layout.headings[0][1] > max(node.y for node in concepts(layout))
    assert not any(link.source.startswith("late") for link in layout.links)
    hidden = seen_graph(replace(focus, hindsight=False), False)
    assert [node.kind for node in draw(hidden, ["diagnosis"], 30).nodes] == ["stay"]


def test_every_driver_is_tied_to_the_result_that_the_model_saw(rescored):
    focus = busiest(rescored, task := "readmission")
    stored, drivers = rescored.drivers(task, focus.row), drivers_of(rescored, task, focus.row, focus.stays)
    assert len(drivers.concepts) + len(drivers.stays) == len(stored.query("effect != 0 or code_id < 0"))
    joined = stored.merge(drivers.concepts, on=["stay", "code_id"])
    np.testing.assert_array_equal(joined["value_x"], joined["value_y"])
    assert drivers.raising(1)["effect"].item() == stored["effect"][stored["code_id"] >= 0].max()


def test_a_diagnosis_cannot_be_added_before_discharge(past_study):
    offered = {task: choices(busiest(past_study, task)) for task in ("mortality", "readmission")}
    assert [any(key.startswith("diagnosis") for key in edits.addable) for edits in offered.values()] == [False, True]
    assert not offered["readmission"].addable.keys() & {
        key for stay, key in offered["readmission"].removable if stay == busiest(past_study, "readmission").stay
    }


def test_similar_patients_are_the_nearest_other_held_out_patients(rescored):
    held_out, vectors = rescored.held_out("readmission"), rescored.embeddings("readmission")["trained"]
    row, centred = int(held_out[0]), vectors - vectors.mean(axis=0, dtype=float)
    rows = rescored.rows("readmission").join(rescored.stays["subject_id"], on="stay")
    rows["cosine"] = cosine_similarity(centred, centred[[row]])
    nearest = rows.iloc[held_out].groupby("subject_id")["cosine"].max().drop(rows["subject_id"][row]).nlargest(10)
    similar = similar_patients(rescored, "readmission", row, 10)
    assert similar["subject_id"].tolist() == nearest.index.tolist()
    np.testing.assert_allclose(similar["similarity"], nearest, atol=1e-3)
    assert similar["label"].tolist() == rows.set_index("stay")["label"][similar["stay"]].tolist()


def test_a_diagnosis_is_in_common_with_its_twin_in_the_other_icd_version(mimic4_study):
    study, coded = mimic4_study, mimic4_study.timeline.diagnoses
    codes = study.codes.reset_index(drop=True)
    hypertension = {
        code: codes.index[(codes["kind"] == "diagnosis") & (codes["code"] == code)][0] for code in ("I10", "4019")
    }
    stay, other = (int(coded[:, [code]].nonzero()[0][0]) for code in hypertension.values())
    assert codes["name"][hypertension["I10"]] in shared_diagnoses(study, stay, other)


def test_likely_diagnoses_are_named_and_say_which_recur_and_which_happened(rescored):
    study, latest = rescored, busiest(rescored, "next-diagnoses")
    focus = Focus.on(study, latest.patient, latest.task, latest.moments["prediction_time"].iloc[-2])
    stay, table = focus.stay, likely_diagnoses(focus)
    for flag, at in ("recurring", stay), ("happened", stay + 1):
        coded = study.codes.iloc[study.timeline.diagnoses[[at]].indices]
        assert table[flag].tolist() == table["code"].isin(map(diagnosis_code, coded["system"], coded["code"])).tolist()
    assert table["name"].notna().all()


def test_subtypes_carry_their_own_risks(past_study):
    focus = busiest(study := past_study, task := "heart-failure-subtypes")
    risks = subtype_risks(focus).set_index("code")["risk"]
    for output, code in enumerate(study.task(task).outputs):
        assert risks[f"ICD-9 428.{code[3:]}"] == pytest.approx(study.scores(task, output=output).risk[focus.row])


def test_the_neighbourhood_leads_from_the_stays_diagnoses_to_others(past_study):
    stay = int(np.diff(past_study.timeline.diagnoses.indptr).argmax())
    coded = past_study.codes.iloc[past_study.timeline.diagnoses[[stay]].indices]
    links = neighbourhood(past_study, stay).links
    assert {link.source for link in links} <= {f"own {code}" for code in coded.index}
    assert not {link.target for link in links} & set("other " + coded["system"] + ":" + coded["code"])


def test_labs_with_larger_effects_do_not_crowd_every_drug_out_of_the_graph(mimic4_study):
    seen = seen_graph(Focus.on(mimic4_study, "10037928", "readmission"), True)
    links = seen.links.assign(effect=(seen.links["kind"] == "lab").map({True: 0.1, False: 0.001}))
    kinds = [node.kind for node in draw(replace(seen, links=links), KINDS, 16).nodes]
    assert {"diagnosis", "medication"} <= set(kinds) and kinds.count("lab") >= 8
