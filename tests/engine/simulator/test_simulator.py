import hashlib
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from engine.errors import HeartGraphError
from engine.simulator import MAX_PATIENTS, folder, simulate
from engine.simulator.sampler import names_in
from engine.simulator.variables import load_variables
from engine.sources import read_records

PATIENTS = 12_000
TASKS = ["mortality", "readmission", "heart-failure", "next-heart-failure"]
DAY = pd.Timedelta(days=1)


def read(data, name, **options):
    return pd.read_csv(data / "hosp" / f"{name}.csv.gz", dtype={"icd_code": str}, **options)


def contents(data):
    return {path.relative_to(data): path.read_bytes() for path in data.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    data = tmp_path_factory.mktemp("large")
    simulate(data, PATIENTS, seed=5)
    return data


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    data = tmp_path_factory.mktemp("small")
    simulate(data, 600)
    return data


@pytest.fixture(scope="module")
def stays(large):
    stays = read(large, "admissions", parse_dates=["admittime", "dischtime"]).sort_values(["subject_id", "admittime"])
    diagnoses = read(large, "diagnoses_icd")
    stays["coded"] = stays.hadm_id.isin(diagnoses.hadm_id[diagnoses.icd_code.str.startswith("428")])
    stays["since_failure"] = stays.groupby("subject_id").coded.cummax()
    return stays


@pytest.fixture(scope="module")
def labelled(large, stays):
    """Each task's rows and labels, worked out from the files alone, beside the true risks."""
    died = stays.hospital_expire_flag == 1
    following = stays.groupby("subject_id")[["admittime", "coded"]].shift(-1)
    next_failure = following.admittime.where(following.coded.eq(True)).groupby(stays.subject_id).bfill()
    tasks = {
        "mortality": (stays.dischtime > stays.admittime + DAY, died),
        "readmission": (~died, following.admittime <= stays.dischtime + 30 * DAY),
        "heart-failure": (~died, next_failure <= stays.dischtime + 365 * DAY),
        "next-heart-failure": (following.admittime.notna(), following.coded.eq(True)),
    }
    labels = pd.concat(stays.assign(task=task, label=label)[rows] for task, (rows, label) in tasks.items())
    risks = pd.read_parquet(large / "true_risks.parquet")
    return labels.merge(risks, how="outer", on=["subject_id", "hadm_id", "task"], validate="1:1", indicator=True)


def test_true_risks_cover_exactly_the_rows_of_each_task(labelled):
    assert set(labelled.task) == set(TASKS)
    assert (labelled._merge == "both").all()
    assert labelled.true_risk.between(0, 1).all()


@pytest.mark.parametrize("task", TASKS)
def test_true_risks_are_calibrated_at_every_level_with_and_without_heart_failure(labelled, task):
    rows = labelled[labelled.task == task]
    rows = rows.assign(excess=rows.label - rows.true_risk, variance=rows.true_risk * (1 - rows.true_risk))
    for groups in (rows.task, rows.since_failure, pd.qcut(rows.true_risk, 5)):
        # A patient's 365-day windows overlap, so the error is estimated by patient, not by row.
        by_patient = rows.groupby([groups, "subject_id"]).excess.sum().groupby(level=0)
        error = np.sqrt(np.maximum(by_patient.agg(lambda excess: excess @ excess), rows.groupby(groups).variance.sum()))
        assert (by_patient.sum().abs() < 3.5 * error).all()


@pytest.mark.parametrize(
    ("task", "lowest", "highest", "auroc"),
    [("mortality", 0.06, 0.09, 0.85), ("readmission", 0.18, 0.22, 0.72), ("heart-failure", 0.25, 0.36, 0.85)],
)
def test_rates_and_best_possible_aurocs_are_realistic(labelled, task, lowest, highest, auroc):
    rows = labelled[(labelled.task == task) & (labelled.since_failure | (task == "heart-failure"))]
    assert lowest < rows.label.mean() < highest
    assert roc_auc_score(rows.label.astype(bool), rows.true_risk) == pytest.approx(auroc, abs=0.02)


def test_trajectories_include_onset_long_histories_and_early_deaths(stays):
    patients = stays.groupby("subject_id").coded.agg(["size", "first", "any"])
    assert len(patients) == PATIENTS
    assert stays.hadm_id.is_unique
    assert patients["size"].mean() == pytest.approx(2.3, abs=0.15)
    assert patients["size"].max() >= 15
    assert patients["any"].mean() == pytest.approx(0.6, abs=0.04)
    assert (patients["any"] & ~patients["first"]).mean() > 0.05
    assert (stays.hospital_expire_flag[stays.dischtime < stays.admittime + DAY] == 1).sum() > 20


def test_records_hold_no_absurd_combinations(large):
    drugs, diagnoses = read(large, "prescriptions"), read(large, "diagnoses_icd")
    diagnoses = diagnoses.merge(read(large, "patients"))

    def given(*names):
        return set(drugs.hadm_id[drugs.drug.isin(names)])

    def coded(*prefixes):
        return set(diagnoses.hadm_id[diagnoses.icd_code.str.startswith(prefixes)])

    for first, second in [
        (given("Sacubitril-Valsartan"), given("Lisinopril", "Losartan Potassium")),
        (given("Carvedilol"), given("Metoprolol Succinate XL")),
        (given("Warfarin"), given("Apixaban")),
        (given("Carvedilol", "Metoprolol Succinate XL"), given("Dobutamine", "Milrinone")),
        (given("Diltiazem Extended-Release"), coded("4282", "4284")),
        (given("Warfarin", "Apixaban", "Heparin", "Aspirin"), coded("5789")),
        (coded("4282"), coded("4283")),
        (coded("496"), coded("49121")),
    ]:
        assert first and second and not first & second
    assert coded("42821", "42823", "42831", "42833") <= set(drugs.hadm_id[drugs.route.str.startswith("IV")])
    assert coded("78551") == given("Dobutamine", "Milrinone")
    assert set(diagnoses.gender[diagnoses.icd_code == "60000"]) == {"M"}


def test_nothing_recorded_on_the_first_day_depends_on_how_the_stay_ends():
    hindsight = {"dies_first_day", "dies_later", "short_stay", "stay_days"}
    for variable in load_variables():
        terms = [part for term in (*variable.when, *variable.effects, *variable.acute) for part in term.split(" or ")]
        present = {name for term in terms if "last " not in term for name in names_in(term)}
        if hindsight & (present | {variable.group}):
            hindsight |= {variable.name, variable.group} - {None}
    early = {v.name for v in load_variables() if v.lab or (v.drug and v.start == "first day")} | {
        v.order for v in load_variables()
    }
    assert {"died", "morphine"} <= hindsight
    assert not early & hindsight


def test_the_reader_keeps_every_row_and_finds_every_cause(small, tmp_path):
    records = read_records(small, tmp_path / "events.parquet")
    findings = records.provenance.findings
    assert records.provenance.synthetic
    assert not [finding for finding in findings if finding.set_aside and finding.rows]
    assert len(records.stays) == len(read(small, "admissions"))
    assert read(small, "labevents").hadm_id.isna().any()

    events = pd.read_parquet(records.events_file)
    assert (events.known_time.to_numpy() <= records.stays.discharge_time.to_numpy()[events.stay]).all()
    concepts = set(zip(records.codes.kind, records.codes.code, strict=True))
    causes = json.loads((small / "simulation.json").read_text())["causes"]
    assert list(causes) == TASKS
    for listed in causes.values():
        listed = {(cause["kind"], cause["code"]) for cause in listed}
        assert listed <= concepts
        assert 5 < len(listed) < len(concepts) / 10


def test_codes_titles_and_lab_items_are_real(small, real_data):
    for name, key in [("d_icd_diagnoses", None), ("d_icd_procedures", None), ("d_labitems", ["itemid", "category"])]:
        ours = read(small, name)
        assert len(ours.merge(read(real_data / "mimic4-demo", name), on=key)) == len(ours) > 10


def test_a_seed_gives_the_same_bytes_and_the_summary_their_hashes(small, tmp_path):
    simulate(tmp_path / "same", 600)
    simulate(tmp_path / "other", 600, seed=1)
    assert contents(tmp_path / "same") == contents(small)
    assert not read(tmp_path / "other", "patients").equals(read(small, "patients"))
    hashes = {path.as_posix(): hashlib.sha256(data).hexdigest() for path, data in contents(small / "hosp").items()}
    summary = json.loads((small / "simulation.json").read_text())
    assert summary["files"] == {f"hosp/{name}": digest for name, digest in hashes.items()}
    assert (summary["patients"], summary["seed"], summary["shape"]) == (600, 0, "clinic")


def test_the_paper_shape_has_few_large_stays_all_with_heart_failure(tmp_path):
    simulate(tmp_path / "data", 1500, shape="paper")
    records = read_records(tmp_path / "data", tmp_path / "events.parquet")
    events = pd.read_parquet(records.events_file)
    assert len(records.stays) / 1500 == pytest.approx(13_608 / 10_154, abs=0.06)
    assert events.groupby("stay").code_id.nunique().mean() > 100
    assert events.stay[events.code_id.isin(records.codes.index[records.codes.code == "4280"])].nunique() == len(
        records.stays
    )


@pytest.mark.parametrize("seed", range(4))
def test_one_patient_is_enough(tmp_path, seed):
    simulate(tmp_path, 1, seed=seed)
    assert len(read(tmp_path, "patients")) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0,), "between 1"),
        ((MAX_PATIENTS + 1,), "between 1"),
        ((5, -1), "seed"),
        ((5, 0, "round"), "clinic or hospital or paper"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(tmp_path, arguments, message):
    with pytest.raises(HeartGraphError, match=message):
        simulate(tmp_path / "out", *arguments)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("out", [".", "notes.txt", "notes.txt/inside"])
def test_existing_files_are_left_alone(tmp_path, out):
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(HeartGraphError, match="folder"):
        simulate(tmp_path / out, 5)
    assert contents(tmp_path) == before


def test_an_interrupted_run_leaves_the_folder_empty(tmp_path, monkeypatch):
    def interrupt(path):
        raise KeyboardInterrupt

    monkeypatch.setattr(folder, "sha256", interrupt)
    with pytest.raises(KeyboardInterrupt):
        simulate(tmp_path, 5)
    assert not list(tmp_path.iterdir())
