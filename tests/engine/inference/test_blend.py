"""A blend's weights: fitted on training patients alone, stored, and followed by everything that runs it again."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from engine import api
from engine.config import load_settings
from engine.graph.vocabulary import code_keys
from engine.inference.edit import Edit
from engine.inference.scoring import score
from engine.inference.stored import stored_ensemble
from engine.inference.whatif import what_if
from engine.pipeline.prepare import prepare
from engine.research.facts_label import facts_label

TASK = "ward-round"


def test_the_stored_logits_are_the_parts_by_the_stored_weights(blend_study):
    blend = blend_study.model(TASK)
    parts = [blend_study.scores(TASK, part).logits for part in blend.about.parts]
    assert blend.about.parts == ("seqgnn", "lightgbm", "logistic") and np.ptp(blend.weights) > 0.01
    np.testing.assert_allclose(blend_study.scores(TASK).logits, np.tensordot(blend.weights, parts, 1), atol=1e-5)
    assert f"SeqGNN {blend.weights[0]:.0%}, LightGBM" in " ".join(facts_label(blend_study, TASK)["Model"])


def test_what_if_and_why_use_the_weights(blend_study):
    row = blend_study.explained_rows(TASK)[0]
    stored, again = blend_study.scores(TASK).take([row]), what_if(blend_study, TASK, row)
    np.testing.assert_allclose([again.low, again.risk, again.high], [stored.low, stored.risk, stored.high], atol=1e-5)
    driver = next(blend_study.drivers(TASK, row).query("code_id >= 0").itertuples())
    edit = Edit(code_keys(blend_study.codes).iloc[driver.code_id], remove=True, stay=driver.stay)
    assert stored.risk - what_if(blend_study, TASK, row, [edit]).risk == pytest.approx([driver.effect], abs=1e-5)


def test_shared_models_give_the_blends_risks(blend_study, simulated, tmp_path):
    api.share(blend_study, tmp_path / "models")
    table = api.predict(tmp_path / "models", simulated, model="blend", jobs=1).table
    for end in "risk", "high":
        stored = getattr(blend_study.scores(TASK), end)
        nearest = np.abs(stored[::20, None] - table[end].to_numpy()).min(axis=1)
        assert nearest.max() < 1e-5


def test_no_test_patient_touches_the_weights_or_the_bands_floor(blend_study, simulated, tmp_path):
    prepared = prepare(simulated, load_settings(task=TASK, text_model="none"), tmp_path / "events.parquet")
    (cohort,), examples = prepared.cohorts, prepared.built.examples[TASK]
    parts = [blend_study.scores(TASK, part).logits[..., None] for part in blend_study.model(TASK).about.parts]

    def weights_with_flipped(split):
        labels = examples.labels.toarray()
        labels[cohort.rows_in(split)] = 1 - labels[cohort.rows_in(split)]
        flipped = replace(cohort, labels=sparse.csr_array(labels))
        return score(stored_ensemble(blend_study, TASK, "blend"), flipped, examples, None, "cpu", parts).weights

    assert weights_with_flipped("test") == pytest.approx(blend_study.model(TASK).weights)
    assert weights_with_flipped("train") != pytest.approx(blend_study.model(TASK).weights)

    def floor_with_disagreement_on(split):
        """Two members have only a range, so each counts twice here."""
        stored, doubled = stored_ensemble(blend_study, TASK, "blend"), [np.tile(part, (1, 2, 1)) for part in parts]
        doubled[0][cohort.rows_in(split)] += 2
        ensemble = replace(stored, parts=[replace(part, states=part.states * 2) for part in stored.parts])
        return score(ensemble, cohort, examples, None, "cpu", doubled).band.floor

    assert 0 < floor_with_disagreement_on("new") == floor_with_disagreement_on("test")
    assert floor_with_disagreement_on("train") > floor_with_disagreement_on("test")
