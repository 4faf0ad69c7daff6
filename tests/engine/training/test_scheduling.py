"""Which jobs there are, where they go and in what order. None of it may change a result."""

import ctypes
import importlib
import sys
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from engine.config import load_settings
from engine.errors import SettingsError
from engine.inference import cohort_scoring as scoring
from engine.inference import ensemble
from engine.jobs import devices
from engine.jobs.costs import Size, fitting_cost, placed
from engine.jobs.pool import run_jobs, workers
from engine.models.contract import Shape
from engine.models.seqgnn import SeqGNN
from engine.training import ensembles as fitting
from engine.training.members import fit_members, member_splits


@pytest.fixture
def machine(monkeypatch):
    """Pretend to have so many cores, and cards of so many gigabytes."""

    def pretend(cores, *cards):
        monkeypatch.setattr(devices, "cpu_count", lambda: cores)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
        properties = {f"cuda:{n}": SimpleNamespace(total_memory=size * 1e9) for n, size in enumerate(cards)}
        monkeypatch.setattr(torch.cuda, "get_device_properties", properties.get)

    return pretend


def planned(prepared, monkeypatch, fitted=(), **options):
    """The jobs of a study in order, and those kept to the cores."""
    seen = []
    monkeypatch.setattr(fitting, "run_jobs", lambda jobs, _, title, on_cores: seen.extend([jobs, on_cores]) or ())
    draft = SimpleNamespace(has_member=lambda task, model, number, inputs: (model, number) in fitted)
    fitting._fit_missing_members(replace(prepared, settings=prepared.settings.model_copy(update=options)), draft)
    return {key[1:]: job for key, job in seen[0].items()}, {key[1] for key in seen[1]}


def test_cards_get_whole_ensembles_and_the_cores_get_the_trees(prepared, machine, monkeypatch):
    def groups(**options):
        return [numbers for model, numbers in planned(prepared, monkeypatch, **options)[0] if model == "seqgnn"]

    machine(16, 80)
    assert groups(device="cuda") == [tuple(range(10))]
    assert groups(device="cuda", fitted=[("seqgnn", n) for n in range(1, 9)]) == [(0, 9)]
    assert groups(device="cpu") == groups(device="auto") == [(n,) for n in range(10)]  # too few patients for a card
    jobs, on_cores = planned(prepared, monkeypatch, device="cuda")
    assert "lightgbm" in on_cores and "seqgnn" not in on_cores
    assert jobs["lightgbm", tuple(range(10))].keywords["cores"] > 4
    machine(16, 80, 80)
    assert groups(device="cuda") == [tuple(range(5)), tuple(range(5, 10))]


def test_a_network_that_is_not_recordable_is_fitted_member_by_member_and_says_so_once(
    prepared, machine, monkeypatch, capsys
):
    machine(16, 80)
    monkeypatch.setattr(SeqGNN, "recordable", False)
    for _ in range(2):
        assert ("seqgnn", (3,)) in planned(prepared, monkeypatch, device="cuda")[0]
    assert capsys.readouterr().err.count("not marked as recordable") == 1


def test_the_longest_jobs_start_first(prepared, monkeypatch):
    monkeypatch.setattr(Size, "of", lambda examples: Size(10_000, 1_000_000, 1))
    models = [model for model, _ in planned(prepared, monkeypatch, device="cpu")[0]]
    assert models[:3] == ["lightgbm", "logistic", "seqgnn"] and models[-1] in ("prevalence", "repeat")


def test_auto_takes_the_card_for_large_cohorts_and_its_memory_bounds_the_workers(machine):
    settings = load_settings()
    small, large = ([fitting_cost("seqgnn", settings, Size(n, 140 * n, 1), 10)] * 3 for n in (300, 60_000))
    machine(16, 24)
    assert [placed(settings, costs).device for costs in (small, large)] == ["cpu", "auto"]
    assert placed(load_settings(device="cuda"), small).device == "cuda"
    assert [workers(settings, card_jobs) for card_jobs in (0, 3, 576)] == [16, 16, 4]


def test_jobs_take_the_cards_in_turn_and_sum_in_a_fixed_order_only_there(machine, monkeypatch):
    machine(4, 80, 80)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    jobs = dict.fromkeys("abcd", lambda device: (device, torch.are_deterministic_algorithms_enabled()))
    found = dict(run_jobs(jobs, load_settings(jobs=1), "Jobs", on_cores={"b"}))
    assert found == {"a": ("cuda:0", True), "b": ("cpu", False), "c": ("cuda:1", True), "d": ("cuda:0", True)}


def test_dividing_the_work_among_cores_changes_no_tree_and_no_logit(prepared, monkeypatch):
    (cohort,), examples = prepared.cohorts, prepared.built.examples["heart-failure"]
    settings = prepared.settings.model_copy(update={"members": 3, "jobs": 1})
    learning = member_splits(cohort, examples, settings)
    one, many = ([m.state for m in fit_members("lightgbm", settings, *learning, "cpu", cores)] for cores in (1, 3))
    np.testing.assert_equal(one, many)
    assert "trees.0" in one[-1]

    key, fitted = ("heart-failure", "lightgbm"), ensemble.Fitted("lightgbm", settings, one)
    arguments = replace(prepared, settings=settings), {key: ensemble.Ensemble(Shape.of(examples), [fitted])}, None
    whole, logits, spans = scoring.score_cohorts(*arguments)[key], scoring._logits, []
    monkeypatch.setattr(scoring, "ROWS_A_CHUNK", 100)
    monkeypatch.setattr(scoring, "workers", lambda settings: 1000)
    monkeypatch.setattr(scoring, "_logits", lambda *given: spans.append(1) or logits(*given))
    np.testing.assert_array_equal(scoring.score_cohorts(*arguments)[key].found.members, whole.found.members)
    assert len(spans) > 1


def test_lightgbm_without_its_openmp_library_gets_the_command_to_install_it(monkeypatch):
    def missing(path):
        raise OSError("Library not loaded: @rpath/libomp.dylib")

    for name in [name for name in sys.modules if name.startswith(("lightgbm", "engine.models.boosting"))]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setattr(ctypes.cdll, "LoadLibrary", missing)
    with pytest.raises(SettingsError, match="brew install libomp"):
        importlib.import_module("engine.models.boosting")
