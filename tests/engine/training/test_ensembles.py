"""Which jobs there are, where they go and in what order. None of it may change a result."""

import ctypes
import importlib
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

from engine.errors import SettingsError
from engine.inference import cohort_scoring, ensemble
from engine.models.contract import Shape
from engine.models.seqgnn import SeqGNN
from engine.models.tables import table
from engine.training import ensembles
from engine.training.members import fit_members, member_splits
from tests.engine.pretending import pretend_hardware


def planned(prepared, monkeypatch, fitted=(), **options):
    """The jobs of a study in order, and the models that are kept off the GPU."""
    seen = []
    monkeypatch.setattr(ensembles, "run_fitting_jobs", lambda jobs, _, __, cpu: seen.extend([jobs, cpu]) or ())
    draft = SimpleNamespace(has_member=lambda task, model, number, inputs: (model, number) in fitted)
    ensembles._fit_missing_members(replace(prepared, settings=prepared.settings.model_copy(update=options)), draft)
    return {key[1:]: job for key, job in seen[0].items()}, {key[1] for key in seen[1]}


def test_gpus_get_whole_ensembles_unless_jobs_limits_them_and_the_cores_get_the_trees(prepared, monkeypatch):
    def groups(**options):
        return [numbers for model, numbers in planned(prepared, monkeypatch, **options)[0] if model == "seqgnn"]

    pretend_hardware(monkeypatch, 16, 80)
    assert groups(device="cuda") == [tuple(range(10))]
    assert groups(device="cuda", fitted=[("seqgnn", n) for n in range(1, 9)]) == [(0, 9)]
    assert groups(device="cuda", jobs=1) == groups(device="cpu") == [(n,) for n in range(10)]
    assert groups(device="auto") == groups(device="cpu")  # too few patients for a GPU
    cpu_only = planned(prepared, monkeypatch, device="cuda")[1]
    assert "lightgbm" in cpu_only and "seqgnn" not in cpu_only
    pretend_hardware(monkeypatch, 16, 80, 80)
    assert groups(device="cuda") == [tuple(range(5)), tuple(range(5, 10))]


def test_a_network_that_is_not_recordable_is_fitted_member_by_member_and_says_so(prepared, monkeypatch, capsys):
    pretend_hardware(monkeypatch, 16, 80)
    monkeypatch.setattr(SeqGNN, "recordable", False)
    assert ("seqgnn", (3,)) in planned(prepared, monkeypatch, device="cuda")[0]
    assert capsys.readouterr().err.count("does not set `recordable`") == 1


def test_the_trees_start_before_the_networks_and_get_spare_cores(prepared, monkeypatch):
    jobs = planned(prepared, monkeypatch, device="cpu", jobs=8)[0]
    models = [model for model, _ in jobs]
    assert models.index("lightgbm") < models.index("seqgnn")
    assert jobs["lightgbm", tuple(range(10))].keywords["cores"] == 8


@pytest.mark.parametrize("model", ["lightgbm", "logistic", "lace", "repeat", "prevalence", "seqgnn"])
def test_no_member_changes_with_the_outcomes_of_the_fold_that_it_calibrates_on(prepared, model):
    """The second member's held-out fold is the first member's tuning fold. With its outcomes the wrong way round, the
    first member prefers smaller trees and a tighter penalty."""
    (cohort,), examples = prepared.cohorts, prepared.built.examples["heart-failure"]
    settings = prepared.settings.model_copy(update={"members": 2, "epochs": 2})
    columns = table(examples, exact_values=False)
    signal = columns @ np.random.default_rng(0).normal(size=columns.shape[1])
    outcome, held_out = signal > np.median(signal), cohort.rows["fold"].to_numpy() == 1

    def states(labels):
        relabelled = replace(examples, labels=sparse.csr_array(labels[:, None].astype(np.float32)))
        members = fit_members(model, settings, *member_splits(cohort, relabelled, settings), "cpu")
        return [member.state for member in members]

    before, after = states(outcome), states(outcome ^ held_out)
    np.testing.assert_equal(before[1], after[1])
    if model in ("lightgbm", "logistic"):  # the first member does stop on that fold
        with pytest.raises(AssertionError):
            np.testing.assert_equal(before[0], after[0])


def test_dividing_the_members_among_cores_changes_no_tree(prepared):
    (cohort,), examples = prepared.cohorts, prepared.built.examples["heart-failure"]
    settings = prepared.settings.model_copy(update={"members": 3})
    learning = member_splits(cohort, examples, settings)
    serial, parallel = ([m.state for m in fit_members("lightgbm", settings, *learning, "cpu", n)] for n in (1, 3))
    np.testing.assert_equal(serial, parallel)
    assert "trees.0" in serial[-1]


def test_dividing_the_rows_among_workers_changes_no_logit_and_few_rows_start_no_worker(prepared, monkeypatch):
    (cohort,), examples = prepared.cohorts, prepared.built.examples["heart-failure"]
    settings = prepared.settings.model_copy(update={"members": 1, "epochs": 1})
    (member,) = fit_members("seqgnn", settings, *member_splits(cohort, examples, settings), "cpu")
    key, fitted = ("heart-failure", "seqgnn"), ensemble.EnsemblePart("seqgnn", settings, [member.state])
    arguments = prepared, {key: ensemble.Ensemble(Shape.of(examples), [fitted])}, None
    pretend_hardware(monkeypatch, 16)
    for module in ensemble, cohort_scoring:
        monkeypatch.setattr(module, "ROWS_A_CHUNK", 100)
    whole, logits, spans_here = cohort_scoring.score_cohorts(*arguments)[key], cohort_scoring._logits, []
    monkeypatch.setattr(cohort_scoring, "workers", lambda settings: 3)
    monkeypatch.setattr(cohort_scoring, "_logits", lambda *given: spans_here.append(1) or logits(*given))
    np.testing.assert_array_equal(
        cohort_scoring.score_cohorts(*arguments)[key].predictions.members, whole.predictions.members
    )
    assert len(spans_here) > 1


def test_lightgbm_without_its_openmp_library_gets_the_command_to_install_it(monkeypatch):
    def missing(path):
        raise OSError("Library not loaded: @rpath/libomp.dylib")

    for name in [name for name in sys.modules if name.startswith(("lightgbm", "engine.models.boosting"))]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setattr(ctypes.cdll, "LoadLibrary", missing)
    with pytest.raises(SettingsError, match="brew install libomp"):
        importlib.import_module("engine.models.boosting")
