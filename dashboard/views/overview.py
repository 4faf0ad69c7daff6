"""Home: today's patients at highest risk, how far to trust those risks, and where to go next."""

from dataclasses import replace

import streamlit as st

from dashboard import access, navigation
from dashboard.components.tasks import current_task
from dashboard.components.text import plain
from dashboard.components.worklist_controls import Controls, list_task, listable_tasks
from dashboard.components.worklist_table import meaning_of, show_age, show_patients
from dashboard.place import place
from engine.clinic.listed import census
from engine.clinic.present import EVERYONE, HOME, IN_HOSPITAL, binary_tasks
from engine.clinic.query import Sort
from engine.clinic.worklist import opening_list, worklist
from engine.research.design import design_of
from engine.research.verdict import PAIRS, as_tested, verdict_text
from engine.study.reader import Study
from engine.wording import counted, sentences, written

MOST = 5
PAPER_TASKS = ("heart-failure", "readmission", "mortality")
OWN_DATA = "heartgraph inspect DATA\nheartgraph train DATA --out artifacts/mine"


def show(study: Study) -> None:
    if not study.has_patients:
        st.title("Shared models")
        st.markdown("This folder holds models and no patients. Score your own, and open the folder that this writes:")
        st.code("heartgraph predict MODELS DATA --out risks.csv --browse FOLDER", "bash", wrap_lines=True)
        _show_trust(study, current_task(study, list(study.tasks)))
        return
    where = opening_list(study)
    task = current_task(study, listable_tasks(study, where) or list(study.tasks))
    _show_heading(study, where)
    if binary_tasks(study):
        _show_highest(study, where, task)
    else:
        navigation.link("next_diagnoses", "See each patient's next diagnoses")
    _show_trust(study, task)
    if study.synthetic:
        _show_paper(study)
        with st.expander("Bring your own data"):
            st.markdown("`DATA` is a folder of MIMIC, OMOP, MEDS, FHIR or plain CSV files. It stays on this machine.")
            st.code(OWN_DATA, "bash", wrap_lines=True)


def _show_heading(study: Study, where: str) -> None:
    if study.is_registry:
        st.title("Registry")
        st.markdown(f"This study holds **{counted(len(study.stays), 'patient')}**, each followed from a baseline.")
        return
    if where == EVERYONE or not binary_tasks(study):
        patients, stays = study.stays["subject_id"].nunique(), len(study.stays)
        st.title("Past stays")
        st.markdown(f"This study holds **{counted(patients, 'patient')}** with {counted(stays, 'stay')}.")
        return
    inside, home = (len(census(study, list_task(study, name), name)) for name in (IN_HOSPITAL, HOME))
    st.title("Today's patients")
    st.markdown(f"**{counted(inside, 'patient')} in hospital**, and **{home:,} recently home**.")
    show_age(study)


def _show_highest(study: Study, where: str, task: str) -> None:
    """Draw the top of the worklist, with the reader's wards and threshold but not their search."""
    controls = Controls(study, task, where)
    highest = worklist(study, task, replace(controls.query.group, sort=Sort()))
    access.record(study, None, "worklist")
    st.header("Highest risk" if where == EVERYONE else f"Highest risk {where.lower()}")
    st.markdown(plain(meaning_of(study, task, where)))
    if not highest.table.empty:
        show_patients(controls, highest, MOST, sortable=False)
    with st.container(horizontal=True, vertical_alignment="top", key="contents"):
        if st.button("Open the worklist", type="primary", icon=":material/arrow_forward:", icon_position="right"):
            place().task = task
            controls.follow(controls.query)
            navigation.go_to("worklist")
        st.caption(plain(highest.contents))


def _show_trust(study: Study, task: str) -> None:
    verdict, tested = verdict_text(study, task), "Tested on the patients scored here."
    if not (study.external and verdict.headline):
        verdict, tested = as_tested(study, task), design_of(study).sentence
    st.header("How well it predicts")
    title, model = verdict.entry.task.title, study.model(task).about.phrase
    rival = sentences(verdict.rival, verdict.bedside) if verdict.headline else ""
    st.markdown(f"**{plain(title)}**, by {plain(model)}. {plain(verdict.sentence)} {plain(rival)}")
    if verdict.headline:
        st.caption(
            plain(sentences(tested, None if verdict.entry.task.ranked else PAIRS, "Brackets hold a 95% interval."))
        )
    with st.container(horizontal=True):
        navigation.link("model_facts", "Model facts, for clinicians")
        if study.has_patients:
            navigation.link("comparison", "Every model and task, for researchers")


def _show_paper(study: Study) -> None:
    """Lead a reader of the SeqGNN paper to its network, tasks, calibration and grid search."""
    tasks = [name for name in PAPER_TASKS if name in study.tasks and "seqgnn" in study.task(name).models]
    if not (tasks and study.has_patients):
        return
    with st.expander("Find the SeqGNN paper's results"):
        st.markdown("These are its tasks, with SeqGNN's AUROC here. The patients are simulated, and not MIMIC's.")
        for name in tasks:
            auroc = written(study.model(name, "seqgnn").summary["auroc"])
            navigation.link("comparison", plain(f"{study.task(name).task.title}: {auroc}"), task=name)
        st.markdown("Choose SeqGNN under **Model** on a research page, to see it alone.")
        with st.container(horizontal=True):
            for page in "graph", "calibration", "uncertainty", "grid_search":
                navigation.link(page, navigation.VIEWS[page].title, task=tasks[0])
