"""How the studies beside this file were made. It runs only on the release that stores format 1, commit c1f5e66."""

import shutil
import tempfile
from pathlib import Path

import pandas as pd

from engine import api

NARROW = {"dim": 4, "text_dim": 4, "value_dim": 4, "hidden": 8, "output": 8, "decoder_width": 4}
SMALL = {
    "members": 2,
    "epochs": 12,
    "jobs": 1,
    "device": "cpu",
    "seqgnn": NARROW,
    "drr": {"code_dim": 4, "graph_dim": 4, "attention_dim": 4, "hidden": 8, "channels": 2, "shrinkage": 5.0},
}
TASKS = ["mortality", "readmission", "heart-failure", "heart-failure-subtypes", "next-diagnoses", "next-heart-failure"]
MODELS = ["seqgnn", "drr", "chet", "lightgbm", "logistic", "lace", "prevalence", "repeat"]


def as_clinic(mimic, out):
    """The same patients as a clinic's export, with creatinine in SI units and a few bounded results."""
    out.mkdir()
    ids = {"subject_id": "patient_id", "hadm_id": "stay_id"}
    t = {f.name.split(".")[0]: pd.read_csv(f, dtype=str).rename(columns=ids) for f in (mimic / "hosp").iterdir()}
    stays = t["admissions"].merge(t["patients"], on="patient_id")
    age = stays["anchor_age"].astype(int) + stays["admittime"].str[:4].astype(int) - stays["anchor_year"].astype(int)
    names = {"admittime": "admit_time", "dischtime": "discharge_time", "hospital_expire_flag": "died", "gender": "sex"}
    stays = stays.rename(columns=names | {"discharge_location": "destination"})
    stays = stays[[*ids.values(), *names.values(), "admission_type", "destination"]].assign(age=age)
    labs = t["labevents"].merge(t["d_labitems"], on="itemid").dropna(subset="valuenum")
    labs = labs.drop(columns="value", errors="ignore")
    labs = labs.rename(columns={"charttime": "time", "label": "test", "valuenum": "value", "valueuom": "unit"})
    creatinine = labs["test"] == "Creatinine"
    labs.loc[creatinine, "value"] = (labs.loc[creatinine, "value"].astype(float) * 88.4).round().astype(str)
    labs.loc[creatinine, "unit"] = "umol/L"
    labs.loc[labs["test"].str.contains("proBNP") & (labs["value"].astype(float) > 5000), "value"] = ">5000"
    tables = {
        "stays": stays,
        "diagnoses": t["diagnoses_icd"][[*ids.values(), "icd_code", "icd_version"]],
        "labs": labs[[*ids.values(), "time", "test", "value", "unit"]],
    }
    for name, table in tables.items():
        table.to_csv(out / f"{name}.csv.gz", index=False)


def freeze(at):
    api.simulate(at / "records", 130, seed=3)
    api.simulate(at / "new-records", 20, seed=4)
    as_clinic(at / "records", at / "clinic-records")
    stays = pd.read_csv(at / "clinic-records" / "stays.csv.gz").dropna(subset="discharge_time")
    labels = {"subject_id": stays["patient_id"], "prediction_time": stays["discharge_time"]}
    pd.DataFrame(labels | {"boolean_value": stays["destination"] != "HOME"}).to_csv(at / "not_home.csv", index=False)

    plain = SMALL | {"text_model": "none"}
    api.train(at / "records", at / "trained", tasks=TASKS, models=MODELS, population="all", **plain)
    experiment = {"task": "readmission", "population": "all"} | plain | {"epochs": 2}
    api.search(at / "records", at / "trained", grid={"dim": [4, 8], "decoder": ["gru", "lstm"]}, **experiment)
    api.ablate(at / "records", at / "trained", seeds=2, text=[], without=["lab", "history"], **experiment)
    api.predict(at / "trained", at / "new-records", at / "trained.parquet", browse=at / "scored", jobs=1)

    clinic = {"labels": at / "not_home.csv", "jobs": 1}
    api.train(at / "clinic-records", at / "clinic", tasks=["readmission"], **SMALL | clinic)
    api.predict(at / "clinic", at / "clinic-records", at / "clinic.parquet", **clinic)

    paper = {"protocol": "paper", "tasks": ["mortality"], "models": ["seqgnn", "logistic", "retain"], "members": 1}
    api.train(at / "records", at / "paper", **plain | paper)
    api.predict(at / "paper", at / "new-records", at / "paper.parquet", jobs=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        freeze(Path(folder))
        shutil.make_archive(str(Path(__file__).with_name("studies")), "xztar", folder, owner="root", group="root")
