import json

import numpy as np
import pytest

from engine import api
from engine.clinic.patient import seen_by
from engine.errors import SettingsError
from engine.graph.vocabulary import code_keys
from engine.inference.whatif import Edit, what_if
from engine.sources.identities import identities

TASKS = ["mortality", "readmission", "heart-failure"]


def some_rows(study, task, count):
    return np.random.default_rng(0).choice(len(study.rows(task)), count, replace=False)


def current_drivers(study, task, row):
    drivers = study.drivers(task, row)
    drivers = drivers[(drivers["code_id"] >= 0) & (drivers["stay"] == study.rows(task)["stay"][row])]
    return drivers.assign(key=code_keys(study.codes.iloc[drivers["code_id"]]).to_numpy())


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", ["demo_study", "mimic4_study", "scored_study"])
def test_what_if_with_no_change_equals_the_stored_risk(request, name, task):
    study = request.getfixturevalue(name)
    for row in some_rows(study, task, 4):
        assert what_if(study, task, row).member_risks[0] == pytest.approx(
            study.scores(task).member_risks[row], abs=1e-5
        )


@pytest.mark.parametrize("task", TASKS)
def test_a_drivers_effect_is_what_removing_it_does(demo_study, task):
    for row in some_rows(demo_study, task, 3):
        for driver in current_drivers(demo_study, task, row).iloc[[0, -1]].itertuples():
            without = what_if(demo_study, task, row, [Edit(driver.key, remove=True)]).risk[0]
            assert demo_study.scores(task).risk[row] - without == pytest.approx(driver.effect, abs=1e-4)


@pytest.mark.parametrize("task", TASKS)
def test_removing_the_top_drivers_moves_the_risk_more_than_removing_random_concepts(demo_study, task):
    moves = []
    for row in some_rows(demo_study, task, 12):
        seen = seen_by(demo_study, task, row)
        linked = seen[seen["linked"] & (seen["stay"] == seen["stay"].max())]
        choices = current_drivers(demo_study, task, row)["key"][:3], linked["key"].sample(3, random_state=row)
        after = [what_if(demo_study, task, row, [Edit(key, remove=True) for key in keys]).risk[0] for keys in choices]
        moves.append(np.abs(demo_study.scores(task).risk[row] - after))
    top, random = np.mean(moves, axis=0)
    assert top > 2 * random


@pytest.mark.parametrize("task", TASKS)
def test_on_simulated_patients_the_true_causes_come_out_on_top(demo_study, simulated, task):
    causes = {(c["kind"], c["code"]) for c in json.loads((simulated / "simulation.json").read_text())["causes"][task]}
    shared = identities(demo_study.codes.rename(columns={"name": "title"}).assign(route=""), "standard")
    causal = np.array([code in causes for code in zip(shared["kind"], shared["code"], strict=True)])
    seen = [seen_by(demo_study, task, row).query("linked")["code_id"] for row in some_rows(demo_study, task, 20)]
    by_chance = causal[np.concatenate(seen)].mean()
    main_reasons = causal[demo_study.reasons(task)["code_id"]].mean()
    assert main_reasons > 2 * by_chance


def test_a_lab_can_be_changed_and_a_concept_added_without_the_text_model(demo_study, monkeypatch):
    monkeypatch.setattr("engine.graph.text.encode", None)
    keys = code_keys(demo_study.vocabulary.codes).set_axis(demo_study.vocabulary.codes["name"])
    low, high = (what_if(demo_study, "mortality", 0, [Edit(keys["Lactate"], value)]).risk[0] for value in (1, 9))
    assert high > low
    pressor = what_if(demo_study, "mortality", 0, [Edit(keys["Norepinephrine, intravenous"])]).risk[0]
    assert pressor > demo_study.scores("mortality").risk[0]
    for edit in Edit(keys["Lactate"]), Edit(keys["Lactate"], float("inf")), Edit("medication|drug|unheard of|"):
        with pytest.raises(SettingsError):
            what_if(demo_study, "mortality", 0, [edit])


def test_a_lead_model_without_drivers_still_has_what_if(simulated, tmp_path):
    study = api.train(simulated, tmp_path / "s", task="readmission", model="logistic", text_model="none", jobs=1)
    assert not study.explained("readmission")
    assert what_if(study, "readmission", 7).risk[0] == pytest.approx(study.scores("readmission").risk[7], abs=1e-6)
