"""The suite that every model passes. The changed data sets go through the real reader."""

from dataclasses import replace
from itertools import product
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from engine.cohort.catalogue import chosen_tasks
from engine.config import Decoder, Encoder, ModelName, load_settings
from engine.evaluation.metrics import auroc
from engine.graph.build import build
from engine.inference.ensemble import Ensemble
from engine.models import model_class
from engine.models.contract import Shape
from engine.models.lace import lace_points
from engine.pipeline.prepare import cohort_of, prepare, read_timeline
from engine.study.members import read_member, write_member
from engine.training.member import fit_member, learning_rows

TASKS = ["heart-failure", "mortality"]
SETTINGS = load_settings(tasks=TASKS, population="all")
NARROW = {"hidden": 32, "output": 16, "decoder_width": 16, "encoder_layers": 2, "decoder_layers": 2, "batch_size": 64}
PAIRS = {
    f"{encoder}-{decoder}": ("seqgnn", NARROW | {"encoder": encoder, "decoder": decoder, "learning_rate": 0.01})
    for encoder, decoder in product(get_args(Encoder), get_args(Decoder))
}
MODELS = PAIRS | {name: (name, {}) for name in get_args(ModelName)}
TABLES = ["admissions", "patients", "diagnoses_icd", "procedures_icd", "prescriptions", "labevents"]


def rewritten(source, folder, change):
    (folder / "hosp").mkdir(parents=True)
    for file in (source / "hosp").iterdir():
        name, table = file.name.split(".")[0], pd.read_csv(file, dtype=str)
        (change(name, table) if name in TABLES else table).to_csv(folder / "hosp" / f"{name}.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def prepared(simulated, tmp_path_factory):
    return prepare(simulated, SETTINGS, tmp_path_factory.mktemp("suite") / "events.parquet")


def keyed(stays, cohorts, built):
    """Each task's examples, with the stay id of each row."""
    ids = stays.records.stays["hadm_id"].astype(int).to_numpy()
    return {cohort.task.name: (built.examples[cohort.task.name], ids[cohort.rows["stay"]]) for cohort in cohorts}


@pytest.fixture(scope="module")
def read_changed(simulated, prepared, tmp_path_factory):
    def read(change):
        folder = tmp_path_factory.mktemp("changed")
        stays = read_timeline(rewritten(simulated, folder / "data", change), SETTINGS, folder / "events.parquet")
        splits = np.full(len(stays), "new")
        cohorts = [cohort_of(stays, task, splits, {}) for task in chosen_tasks(SETTINGS)]
        built = build(stays, cohorts, splits, prepared.built.text, SETTINGS, prepared.built.vocabulary)
        return keyed(stays, cohorts, built)

    return read


@pytest.fixture(scope="module")
def truncated(simulated, prepared, read_changed):
    """For each task, one row of each patient, and the records with everything after that row's time deleted."""
    stays = pd.read_csv(simulated / "hosp" / "admissions.csv.gz", dtype=str).set_index("hadm_id")
    found = {}
    for cohort in prepared.cohorts:
        rows = cohort.rows.join(prepared.timeline.records.stays, on="stay").groupby("subject_id").sample(random_state=0)
        cut = rows["prediction_time"].astype(str).set_axis(rows["subject_id"])

        def change(name, table, cut=cut):
            until = table["subject_id"].map(cut).fillna("")
            if name == "admissions":
                over = table["dischtime"] <= until
                for column in ("dischtime", "deathtime", "discharge_location", "hospital_expire_flag"):
                    table[column] = table[column].where(over)
            if name == "patients":
                return table.assign(dod=None)
            column = {"admissions": "admittime", "prescriptions": "starttime", "labevents": "storetime"}.get(name)
            return table[(table[column] if column else table["hadm_id"].map(stays["dischtime"])) <= until]

        found[cohort.task.name] = read_changed(change)[cohort.task.name]
        assert set(rows["hadm_id"].astype(int)) <= set(found[cohort.task.name][1])
    return found


@pytest.fixture(scope="module")
def alone(prepared, read_changed):
    subject = prepared.timeline.records.stays["subject_id"].mode()[0]
    return read_changed(lambda name, table: table[table["subject_id"] == subject])


@pytest.fixture(scope="module")
def renumbered(read_changed):
    def change(name, table):
        ids = {column: -table[column].astype("Int64") for column in ("subject_id", "hadm_id") if column in table}
        return table.assign(**ids).sample(frac=1, random_state=0)

    return {task: (examples, -ids) for task, (examples, ids) in read_changed(change).items()}


@pytest.fixture(scope="module")
def with_other_test_patients(simulated, prepared, tmp_path_factory):
    tested = prepared.timeline.records.stays["subject_id"][prepared.splits == "test"]

    def change(name, table):
        theirs = table["subject_id"].isin(tested)
        if name == "labevents":
            return table.assign(valuenum=table["valuenum"].mask(theirs, "1.5"))
        if name == "prescriptions":
            return table.assign(drug=table["drug"].mask(theirs, "Abacavir"))
        return table[~theirs] if name == "diagnoses_icd" else table

    folder = tmp_path_factory.mktemp("other")
    return prepare(rewritten(simulated, folder / "data", change), SETTINGS, folder / "events.parquet")


def fitted(choice, prepared, epochs=1, examples=None):
    name, seqgnn = MODELS[choice]
    settings = load_settings(epochs=epochs, seqgnn=seqgnn, drr={"learning_rate": 0.02})
    examples = prepared.built.examples[TASKS[0]] if examples is None else examples
    member = fit_member(name, settings, *learning_rows(prepared.cohorts[0], examples), 0, "cpu")
    return member, Ensemble(name, settings, Shape.of(examples), [member.state])


@pytest.fixture(scope="module", params=MODELS)
def trained(request, prepared):
    member, ensemble = fitted(request.param, prepared)
    return request.param, member, ensemble


def assert_unchanged(ensemble, prepared, changed):
    running = ensemble.on("cpu")
    for task, (examples, ids) in keyed(prepared.timeline, prepared.cohorts, prepared.built).items():
        other, other_ids = changed[task]
        before = pd.Series(running.logits(examples).ravel(), ids)
        assert len(other) > 5
        np.testing.assert_allclose(running.logits(other).ravel(), before[other_ids], atol=2e-5)


def test_deleting_everything_after_the_prediction_time_changes_nothing(trained, prepared, truncated):
    assert_unchanged(trained[2], prepared, truncated)


def test_deleting_every_other_patient_changes_nothing(trained, prepared, alone):
    assert_unchanged(trained[2], prepared, alone)


def test_other_ids_and_another_row_order_change_nothing(trained, prepared, renumbered):
    assert_unchanged(trained[2], prepared, renumbered)


def test_the_batch_and_the_padding_change_nothing(trained, prepared):
    running, examples = trained[2].on("cpu"), prepared.built.examples[TASKS[0]]
    together = running.logits(examples)
    for row in [0, int(examples.lengths.argmax()), len(examples) - 1]:
        one = examples.take(np.array([row]))
        for sequences in (
            one.sequences[:, : one.lengths[0]],
            np.pad(one.sequences, [(0, 0), (0, 3)], constant_values=-1),
        ):
            np.testing.assert_allclose(running.logits(replace(one, sequences=sequences))[0], together[row], atol=2e-5)


def test_saving_and_loading_changes_nothing(trained, prepared, tmp_path):
    _, member, ensemble = trained
    examples = prepared.built.examples[TASKS[0]]
    model = model_class(ensemble.name)(ensemble.settings, ensemble.shape)
    model.fit(*learning_rows(prepared.cohorts[0], examples), 0)
    write_member(tmp_path / "member", member)
    loaded = replace(ensemble, states=[read_member(tmp_path / "member").state]).on("cpu")
    np.testing.assert_array_equal(
        loaded.logits(examples)[:, 0], model.logits(model.prepare(examples)).astype(np.float32)
    )


def test_fitted_state_does_not_change_with_test_patients(trained, prepared, with_other_test_patients):
    choice, member, _ = trained
    assert len(with_other_test_patients.built.text.descriptions) != len(prepared.built.text.descriptions)
    assert with_other_test_patients.built.vocabulary.tokens.equals(prepared.built.vocabulary.tokens)
    other = fitted(choice, with_other_test_patients)[0].state
    assert other.keys() == member.state.keys()
    for name, value in member.state.items():
        np.testing.assert_array_equal(other[name], value, err_msg=name)


def unseen_auroc(choice, prepared, labels, epochs):
    examples = replace(prepared.built.examples[TASKS[0]], labels=sparse.csr_array(labels[:, None].astype(np.float32)))
    unseen = np.flatnonzero(prepared.cohorts[0].rows["split"].isin(["calibration", "test"]))
    logits = fitted(choice, prepared, epochs, examples)[1].on("cpu").logits(examples.take(unseen))
    return auroc(labels[unseen], logits.ravel())


@pytest.mark.parametrize("choice", MODELS)
def test_shuffled_labels_give_chance(choice, prepared):
    labels = np.random.default_rng(0).permutation(prepared.built.examples[TASKS[0]].labels.toarray().ravel())
    assert unseen_auroc(choice, prepared, labels, epochs=3) == pytest.approx(0.5, abs=0.13)


@pytest.mark.parametrize("choice", [choice for choice in MODELS if choice != "prevalence"])
def test_a_planted_signal_is_found(choice, prepared):
    examples = prepared.built.examples[TASKS[0]]
    concepts = examples.graph.concepts.table
    if choice == "lace":
        planted = lace_points(examples) > 11
    else:
        carriers = (concepts["kind"] == "diagnosis") & concepts["code"].str.startswith(
            "428" if choice == "repeat" else "2724"
        )
        planted = (examples.graph.matrix() @ carriers.to_numpy())[examples.current] > 0
    assert 0.1 < planted.mean() < 0.9
    assert unseen_auroc(choice, prepared, planted, epochs=15) > 0.9
