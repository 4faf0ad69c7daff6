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
from engine.cohort.hazards import CENSORED, OUTCOME
from engine.config import load_settings
from engine.config.registry import declared
from engine.errors import SettingsError
from engine.evaluation.metrics import auroc
from engine.graph.phkg import Examples
from engine.inference.ensemble import Ensemble, EnsemblePart, RestoredEnsemble
from engine.models.contract import Shape, State
from engine.plugins.patients import TASKS, Keyed, patients
from engine.scratch import scratch
from engine.study.members import Member, read_member, write_member
from engine.training.members import fit_member, member_examples, task_settings, trainable_model

_ROUNDING = 2e-5


class ModelUnderTest:
    """A model, briefly fitted to the first task that it serves."""

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        settings = load_settings(**{"text_model": "none"} | options | {"model": name})
        offered = offered_tasks(settings)
        self.served = [task for task in TASKS if declared(name).serves(offered[task])]
        if not self.served:
            raise SettingsError(f"The checks use the tasks {', '.join(TASKS)}, and {name} serves none of them.")
        first = self.served[0]
        self.name, self.settings = name, task_settings(settings, offered[first], name)
        self.patients = patients(settings.text_model)
        self.cohort, self.examples = self.patients.prepared.cohorts[TASKS.index(first)], self.patients.whole[first][0]

    def fit(self, train: Examples, tuning: Examples, epochs: int = 1) -> Member:
        return fit_member(self.name, self.settings.model_copy(update={"epochs": epochs}), train, tuning, 0, "cpu")

    def restored(self, *states: State) -> RestoredEnsemble:
        return Ensemble(Shape.of(self.examples), [EnsemblePart(self.name, self.settings, list(states))]).on("cpu")

    @cached_property
    def member(self) -> Member:
        return self.fit(*member_examples(self.cohort, self.examples))

    @cached_property
    def ensemble(self) -> RestoredEnsemble:
        return self.restored(self.member.state)

    def assert_unchanged(self, changed: Keyed) -> None:
        """Compare the logits on the model's first task, and on one that is predicted during the stay."""
        for task in dict.fromkeys([self.served[0], "mortality"]):
            examples, ids = self.patients.whole[task]
            if task in self.served and Shape.of(examples) == Shape.of(self.examples):
                other, other_ids = changed[task]
                row = np.argsort(ids)[np.searchsorted(np.sort(ids), other_ids)]
                assert len(other), "there is no row to compare"
                assert_allclose(self.ensemble.logits(other), self.ensemble.logits(examples)[row], atol=_ROUNDING)

    def labelled(self, labels: np.ndarray) -> Examples:
        """The examples with the same `labels` [rows] for every output. With horizons, an event is on the first day."""
        if survival := self.examples.survival:
            event = np.where(labels, OUTCOME, CENSORED)
            survival = replace(survival, days=np.where(labels, 1.0, survival.horizons[-1]), event=event)
            return replace(self.examples, labels=sparse.csr_array(survival.labels()), survival=survival)
        outputs = self.examples.labels.shape[1]
        return replace(self.examples, labels=sparse.csr_array(labels[:, None].repeat(outputs, 1).astype(np.float32)))

    def unseen_auroc(self, labels: np.ndarray, epochs: int) -> float:
        examples, rows = self.labelled(labels), self.cohort.rows
        unseen = np.union1d(left_out_rows(rows, 0), np.flatnonzero(rows["split"] == "test"))
        ensemble = self.restored(self.fit(*member_examples(self.cohort, examples), epochs).state)
        return auroc(labels[unseen], ensemble.logits(examples.take(unseen))[:, 0, 0])


def deleting_everything_after_the_prediction_time_changes_nothing(tested: ModelUnderTest) -> None:
    tested.assert_unchanged(tested.patients.truncated)


def deleting_every_other_patient_changes_nothing(tested: ModelUnderTest) -> None:
    tested.assert_unchanged(tested.patients.alone)


def other_ids_and_another_row_order_change_nothing(tested: ModelUnderTest) -> None:
    tested.assert_unchanged(tested.patients.renumbered)


def the_batch_and_the_padding_change_nothing(tested: ModelUnderTest) -> None:
    together = tested.ensemble.logits(tested.examples)
    for row in [0, int(tested.examples.lengths.argmax()), len(together) - 1]:
        single = tested.examples.take(np.array([row]))
        for sequences in (
            single.sequences[:, : single.lengths[0]],
            np.pad(single.sequences, [(0, 0), (0, 3)], constant_values=-1),
        ):
            assert_allclose(
                tested.ensemble.logits(replace(single, sequences=sequences))[0], together[row], atol=_ROUNDING
            )


def a_member_scores_alike_alone_and_in_an_ensemble(tested: ModelUnderTest) -> None:
    train, tuning = member_examples(tested.cohort, tested.examples)
    other = tested.fit(train.take(slice(len(train) // 3)), tuning).state
    together = tested.restored(other, tested.member.state).logits(tested.examples)
    assert_array_equal(together[:, 1:], tested.ensemble.logits(tested.examples))


def a_row_is_scored_without_its_outcomes(tested: ModelUnderTest) -> None:
    blind = replace(tested.labelled(np.zeros(len(tested.examples))), returns=None)
    assert_array_equal(tested.ensemble.logits(blind), tested.ensemble.logits(tested.examples))


def an_empty_stay_gets_a_score(tested: ModelUnderTest) -> None:
    single = tested.examples.take(slice(1)).compact()
    empty = replace(single, graph=single.graph.without(np.arange(len(single.graph.concept))))
    assert np.isfinite(tested.ensemble.logits(empty)).all()


def saving_and_loading_changes_nothing(tested: ModelUnderTest) -> None:
    model = trainable_model(tested.name, tested.settings.model_copy(update={"epochs": 1}), Shape.of(tested.examples))
    model.fit(*member_examples(tested.cohort, tested.examples), 0)
    with scratch() as folder:
        write_member(folder / "member", tested.member)
        loaded = tested.restored(read_member(folder / "member").state)
    assert_array_equal(loaded.logits(tested.examples), RestoredEnsemble([[model]]).logits(tested.examples))


def fitted_state_does_not_change_with_test_patients(tested: ModelUnderTest) -> None:
    other = tested.patients.other_test_patients
    examples = other.built.examples[tested.cohort.task.name]
    assert len(examples.graph.concepts) != len(tested.examples.graph.concepts), "the test patients did not change"
    assert_equal(tested.fit(*member_examples(tested.cohort, examples)).state, tested.member.state)


def one_outcome_and_no_tuning_rows_can_be_fitted(tested: ModelUnderTest) -> None:
    few = tested.labelled(np.zeros(len(tested.examples))).take(slice(30))
    assert np.isfinite(tested.restored(tested.fit(few, few.take(slice(0))).state).logits(few)).all()


def shuffled_labels_give_chance(tested: ModelUnderTest) -> None:
    draws = np.random.default_rng(0).random((3, len(tested.examples))) < 0.3  # one alone is too noisy to judge by
    mean_auroc = np.mean([tested.unseen_auroc(labels, epochs=1) for labels in draws])
    assert abs(mean_auroc - 0.5) < 0.13, f"the AUROC is {mean_auroc:.2f}"


CHECKS: list[Callable[[ModelUnderTest], None]] = [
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
    for tested in (ModelUnderTest(part, options) for part in declared(name).parts or [name]):
        tested.ensemble.logits(tested.examples)
        for check in CHECKS:
            try:
                check(tested)
            except Exception as error:  # a plug-in can fail in any way
                detail = " ".join(str(error).split())[:200]
                failed.append(f"- {check.__name__.replace('_', ' ')} ({type(error).__name__}: {detail})")
    return failed
