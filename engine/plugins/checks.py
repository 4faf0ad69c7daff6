"""The suite that every model passes. A check's name says what must hold."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse

from engine.cohort.catalogue import offered_tasks
from engine.cohort.folds import left_out_rows
from engine.config import load_settings
from engine.config.registry import declared
from engine.errors import SettingsError
from engine.evaluation.metrics import auroc
from engine.graph.phkg import Examples
from engine.inference.ensemble import Ensemble, EnsemblePart, RestoredEnsemble
from engine.models.contract import Shape, State
from engine.plugins.patients import Keyed, patients
from engine.scratch import scratch
from engine.study.members import Member, read_member, write_member
from engine.training.members import fit_member, member_examples, task_settings, trainable_model

_TASKS = ("heart-failure", "readmission", "mortality", "next-heart-failure", "heart-failure-subtypes", "next-diagnoses")
_ROUNDING = 2e-5


class Trial:
    """A model, briefly fitted to the first task that it serves."""

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        settings = load_settings(**{"text_model": "none"} | options | {"model": name})
        offered = offered_tasks(settings)
        self.served = [task for task in _TASKS if declared(name).serves(offered[task])]
        if not self.served:
            raise SettingsError(f"The checks use the tasks {', '.join(_TASKS)}, and {name} serves none of them.")
        self.name, self.settings = name, task_settings(settings, offered[self.served[0]], name)
        self.patients = patients(tuple(dict.fromkeys([self.served[0], "mortality"])), settings.text_model)
        self.cohort, self.examples = self.patients.prepared.cohorts[0], self.patients.whole[self.served[0]][0]

    def fit(self, train: Examples, tuning: Examples, epochs: int = 1) -> Member:
        return fit_member(self.name, self.settings.model_copy(update={"epochs": epochs}), train, tuning, 0, "cpu")

    def restored(self, *states: State) -> RestoredEnsemble:
        return Ensemble(Shape.of(self.examples), [EnsemblePart(self.name, self.settings, list(states))]).on("cpu")

    @cached_property
    def member(self) -> Member:
        return self.fit(*member_examples(self.cohort, self.examples))

    @cached_property
    def running(self) -> RestoredEnsemble:
        return self.restored(self.member.state)

    def assert_unchanged(self, changed: Keyed) -> None:
        for task, (examples, ids) in self.patients.whole.items():
            if task in self.served and Shape.of(examples) == Shape.of(self.examples):
                other, other_ids = changed[task]
                row = np.argsort(ids)[np.searchsorted(np.sort(ids), other_ids)]
                assert len(other), "there is no row to compare"
                assert_allclose(self.running.logits(other), self.running.logits(examples)[row], atol=_ROUNDING)

    def labelled(self, labels: np.ndarray) -> Examples:
        """The examples with the same `labels` [rows] for every output."""
        outputs = self.examples.labels.shape[1]
        return replace(self.examples, labels=sparse.csr_array(labels[:, None].repeat(outputs, 1).astype(np.float32)))

    def unseen_auroc(self, labels: np.ndarray, epochs: int) -> float:
        examples, rows = self.labelled(labels), self.cohort.rows
        unseen = np.union1d(left_out_rows(rows, 0), np.flatnonzero(rows["split"] == "test"))
        running = self.restored(self.fit(*member_examples(self.cohort, examples), epochs).state)
        return auroc(labels[unseen], running.logits(examples.take(unseen))[:, 0, 0])


def deleting_everything_after_the_prediction_time_changes_nothing(trial: Trial) -> None:
    trial.assert_unchanged(trial.patients.truncated)


def deleting_every_other_patient_changes_nothing(trial: Trial) -> None:
    trial.assert_unchanged(trial.patients.alone)


def other_ids_and_another_row_order_change_nothing(trial: Trial) -> None:
    trial.assert_unchanged(trial.patients.renumbered)


def the_batch_and_the_padding_change_nothing(trial: Trial) -> None:
    together = trial.running.logits(trial.examples)
    for row in [0, int(trial.examples.lengths.argmax()), len(together) - 1]:
        one = trial.examples.take(np.array([row]))
        for sequences in (
            one.sequences[:, : one.lengths[0]],
            np.pad(one.sequences, [(0, 0), (0, 3)], constant_values=-1),
        ):
            assert_allclose(trial.running.logits(replace(one, sequences=sequences))[0], together[row], atol=_ROUNDING)


def a_member_scores_alike_alone_and_in_an_ensemble(trial: Trial) -> None:
    train, tuning = member_examples(trial.cohort, trial.examples)
    other = trial.fit(train.take(slice(len(train) // 3)), tuning).state
    together = trial.restored(other, trial.member.state).logits(trial.examples)
    assert_array_equal(together[:, 1:], trial.running.logits(trial.examples))


def a_row_is_scored_without_its_outcomes(trial: Trial) -> None:
    blind = replace(trial.labelled(np.zeros(len(trial.examples))), returns=None)
    assert_array_equal(trial.running.logits(blind), trial.running.logits(trial.examples))


def an_empty_stay_gets_a_score(trial: Trial) -> None:
    one = trial.examples.take(slice(1)).compact()
    empty = replace(one, graph=one.graph.without(np.arange(len(one.graph.concept))))
    assert np.isfinite(trial.running.logits(empty)).all()


def saving_and_loading_changes_nothing(trial: Trial) -> None:
    model = trainable_model(trial.name, trial.settings.model_copy(update={"epochs": 1}), Shape.of(trial.examples))
    model.fit(*member_examples(trial.cohort, trial.examples), 0)
    with scratch() as folder:
        write_member(folder / "member", trial.member)
        loaded = trial.restored(read_member(folder / "member").state)
    assert_array_equal(loaded.logits(trial.examples)[:, 0], model.logits(model.prepare(trial.examples)).astype("f4"))


def fitted_state_does_not_change_with_test_patients(trial: Trial) -> None:
    other = trial.patients.other_test_patients
    examples = other.built.examples[trial.cohort.task.name]
    assert len(examples.graph.concepts) != len(trial.examples.graph.concepts), "the test patients did not change"
    assert_equal(trial.fit(*member_examples(trial.cohort, examples)).state, trial.member.state)


def one_outcome_and_no_tuning_rows_can_be_fitted(trial: Trial) -> None:
    few = trial.labelled(np.zeros(len(trial.examples))).take(slice(30))
    assert np.isfinite(trial.restored(trial.fit(few, few.take(slice(0))).state).logits(few)).all()


def shuffled_labels_give_chance(trial: Trial) -> None:
    draws = np.random.default_rng(0).random((3, len(trial.examples))) < 0.3  # one alone is too noisy to judge by
    found = np.mean([trial.unseen_auroc(labels, epochs=1) for labels in draws])
    assert abs(found - 0.5) < 0.13, f"the AUROC is {found:.2f}"


CHECKS: list[Callable[[Trial], None]] = [
    deleting_everything_after_the_prediction_time_changes_nothing,
    deleting_every_other_patient_changes_nothing,
    other_ids_and_another_row_order_change_nothing,
    the_batch_and_the_padding_change_nothing,
    a_member_scores_alike_alone_and_in_an_ensemble,
    a_row_is_scored_without_its_outcomes,
    an_empty_stay_gets_a_score,
    saving_and_loading_changes_nothing,
    fitted_state_does_not_change_with_test_patients,
    one_outcome_and_no_tuning_rows_can_be_fitted,
    shuffled_labels_give_chance,
]


def failures(name: str, options: dict[str, Any]) -> list[str]:
    """A line for each failed check. A blend is as sound as its parts. An error in the first fit is raised as it is."""
    failed = []
    for trial in (Trial(part, options) for part in declared(name).parts or [name]):
        trial.running.logits(trial.examples)
        for check in CHECKS:
            try:
                check(trial)
            except Exception as error:  # a plug-in can fail in any way
                detail = " ".join(str(error).split())[:200]
                failed.append(f"- {check.__name__.replace('_', ' ')} ({type(error).__name__}: {detail})")
    return failed
