"""What the patient is likely to be admitted with next."""

import pandas as pd
import streamlit as st

from dashboard.components.focus import Focus, pick_focus
from dashboard.components.markup import show_piece
from dashboard.components.network import Key, show_network
from dashboard.components.text import plain
from engine.clinic.diagnoses import likely_diagnoses, neighbourhood, subtype_risks
from engine.clinic.facts import verdict
from engine.clinic.risks import cautions
from engine.errors import StudyError
from engine.study.reader import Study

MOST = 10
LEGEND: list[Key] = [("Coded this stay", "diagnosis", False), ("Often co-occurs, not coded", "diagnosis", True)]


def show(study: Study) -> None:
    tasks = [
        name for kind in ("codes", "subtypes") for name, entry in study.tasks.items() if entry.task.outputs == kind
    ]
    if not tasks:
        raise StudyError(f"The study {study.name} does not predict diagnoses. Train one with `--task next-diagnoses`.")
    focus = pick_focus(study, "Next diagnoses", tasks, outcomes=True)
    if found := cautions(study, focus.task, focus.row):
        show_piece("cautions", found)
    if study.task(focus.task).task.outputs == "codes":
        _show_codes(focus)
    else:
        _show_subtypes(focus)
    members, judged = len(study.model(focus.task).seeds), verdict(study.origin.task(focus.task))
    unknown = focus.hindsight and pd.isna(study.rows(focus.task)["label"].iloc[focus.row])
    notes = [
        f"Brackets hold the range across {members} models." * (members > 1),
        "What happened next is not known." * unknown,
        f"Tested on held-out patients. {judged.sentence}" * bool(judged.headline),
    ]
    st.caption(plain(" ".join([*notes, judged.rival, judged.calibration])))

    st.header("Conditions that often come together")
    if drawing := neighbourhood(study, focus.stay):
        st.caption("From the training patients' stays. It shows what is coded together, and is not a prognosis.")
        show_network(drawing, LEGEND, "The stay's diagnoses, linked to others that often come with them")
    else:
        st.caption("Too few training patients share this stay's diagnoses to show what comes with them.")


def _show_codes(focus: Focus) -> None:
    table = likely_diagnoses(focus.study, focus.task, focus.row)
    st.markdown("**If admitted again,** how many in 100 have each diagnosis coded. It does not say whether or when.")
    groups = {"New: not coded this stay": ~table["recurring"], "Recurring": table["recurring"]}
    for side, (heading, chosen) in zip(st.columns(2, gap="large"), groups.items(), strict=True):
        with side:
            st.header(heading)
            show_piece("diagnoses", table[chosen].head(MOST), focus.hindsight)


def _show_subtypes(focus: Focus) -> None:
    table = subtype_risks(focus.study, focus.task, focus.row)
    st.markdown("How many in 100 are admitted with each subtype of heart failure **within a year**.")
    middle = (len(table) + 1) // 2
    for side, half in zip(st.columns(2, gap="large"), (table[:middle], table[middle:]), strict=True):
        with side:
            show_piece("diagnoses", half, focus.hindsight)
