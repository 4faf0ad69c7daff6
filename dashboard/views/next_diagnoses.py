"""What the patient is likely to be admitted with next."""

import streamlit as st

from dashboard.components.focus import pick_focus
from dashboard.components.network import LegendKey, show_network
from dashboard.components.text import plain, show_piece
from dashboard.components.worklist_controls import followed_list
from dashboard.place import place
from engine.clinic.diagnoses import likely_diagnoses, neighbourhood, subtype_risks
from engine.clinic.focus import Focus
from engine.clinic.risks import cautions, follow_up_of
from engine.clinic.worklist import first_with_risk
from engine.errors import StudyError
from engine.research.design import design_of
from engine.research.verdict import as_tested
from engine.study.reader import Study

MOST = 10
LEGEND: list[LegendKey] = [("Coded this stay", "diagnosis", False), ("Often co-occurs, not coded", "diagnosis", True)]


def show(study: Study) -> None:
    tasks = [name for name, entry in study.tasks.items() if not entry.task.binary]
    tasks.sort(key=lambda name: not study.task(name).task.ranked)
    if not tasks:
        raise StudyError(f"The study {study.name} does not predict diagnoses. Train one with `--task next-diagnoses`.")
    focus = pick_focus(study, "Next diagnoses", tasks)
    if focus.chosen is None:  # as for most who are in hospital
        st.info(plain(focus.absence))
        if st.button("Open a patient who has one"):
            place().open(first_with_risk(study, focus.task, followed_list(study, focus.task).patients))
            st.rerun()
        return
    if marks := cautions(study, focus.task, focus.row, focus.hindsight):
        show_piece("cautions", marks)
    if after := follow_up_of(study, focus.task, focus.row) if focus.hindsight else None:
        st.markdown(f"**What happened:** {plain(after.text)}")
    if study.task(focus.task).task.ranked:
        _show_codes(focus)
    else:
        _show_subtypes(focus)
    band, verdict = study.model(focus.task).band, as_tested(study, focus.task)
    notes = [
        f"In brackets, the {band.name.lower()}. {band.meaning}" if band.name else "",
        f"Tested on {design_of(study).whom}. {verdict.sentence}" if verdict.headline else "",
    ]
    st.caption(plain(" ".join([*notes, verdict.rival, verdict.calibration])))

    st.header("Conditions that often come together")
    if layout := neighbourhood(study, focus.stay):
        st.caption("From the training patients' stays. It shows what is coded together, and is not a prognosis.")
        show_network(layout, LEGEND, "The stay's diagnoses, linked to others that often come with them")
    else:
        st.caption("Too few training patients share this stay's diagnoses to show what comes with them.")


def _show_codes(focus: Focus) -> None:
    table = likely_diagnoses(focus)
    st.markdown("**If admitted again,** how many in 100 have each diagnosis coded. It does not say whether or when.")
    groups = {"New: not coded this stay": ~table["recurring"], "Recurring": table["recurring"]}
    for side, (heading, chosen) in zip(st.columns(2, gap="large"), groups.items(), strict=True):
        with side:
            st.header(heading)
            show_piece("diagnoses", table[chosen].head(MOST))


def _show_subtypes(focus: Focus) -> None:
    table = subtype_risks(focus)
    st.markdown(plain(f"How many in 100 {focus.study.task(focus.task).task.event}."))
    middle = (len(table) + 1) // 2
    for side, half in zip(st.columns(2, gap="large"), (table[:middle], table[middle:]), strict=True):
        with side:
            show_piece("diagnoses", half)
