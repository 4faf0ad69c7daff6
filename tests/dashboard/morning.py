"""Two of the shared `mornings`, with a few entries planted in one inpatient's record."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from engine import api
from tests.dashboard.awkward import MARKUP
from tests.engine.mornings import DAYS

TODAY, TOMORROW = DAYS[2:4]
NAME, NUMBER = f"Zoë Quillfeather {MARKUP}", "MRN-00427"


@dataclass(frozen=True)
class Morning:
    folder: Path

    def table(self, name, time=TODAY):
        rows = pd.read_csv(self.export(time) / f"{name}.csv.gz", dtype=str)
        return rows.assign(**{name: pd.to_datetime(rows[name]) for name in rows if name.endswith("time")})

    def export(self, time):
        return self.folder / f"{time:%F}" / "export"

    def latest_stays(self, time=TODAY):
        """Of the living, by patient."""
        stays = self.table("stays", time).sort_values("admit_time").drop_duplicates("patient_id", keep="last")
        return stays[~stays["patient_id"].isin(self.table("deaths", time)["patient_id"])].set_index("patient_id")

    def inpatients(self, time=TODAY):
        return self.latest_stays(time).query("discharge_time.isna()")

    @property
    def patient(self):
        """In hospital on both mornings."""
        return next(patient for patient in self.inpatients().index if patient in self.inpatients(TOMORROW).index)

    def replace_with_tomorrow(self, folder):
        """Swap a copy of this morning's list for tomorrow's, as `predict --browse` does."""
        hidden = folder.with_name(f".{folder.name}")
        new = shutil.copytree(self.folder / "tomorrow", hidden / "new", copy_function=shutil.copy)
        folder.rename(hidden / "old")
        new.rename(folder)


def _plant(morning, time):
    patient, stay = morning.patient, morning.inpatients().loc[morning.patient]
    before, night = stay["admit_time"] - pd.Timedelta(days=2), TODAY - pd.Timedelta(minutes=5)

    def add(name, columns, rows):
        table = morning.table(name, time)
        table = pd.concat([table, pd.DataFrame(rows, columns=columns.split()).assign(patient_id=patient)])
        table.to_csv(morning.export(time) / f"{name}.csv.gz", index=False, date_format="%Y-%m-%d %H:%M:%S")

    results = [(None, before, "BNP", "9000", "pg/mL"), (stay["stay_id"], night, "Potassium", "11.5", "mEq/L")]
    add("labs", "stay_id time test value unit", results)
    drugs = [(None, before, "Jardiance 10 mg tablet"), (stay["stay_id"], night, "Farxiga 10 mg tablet")]
    add("medications", "stay_id time drug", drugs)
    roster = morning.table("roster", time).set_index("patient_id")
    roster.loc[patient, ["name", "record_number"]] = NAME, NUMBER
    roster.to_csv(morning.export(time) / "roster.csv.gz")


def make_morning(folder, mornings):
    morning = Morning(folder)
    for name in "study", f"{TODAY:%F}", f"{TOMORROW:%F}":
        shutil.copytree(mornings / name, folder / name)
    for time, name in (TODAY, "morning"), (TOMORROW, "tomorrow"):
        _plant(morning, time)
        api.predict(folder / "study", morning.export(time), as_of=time, browse=folder / name, jobs=1)
