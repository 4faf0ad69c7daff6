"""Patients ranked by risk: today's, where the study has a present. A click opens one."""

import pandas as pd
import streamlit as st

from dashboard import access, navigation
from dashboard.components.downloads import DETAILS, offer_file
from dashboard.components.focus import hindsight_toggle
from dashboard.components.printouts import list_html
from dashboard.components.tables import offer_csv
from dashboard.components.tasks import current_task, pick_task
from dashboard.components.text import plain
from dashboard.components.worklist_controls import Controls, current_list, list_choice, list_task, listable_tasks
from dashboard.components.worklist_table import list_notes, meaning_of, show_age, show_patients
from dashboard.place import kept, place
from engine.analysis.held_out import held_out
from engine.analysis.view import View
from engine.clinic.present import EVERYONE, HOME, IN_HOSPITAL, lists_of, suits
from engine.clinic.query import Query
from engine.clinic.worklist import Worklist, export_table, worklist
from engine.evaluation.decisions import workload
from engine.study.reader import Study
from engine.wording import count, counted

FIRST_ROWS, WARD_ROWS, MORE_ROWS = 20, 40, 100


def show(study: Study) -> None:
    lists, choices = lists_of(study), place().choices
    where = choices[list_choice(study)] = current_list(study)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title("Worklist")
        if where == EVERYONE:
            hindsight_toggle()
        if len(lists) > 1:
            keeping = kept(list_choice(study), where)
            st.segmented_control("List", lists, required=True, label_visibility="collapsed", **keeping)
    tasks = listable_tasks(study, where)
    has_choice = sum(len(study.up_to(name)) for name in tasks) > 1
    offered = where == EVERYONE or (has_choice and suits(study.task(tasks[0]).task, where))
    task = pick_task(study, tasks) if offered else current_task(study, tasks)
    access.record(study, None, "worklist")
    st.markdown(plain(meaning := meaning_of(study, task, where)))
    if len(lists) > 1:
        show_age(study)
    controls = Controls(study, task, where)
    shown = worklist(study, task, controls.query)
    controls.follow(shown.query)
    with st.container(horizontal=True, vertical_alignment="bottom", key="controls"):
        controls.show()
    if shown.table.empty:
        nobody = "No patient matches." if shown.left_out else "Nobody is on this list."
        st.info(plain(f"{nobody} {shown.omissions} {_elsewhere(study, shown.query)}"))
        return

    past = " All these predictions are in the past." if where == EVERYONE and shown.table["closed"].all() else ""
    with st.container(horizontal=True, vertical_alignment="top", key="contents"):
        _offer_files(shown, study, task, meaning)  # first, where a search cannot move a button from under a click
        st.caption(plain(f"{shown.contents}{past} {_elsewhere(study, shown.query)} Click a patient to open them."))
    for note in list_notes(shown, study, task):
        st.markdown(plain(note))
    _show_table(shown, controls)
    if suits(study.task(task).task, where):
        _show_trust(study, task, shown.query)


def _elsewhere(study: Study, query: Query) -> str:
    """Say if the search finds patients on today's other list, since one may have gone home or come back."""
    if query.where == EVERYONE or not query.search.strip():
        return ""
    other = HOME if query.where == IN_HOSPITAL else IN_HOSPITAL
    asked = Query(where=other, search=query.search)
    matches = len(worklist(study, list_task(study, other), asked).table)
    return f"The search finds {counted(matches, 'patient')} under “{other}”." if matches else ""


def _offer_files(shown: Worklist, study: Study, task: str, meaning: str) -> None:
    details = (
        f"{DETAILS}{study.name} {task} {study.task(task).lead} {shown.query.file_name(private=len(study.roster) > 0)}"
    )
    with st.container(horizontal=True, width="content"):
        if shown.query.where != EVERYONE:
            offer_file(
                "Printable list",
                f"ward list{details} {pd.Timestamp(study.timeline.follow_up_end):%Y-%m-%d}.html",
                "text/html",
                lambda: list_html(shown, study, task, meaning),
                ":material/print:",
                access.export_gate(study, None, "ward list export"),
            )
        gate = access.export_gate(study, None, "worklist export")
        offer_csv(lambda: export_table(shown, study, task), f"worklist{details}", gate)


def _show_table(shown: Worklist, controls: Controls) -> None:
    choices = place().choices
    rows = choices.get("worklist rows", FIRST_ROWS if controls.where == EVERYONE else WARD_ROWS)
    show_patients(controls, shown, rows, sortable=True)
    if (left := len(shown.table) - rows) > 0:
        label = f"Show {MORE_ROWS} more of {count(left)}" if left > MORE_ROWS else f"Show {left} more"
        st.button(label, key="more rows", on_click=choices.update, args=[{"worklist rows": rows + MORE_ROWS}])


def _show_trust(study: Study, task: str, query: Query) -> None:
    if not (study.manifest.as_of or query.top):  # a morning's patients have no outcomes yet
        st.markdown(_workload(study, task, query))
    if study.task(task).task.counts_death and "died" in query.groups and query.closed and not query.died:
        st.caption("Patients who died are left out, so these past predictions are the survivors' alone.")
    if not study.scores(task).calibrated:
        st.caption("These risks are uncalibrated: their order means more than their size.")
    navigation.link("model_facts", "How far to trust these risks")


def _workload(study: Study, task: str, query: Query) -> str:
    work = workload(*held_out(study, View(task)).arrays, query.cut)
    whom = "the new patients whose outcome is known" if study.external else "held-out patients"
    if work.flagged.reason:
        return f"There are too few outcomes among {whom} to say what this threshold would catch and miss."
    caught, alarms, missed = (round(part.value or 0) for part in (work.caught, work.false_alarms, work.missed))
    return (
        f"Among {whom}, acting from {query.threshold} flags **{caught + alarms} of every 100** predictions: "
        f"{caught} rightly and {alarms} as false alarms. It misses another {missed} with the outcome."
    )
