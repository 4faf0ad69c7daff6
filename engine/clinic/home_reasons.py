"""A main reason that was recorded since discharge, in the words of a telephone list."""

import pandas as pd

from engine.clinic.courses import course_of
from engine.clinic.patient import for_display
from engine.inference.stored import with_codes
from engine.schema import MEASURED, as_in_stay, since_discharge
from engine.study.reader import Study
from engine.wording import counted
from engine.wording.plain import results


def _words(events: pd.DataFrame) -> str:
    """Word one code's events since a discharge, which are in the order taken."""
    last, numbers = events.iloc[-1], events.dropna(subset="value")
    if last["system"] == "visit":
        visits = last["name"] if len(events) == 1 else counted(len(events), last["name"].lower())
        return f"{visits} since discharge"
    if last["kind"] not in MEASURED:
        return f"{last['name']} since discharge"
    if len(numbers) and (course := course_of(numbers)).points:
        return f"{course.name} {course.words}"
    return f"{last['name']} since discharge: {last['result']}"


def home_reasons(study: Study, task: str, reasons: pd.DataFrame) -> pd.Series:
    """Word those of some `Study.reasons`, indexed by row, that were recorded since discharge: "Weight up 3 kg in four
    days, to 84 kg"."""
    reasons = reasons[since_discharge(study.codes)[reasons["code_id"]]]
    if reasons.empty:
        return pd.Series(dtype=str)
    records, keys = study.records, ["stay", "code_id"]
    chosen = records.column("stay").isin(reasons["stay"]) & records.column("code_id").isin(reasons["code_id"].unique())
    events = as_in_stay(for_display(with_codes(study, records.scan(where=chosen).to_table()))).assign(at_home=True)
    asked = reasons[keys].join(study.rows(task)["prediction_time"]).rename_axis("row").reset_index()
    read = asked.merge(events, on=keys).query("known_time <= prediction_time").sort_values("taken_time", kind="stable")
    read = read.assign(result=results(read.drop_duplicates("row", keep="last")))
    return pd.Series({row: _words(of_row) for row, of_row in read.groupby("row")}, dtype=str)
