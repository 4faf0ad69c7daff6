"""Patients ranked by risk. A click opens one."""

import numpy as np
import pandas as pd
import streamlit as st

from dashboard import access, navigation
from dashboard.components.focus import open_patient, place
from dashboard.components.tables import offer_csv, pick_row
from dashboard.components.tasks import pick_task
from dashboard.components.text import plain
from engine.clinic.risks import typical_risk, workload_at
from engine.clinic.worklist import (
    ABOVE,
    MOST_ROWS,
    REVIEW,
    Filters,
    exported,
    opening_filters,
    opening_threshold,
    worklist,
)
from engine.evaluation.decisions import Workload
from engine.figures.theme import RISK
from engine.study.reader import Study
from engine.wording import counted, per_100, span
from engine.wording.plain import person

ACTIONS = {ABOVE: "▲ Above", REVIEW: "◆ Review", "": ""}
GROUPS = {
    "closed": "Past predictions, whose outcome is settled",
    "died": "Patients who have died",
    "seen": "Patients the model was trained, tuned or calibrated on",
    "outside": "Stays outside the model's population",
}


def show(study: Study) -> None:
    st.title("Worklist")
    task = pick_task(study)
    access.record(study, None, "worklist")
    about, filters, threshold = st.empty(), *_controls(study, task)
    cut = (threshold - 0.5) / 100  # a risk that is shown as 30 counts from 30
    table = worklist(study, task, filters, cut)
    event, typical = study.task(task).task.event, typical_risk(study, task)
    usual = "" if typical is None else f" Typical is {per_100(typical)}."
    about.markdown(plain(f"How many in 100 {event}, at each patient's latest prediction.{usual}"))
    if table.empty:
        st.info("No patient matches. Clear the search, or let more patients in under Filters.")
        return

    shown = table.head(MOST_ROWS)
    place().order = shown["subject_id"].tolist()
    members = len(study.model(task).seeds)
    clicked = pick_row(_readable(shown, members), "worklist", column_config=_columns(members), most=12)
    if clicked is not None:
        open_patient(shown["subject_id"].iloc[clicked])

    st.caption(_contents(table, filters))
    st.markdown(_workload(workload_at(study, task, cut), threshold))
    if study.task(task).task.rule == "death" and filters.closed and not filters.died:
        st.caption("Patients who died are left out, so these past predictions are the survivors' alone.")
    if not study.scores(task).calibrated:
        st.caption("These risks are uncalibrated: their order means more than their size.")
    with st.container(horizontal=True, vertical_alignment="center"):
        navigation.link("model_facts", "How far to trust these risks")
        offer_csv(lambda: exported(table, study, task), "worklist", access.export_gate(study, None, "worklist export"))


def _controls(study: Study, task: str) -> tuple[Filters, int]:
    opening, thresholds, scope = opening_filters(study, task), place().thresholds, f"{study.name} {task}"
    with st.container(horizontal=True, vertical_alignment="bottom"):
        search = st.text_input(
            "Search", placeholder="Patient id or reason", icon=":material/search:", autocomplete="off", width=240
        )
        st.session_state.setdefault(f"threshold {scope}", thresholds.get(task) or opening_threshold(study, task))
        thresholds[task] = st.number_input(
            "Act from, in 100",
            1,
            99,
            key=f"threshold {scope}",
            help="It starts at the risk that flags about one patient in five. That is not a clinical recommendation.",
            width=150,
        )
        actions = st.pills(
            "Only",
            [ABOVE, REVIEW],
            selection_mode="multi",
            format_func=ACTIONS.__getitem__,
            help="Above: every model is at or over the threshold. Review: the models fall on both sides of it.",
        )
        with st.popover("Filters", icon=":material/filter_list:"):
            st.caption("Also list")
            also = {
                group: st.checkbox(words, getattr(opening, group), key=f"{group} {scope}", persist_state="session")
                for group, words in GROUPS.items()
            }
    return Filters(**also, search=search, actions=tuple(actions)), thresholds[task]


def _readable(table: pd.DataFrame, members: int) -> pd.DataFrame:
    change = (100 * table["change"]).round()
    arrows = np.select([change > 0, change < 0], ["↑ ", "↓ "], "→ ")
    columns = {
        "Patient": table["subject_id"],
        "Risk": (100 * table["risk"]).round().clip(1, 99),
        "Range": list(map(span, table["low"], table["high"])) if members > 1 else "",
        "Threshold": table["action"].map(ACTIONS),
        "Trend": (arrows + change.abs().map("{:.0f}".format)).where(change.notna(), "first"),
        "Caution": table["cautions"],
        "Main reason": table["reason"],
        "Who": list(map(person, table["age"], table["sex"])),
        "As of": table["prediction_time"],
        "Status": table["status"],
    }
    readable = pd.DataFrame(columns)
    return readable.loc[:, (readable != "").any()]


def _columns(members: int) -> dict[str, object]:
    text = st.column_config.TextColumn
    return {
        "Risk": st.column_config.ProgressColumn("Risk in 100", format="%d", max_value=100, color=RISK, width=130),
        "Range": text(help=f"The range across {members} models. It is not a confidence interval."),
        "Trend": text(help="The change, in 100, since the patient's previous prediction."),
        "Main reason": text(help="The entry in the record that raises this risk most.", width=260),
        "As of": st.column_config.DatetimeColumn(format="D MMM YYYY"),
    }


def _contents(table: pd.DataFrame, filters: Filters) -> str:
    actions = table["action"].value_counts()
    left_out = [words.lower() for group, words in GROUPS.items() if not getattr(filters, group)]
    sentences = [
        f"{counted(len(table), 'patient')}: {actions.get(ABOVE, 0):,} above the threshold,",
        f"{actions.get(REVIEW, 0):,} to review. Click one to open it.",
        f"The first {MOST_ROWS} are shown, and the file has them all." * (len(table) > MOST_ROWS),
        "All these predictions are in the past." * bool(table["closed"].all()),
        f"Left out: {'; '.join(left_out)}." * bool(left_out),
    ]
    return " ".join(filter(None, sentences))


def _workload(work: Workload, threshold: int) -> str:
    if work.flagged.reason:
        return f"What this threshold would catch and miss is unknown. {work.flagged.reason}"
    caught, alarms, missed = (round(part.value or 0) for part in (work.caught, work.false_alarms, work.missed))
    return (
        f"Among held-out patients, acting from {threshold} flags **{caught + alarms} of every 100** predictions: "
        f"{caught} rightly and {alarms} as false alarms. Another {missed} have the outcome and are missed."
    )
