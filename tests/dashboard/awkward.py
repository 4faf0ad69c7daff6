"""Simulated records, edited to be as awkward to display as records can be."""

import pandas as pd

from engine import api

MARKUP = '=1+1 <img src=x onerror="top.ran=1"> ![a](/y) **b** </script> <a href=/z>c</a> :red[d] www.example.test'
LABELS = "*falls* <b>.csv"
TASK = LABELS.removesuffix(".csv")
TODAY = pd.Timestamp("2024-06-01")


def make_awkward(folder):
    api.simulate(folder, 150, seed=2)

    def edit(table, change):
        file = folder / "hosp" / f"{table}.csv.gz"
        change(pd.read_csv(file, dtype=str)).to_csv(file, index=False)

    def marked(column):
        return lambda table: table.assign(**{column: MARKUP + " " + table[column]})

    # Move each patient so that their last stay began in the three weeks before today.
    stays = pd.read_csv(folder / "hosp" / "admissions.csv.gz", dtype=str, parse_dates=["admittime"])
    last = stays.groupby("subject_id")["admittime"].max()
    shift = last.dt.normalize() - TODAY + pd.to_timedelta(2 + last.index.astype(int) % 20, "D").to_numpy()

    def moved(table):
        for column in table.filter(regex="time$|date$|^dod$"):
            table[column] = pd.to_datetime(table[column]) - table["subject_id"].map(shift)
        if "anchor_year" in table:
            table["anchor_year"] = table["anchor_year"].astype(int) - table["subject_id"].map(shift).dt.days // 365
        return table

    def until_today(stays):
        stays.loc[pd.to_datetime(stays["dischtime"]) > TODAY, ["dischtime", "deathtime", "discharge_location"]] = None
        stays.loc[stays["dischtime"].isna(), "hospital_expire_flag"] = "0"
        return stays

    for table in "admissions", "patients", "labevents", "prescriptions", "procedures_icd":
        edit(table, moved)
    edit("admissions", until_today)
    for table, column in ("labevents", "storetime"), ("prescriptions", "starttime"), ("procedures_icd", "chartdate"):
        edit(table, lambda rows, column=column: rows[pd.to_datetime(rows[column]) < TODAY])
    edit("prescriptions", marked("drug"))
    edit("d_labitems", marked("label"))
    edit("d_icd_diagnoses", marked("long_title"))
    edit("admissions", lambda stays: stays.assign(discharge_location=MARKUP))

    began = stays["admittime"] - stays["subject_id"].map(shift)
    labels = [
        pd.DataFrame({"subject_id": stays["subject_id"], "prediction_time": began + pd.Timedelta(hours=hours)})
        for hours in (1, 5)
    ]
    pd.concat(labels).assign(boolean_value=lambda rows: rows.index % 3 == 0).to_csv(folder / LABELS, index=False)
