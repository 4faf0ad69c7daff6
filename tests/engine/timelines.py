"""Random small timelines as canonical records, with times that often fall exactly on a boundary."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from engine.cohort.timeline import Timeline
from engine.config import load_settings
from engine.schema import CODES, EVENTS, STAYS, Provenance, Records

HOUR, DAY, SECOND = timedelta(hours=1), timedelta(days=1), timedelta(seconds=1)
CODE_ROWS = [
    ("diagnosis", "ICD10", "I428", "", "Other cardiomyopathies"),
    ("diagnosis", "ICD10", "I5023", "", "Acute on chronic systolic heart failure"),
    ("diagnosis", "ICD10", "I509", "", "Heart failure"),
    ("diagnosis", "ICD9", "25000", "", "Diabetes"),
    ("diagnosis", "ICD9", "4280", "", "Congestive heart failure"),
    ("diagnosis", "ICD9", "42832", "", "Chronic diastolic heart failure"),
    ("lab", "item", "1", "mEq/L", "Potassium"),
    ("medication", "drug", "furosemide", "", "Furosemide"),
    ("procedure", "ICD9", "4281", "", "Operation on the oesophagus"),
]
HEART_FAILURE = {1, 2, 4, 5}
LENGTHS = [HOUR, DAY - SECOND, DAY, DAY + SECOND, 6 * DAY]
GAPS = [HOUR, 30 * DAY, 30 * DAY + SECOND, 100 * DAY, 365 * DAY, 365 * DAY + SECOND]


def _stay_events(rng, stay, start, end):
    for code in np.flatnonzero(rng.random(len(CODE_ROWS)) < 0.25):
        if CODE_ROWS[code][0] in ("diagnosis", "procedure") and end:
            yield {"stay": stay, "code_id": code, "known_time": end, "abnormal": False}
    for code in rng.choice([6, 7], rng.integers(6)):
        time = start + rng.choice([-HOUR, *LENGTHS, 40 * DAY])
        value = float(rng.integers(1, 9)) if code == 6 else None
        yield {"stay": stay, "code_id": code, "known_time": time, "value": value, "abnormal": (value or 0) > 5}


def random_stays(folder, seed, year=2150, **options):
    rng, stays, events = np.random.default_rng(seed), [], []
    for patient in range(25):
        start, age, count = datetime(year, 1, 1) + rng.integers(400) * DAY, rng.choice([15, 16, 70]), rng.integers(1, 7)
        for number in range(count):
            ending = rng.choice(["home", "home", "died", "in progress"]) if number == count - 1 else "home"
            end = None if ending == "in progress" else start + rng.choice(LENGTHS)
            death = start + (end - start) / rng.choice([1, 6]) if ending == "died" else None
            events += _stay_events(rng, len(stays), start, end)
            stays.append(
                {"subject_id": f"p{patient:02}", "hadm_id": str(len(stays)), "admit_time": start}
                | {"discharge_time": end, "died": bool(death), "death_time": death, "age": age, "unplanned": True}
                | {"adult": bool(age >= 16), "death_undated": False, "codes_unclear": False}
            )
            start = end and end + rng.choice(GAPS)
    events = [event | {"taken_time": event["known_time"], "bound": 0} for event in events]
    order = [(name, "ascending") for name in ("stay", "code_id", "known_time", "value")]
    pq.write_table(pa.Table.from_pylist(events, EVENTS).sort_by(order), folder / "events.parquet")
    latest = max(stay["discharge_time"] or stay["admit_time"] for stay in stays)
    records = Records(
        pa.Table.from_pylist(stays, STAYS).to_pandas(),
        pd.DataFrame(CODE_ROWS, columns=CODES.names),
        folder / "events.parquet",
        Provenance("test", True, {}, [], [], latest.isoformat(), "real" if year < 2100 else "shifted"),
    )
    return Timeline.of(records, load_settings(**options)), stays, events
