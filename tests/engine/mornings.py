"""One small hospital's exports on five mornings, and a study of an earlier one."""

import pandas as pd

from engine import api

TRAINED, DAYS = pd.Timestamp("2026-05-10 06:00"), pd.date_range("2026-06-01 06:00", periods=5)
WARD, HOME = "ward-round", "death-or-readmission"


def make_mornings(at):
    for day in [TRAINED, *DAYS]:
        api.simulate(at / f"{day:%F}", 400, shape="hospital", today="2026-06-05", as_of=f"{day:%F}", years=0.5, seed=3)
    options = {"model": "logistic", "population": "all", "members": 2, "text_model": "none", "jobs": 1}
    api.train(at / f"{TRAINED:%F}" / "export", at / "study", task=[WARD, HOME], **options)


def tables_of(mornings, day):
    """One morning's tables of patients, as text but for their times."""
    names = "stays", "deaths", "diagnoses", "procedures", "medications", "labs", "vitals", "encounters"
    tables = {name: pd.read_csv(mornings / f"{day:%F}" / "export" / f"{name}.csv.gz", dtype=str) for name in names}
    return {
        name: rows.assign(**{column: pd.to_datetime(rows[column]) for column in rows if column.endswith("time")})
        for name, rows in tables.items()
    }
