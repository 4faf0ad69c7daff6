import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from benchmarks.drr import diagnosis_examples
from engine import api
from engine.clinic.patient import seen_by
from engine.errors import SettingsError, StudyError
from engine.graph.vocabulary import code_keys
from engine.inference.edit import WHOLE_STAY, Edit, Removals, without
from engine.inference.ensemble import RestoredEnsemble
from engine.inference.stored import RowRecord, restored_lead
from engine.inference.whatif import what_if
from engine.sources.identities import identities
from engine.study.reader import Study
from engine.terminology import EDITION
from tests.engine.commands import QUICK

TASKS = ["mortality", "readmission", "heart-failure"]


def some_rows(study, task, count):
    return np.random.default_rng(0).choice(len(study.rows(task)), count, replace=False)


def current_drivers(study, task, row):
    drivers = study.drivers(task, row)
    drivers = drivers[(drivers["code_id"] >= 0) & (drivers["stay"] == study.rows(task)["stay"][row])]
    return drivers.assign(key=code_keys(study.codes.iloc[drivers["code_id"]]).to_numpy())


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", ["past_study", "mimic4_study", "scored_study"])
def test_what_if_with_no_change_equals_the_stored_risk(request, name, task):
    study = request.getfixturevalue(name)
    for row in some_rows(study, task, 4):
        assert what_if(study, task, row).member_risks[0] == pytest.approx(
            study.scores(task).member_risks[row], abs=1e-5
        )


@pytest.mark.parametrize("task", TASKS)
def test_a_drivers_effect_is_what_removing_it_does(past_study, task):
    for row in some_rows(past_study, task, 3):
        for driver in current_drivers(past_study, task, row).iloc[[0, -1]].itertuples():
            after = what_if(past_study, task, row, [Edit(driver.key, remove=True)]).risk[0]
            assert past_study.scores(task).risk[row] - after == pytest.approx(driver.effect, abs=1e-4)


def test_removing_the_top_drivers_moves_the_risk_more_than_removing_random_concepts(rescored):
    task = "readmission"
    moves = []
    for row in some_rows(rescored, task, 12):
        seen = seen_by(rescored, task, row)
        linked = seen[seen["linked"] & (seen["stay"] == seen["stay"].max())]
        choices = current_drivers(rescored, task, row)["key"][:3], linked["key"].sample(3, random_state=row)
        after = [what_if(rescored, task, row, [Edit(key, remove=True) for key in keys]).risk[0] for keys in choices]
        moves.append(np.abs(rescored.scores(task).risk[row] - after))
    top, random = np.mean(moves, axis=0)
    assert top > 2 * random


def test_on_simulated_patients_the_true_causes_come_out_on_top(rescored, simulated):
    task = "readmission"
    causes = {(c["kind"], c["code"]) for c in json.loads((simulated / "simulation.json").read_text())["causes"][task]}
    spellings = rescored.codes.rename(columns={"name": "title"}).assign(route="", scale=1.0)
    shared = identities(spellings, "standard", EDITION)
    causal = np.array([code in causes for code in zip(shared["kind"], shared["code"], strict=True)])
    seen = [seen_by(rescored, task, row).query("linked")["code_id"] for row in some_rows(rescored, task, 20)]
    by_chance = causal[np.concatenate(seen)].mean()
    main_reasons = causal[rescored.reasons(task)["code_id"]].mean()
    assert main_reasons > 2 * by_chance


def test_a_lab_can_be_changed_and_a_concept_added_without_the_text_model(past_study, monkeypatch):
    monkeypatch.setattr("engine.graph.text.encode", None)
    keys = code_keys(past_study.vocabulary.codes).set_axis(past_study.vocabulary.codes["name"])
    low, high = (what_if(past_study, "mortality", 0, [Edit(keys["Lactate"], value)]).risk[0] for value in (1, 9))
    assert high > low
    pressor = what_if(past_study, "mortality", 0, [Edit(keys["Norepinephrine, intravenous"])]).risk[0]
    assert pressor > past_study.scores("mortality").risk[0]
    for edit in Edit(keys["Lactate"]), Edit(keys["Lactate"], float("inf")), Edit("medication|drug|unheard of|"):
        with pytest.raises(SettingsError):
            what_if(past_study, "mortality", 0, [edit])


@pytest.fixture(scope="module", params=["blend", "logistic"])
def led(request, simulated, once):
    options = {"task": "readmission", "members": 2, "epochs": 1, "text_model": "none", "jobs": 1, "population": "all"}
    name = f"led-by-{request.param}"
    return api.open_study(once(name, lambda path: api.train(simulated, path, model=request.param, **options)))


def test_for_any_model_removing_any_driver_has_the_effect_that_why_names(led):
    stays = led.timeline.patient[led.rows("readmission")["stay"]]
    row = np.flatnonzero(stays[2:] == stays[:-2])[0] + 2
    drivers, stored = led.drivers("readmission", row), led.scores("readmission").take([row])
    same = what_if(led, "readmission", row)
    np.testing.assert_allclose([same.risk, same.low, same.high], [stored.risk, stored.low, stored.high], atol=1e-5)
    chosen = drivers.groupby([drivers["code_id"] < 0, "stay"]).head(1)
    assert (chosen["code_id"] < 0).sum() == 2 and (chosen["code_id"] >= 0).any()
    for driver in chosen.itertuples():
        key = None if driver.code_id < 0 else code_keys(led.codes).iloc[driver.code_id]
        after = what_if(led, "readmission", row, [Edit(key, remove=True, stay=driver.stay)])
        assert stored.risk[0] - after.risk[0] == pytest.approx(driver.effect, abs=2e-5)
    for edit in Edit(None, remove=True), Edit(None, stay=chosen["stay"].min()), Edit("", remove=True, stay=10**6):
        with pytest.raises(SettingsError):
            what_if(led, "readmission", row, [edit])


def effects_one_at_a_time(study, task, row):
    """By stay and key. Each entry is deleted from a whole copy of the row's graph, which is then scored by itself."""
    (examples, keys), lead = RowRecord.of(study, task, row).examples(), study.model(task)
    graph, effects = examples.graph, {}
    with restored_lead(study, task) as ensemble:
        for edge, stay in enumerate(graph.stay.repeat(np.diff(graph.indptr))):
            after = ensemble.run(replace(examples, graph=graph.without(np.array([edge]))))
            key = keys[graph.concepts.table["code_id"].iloc[graph.concept[edge]]]
            effects[stay, key] = study.scores(task).risk[row] - after.scores(0, lead.calibrators[0], lead.band).risk[0]
    return effects


def entry_effects(study, drivers):
    entries = drivers[drivers["code_id"] >= 0]
    places = zip(entries["stay"], code_keys(study.codes).iloc[entries["code_id"]], strict=True)
    return dict(zip(places, entries["effect"], strict=True))


def test_every_entry_is_measured_and_the_strongest_reason_is_found_in_every_row(led):
    task, stored = "readmission", led.explained_rows("readmission")
    others = np.setdiff1d(some_rows(led, task, 12), stored)[:4]
    assert len(stored) >= 4 and len(others) == 4
    for row in [*stored[:4], *others]:
        expected = effects_one_at_a_time(led, task, row)
        assert len(expected) == seen_by(led, task, row)["linked"].sum()
        measured = entry_effects(led, led.drivers(task, row))
        assert measured == pytest.approx(expected, abs=2e-6)
        assert expected[next(iter(measured))] == pytest.approx(max(expected.values()), abs=2e-6)


def test_every_stored_reason_is_the_one_that_is_measured_when_asked(led):
    task, asked = "readmission", api.open_study(led.folder)
    asked.manifest = asked.manifest.model_copy(update={"exact_drivers": False})
    reasons = led.reasons(task).set_index("row")
    for row in led.explained_rows(task):
        measured = entry_effects(led, asked.drivers(task, row))
        assert measured == pytest.approx(entry_effects(led, led.stored_drivers(task, row)), abs=2e-6)
        (reason,) = entry_effects(led, reasons.loc[[row]])
        assert measured[reason] == pytest.approx(max(measured.values()), abs=2e-6)


def test_an_old_study_has_every_entry_measured_and_not_only_those_that_it_stored(past_study):
    task = "readmission"
    row = next(row for row in range(99) if len(past_study.stored_drivers(task, row)) > 20)
    measured = entry_effects(past_study, past_study.drivers(task, row))
    stored = entry_effects(past_study, past_study.stored_drivers(task, row))
    assert len(measured) == seen_by(past_study, task, row)["linked"].sum() > len(stored)
    assert {place: measured[place] for place in stored} == pytest.approx(stored, abs=1e-4)


def test_without_its_plug_in_an_old_study_gives_what_it_stored_and_says_so(past_study, monkeypatch):
    study = api.open_study(past_study.folder)
    monkeypatch.setattr("engine.inference.stored.installed", list)
    with pytest.warns(UserWarning, match="not installed.*Only some entries were tried"):
        assert study.drivers("readmission", 0).equals(study.stored_drivers("readmission", 0))


def test_every_study_that_the_api_gives_has_drivers(few, tmp_path):
    trained = api.train(few, tmp_path / "study", **QUICK | {"models": ["logistic"]})
    api.predict(trained, few, browse=tmp_path / "scored", jobs=1)
    expected = trained.drivers("readmission", 0)["effect"].to_numpy()
    assert len(expected)
    for study in trained.folder, Study(trained.folder), tmp_path / "scored":
        assert api.open_study(study).drivers("readmission", 0)["effect"].to_numpy() == pytest.approx(expected, abs=1e-6)
    with pytest.raises(StudyError, match="holds models and no patients"):
        api.share(trained, tmp_path / "models").drivers("readmission", 0)


def test_a_row_or_a_task_that_has_no_drivers_is_refused(past_study):
    for task, row in ("readmission", -1), ("readmission", 10**6), ("next-diagnoses", 0), ("unheard-of", 0):
        with pytest.raises(StudyError):
            past_study.drivers(task, row)


def test_rows_are_measured_in_batches_that_copy_only_the_changed_stay(past_study, monkeypatch):
    batches, score = [], RestoredEnsemble.logits
    monkeypatch.setattr(RestoredEnsemble, "logits", lambda self, rows: batches.append(rows) or score(self, rows))
    row = next(row for row in range(99) if seen_by(past_study, "readmission", row)["stay"].nunique() > 2)
    drivers = past_study.drivers("readmission", row)
    whole, variants = batches
    assert len(variants) == len(drivers) and len(variants.graph) <= len(drivers) + len(whole.graph)


def test_a_result_of_any_stay_is_set_by_its_time(past_study):
    row = next(row for row in range(99) if seen_by(past_study, "readmission", row)["stay"].nunique() > 1)
    seen = seen_by(past_study, "readmission", row).query("linked and kind == 'lab' and stay == stay.min()")
    before = what_if(past_study, "readmission", row).risk[0]
    results = [
        Edit(one.key, one.value, stay=one.stay, taken=one.taken_time)
        for one in seen.dropna(subset="value").itertuples()
    ]
    assert what_if(past_study, "readmission", row, results).risk[0] == pytest.approx(before, abs=1e-6)
    lowered = [replace(edit, value=0.9 * edit.value) for edit in results]
    assert abs(what_if(past_study, "readmission", row, lowered).risk[0] - before) > 1e-4


@pytest.mark.parametrize(
    ("gone", "gaps"), [([0], [0, 20, 40]), ([1], [0, 30, 40]), ([1, 2], [0, 70]), ([0, 1], [0, 40])]
)
def test_a_removed_stay_takes_its_time_gap_with_it(gone, gaps):
    examples = diagnosis_examples(sparse.csr_array(np.eye(4)), np.array([4]))
    examples = replace(examples, graph=replace(examples.graph, gap_days=np.float32([0, 10, 20, 40])))
    both = replace(examples.take([0, 0]), sequences=np.array([[0, 1, 2, 3]] * 2))
    edited = without(both, Removals(np.zeros(len(gone), int), np.array(gone), np.full(len(gone), WHOLE_STAY)))
    found = [edited.graph.gap_days[own[own >= 0]].tolist() for own in edited.sequences]
    assert found == [gaps, [0, 10, 20, 40]]
