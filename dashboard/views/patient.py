"""One patient: the risks at a stay, their course over time, what changed, and the measurements."""

import pandas as pd
import streamlit as st

from dashboard import access, navigation
from dashboard.components.charts import show_patient_chart
from dashboard.components.downloads import DETAILS, offer_file
from dashboard.components.focus import pick_focus
from dashboard.components.printouts import summary_html
from dashboard.components.text import plain, show_piece
from dashboard.place import kept
from engine.analysis.reference_risks import typical_risk
from engine.clinic.courses import courses
from engine.clinic.episode import episode_of
from engine.clinic.focus import Focus
from engine.clinic.heart_failure import panel
from engine.clinic.medicines import medicines
from engine.clinic.present import binary_tasks, standing_tasks
from engine.clinic.record import between_stays, changes, lab_names, lab_results
from engine.clinic.risks import Risk, curve_of
from engine.config.tasks import Task
from engine.figures.patient_charts import Trend, day_by_day, lab_trends, risk_curve, timeline
from engine.study.reader import Study
from engine.wording import listed, sentences

FIRST_COURSES, FIRST_DAYS, FIRST_LABS, MOST_LABS = 8, 3, 3, 8


def show(study: Study) -> None:
    focus = pick_focus(study, "Patient", binary_tasks(study) or list(study.tasks))
    if focus.chosen is None:
        st.info(plain(focus.absence))
    stem = study.task(focus.task).task.stem
    standing = standing_tasks(study, focus.stays[-1], binary_tasks(study)) if study.manifest.as_of else None
    tasks = [study.task(focus.task if name == stem else name).task for name in standing or binary_tasks(study)]
    by_task = {task: focus.risk_for(task.name) for task in tasks}
    risks = [risk for risk in by_task.values() if risk]
    changed = changes(focus.record if focus.chosen is None else focus.known, focus.stay)
    heart_failure = panel(focus.known, focus.stay)

    _show_risks(focus, risks)
    _show_curve(focus, risks)
    absent: dict[str, list[str]] = {}
    for task in (task for task in tasks if not by_task[task]):
        absent.setdefault(task.predicted_at, []).append(f"“{task.title}”")
    if absent and focus.chosen is not None and not study.manifest.as_of:
        by_time = "; or for ".join(f"{listed(titles)}, predicted at {time}" for time, titles in absent.items())
        st.caption(plain(f"No risk at this point for {by_time}."))
    for meaning in dict.fromkeys(f"{risk.band.name}: {risk.band.meaning}" for risk in risks if risk.band.name):
        st.caption(plain(meaning))
    with st.container(horizontal=True, vertical_alignment="center"):
        navigation.link("why", "Why this risk?")
        navigation.link("model_facts", "How far to trust it")
        day = f"{focus.time:%Y-%m-%d}" if focus.calendar.dated else focus.calendar.day(focus.time)
        offer_file(
            "Printable summary",
            f"patient{DETAILS}{focus.patient} {focus.task} {study.task(focus.task).lead} {day}.html",
            "text/html",
            lambda: summary_html(focus, risks, changed, heart_failure),
            ":material/print:",
            access.export_gate(study, focus.patient, "summary export"),
        )
    if cautions := {mark: meaning for risk in risks for mark, meaning in risk.cautions.items()}:
        show_piece("cautions", cautions)

    st.header("Heart-failure panel")
    show_piece("panel", heart_failure, focus.calendar)
    st.caption(
        f"As of {focus.as_of}{'' if study.is_registry else ', from stays and between them'}. A drug on record need not "
        "be one that is taken now, and one that is not on record may have been prescribed elsewhere."
    )
    names = lab_names(focus.record, focus.stay)
    if study.is_registry:
        _show_courses(focus, list(names))
        return
    _show_medicines(focus)
    _show_history(focus, tasks)
    _show_courses(focus, list(names))
    left, right = st.columns(2, gap="large")
    with left:
        st.header("Since the last stay")
        if changed:
            show_piece("changes", changed)
        elif not focus.calendar.dated:
            st.caption("These records have no dates, so a patient's stays cannot be put in order or compared.")
        else:
            st.caption("This is the patient's first recorded stay, so there is nothing to compare it with.")
        at_home = study.task(focus.task).task.at_home  # in the whole record, a return takes over those days' entries
        if days := between_stays(focus.known if at_home else focus.record, focus.stay):
            st.header("Outside hospital")
            show_piece("days", days, FIRST_DAYS)
    with right:
        st.header("Labs and vital signs")
        _show_labs(focus, names)


def _trend(study: Study, task: Task, rows: pd.DataFrame) -> Trend:
    return Trend(task.title, rows, typical_risk(study, task.name), study.model(task.name).band.name)


def _show_risks(focus: Focus, risks: list[Risk]) -> None:
    """Draw the risks' cards. The stay's timeline goes beside a lone card, or else under the cards."""
    episode = episode_of(focus)
    cards, days = st.columns([2, 3], gap="large") if episode and len(risks) == 1 else [st.container()] * 2
    with cards:
        show_piece("cards", risks, focus.task)
    if not episode:
        return
    with days:
        if len(risks) > 1:
            daily = [task for task in episode.risks if task.daily]
            st.subheader("From admission to home" if len(daily) > 1 else plain([*episode.risks, *daily][-1].title))
        trends = {task: _trend(focus.study, task, rows) for task, rows in episode.risks.items()}
        figure = day_by_day(episode, trends, focus.time, focus.calendar)
        show_patient_chart(focus.study, focus.patient, figure, "The risk on each day in hospital and at home", "days")
        if pd.notna(episode.discharged):
            parts = "Each part has its own model, so the risk can step at discharge." if len(trends) > 1 else ""
            st.caption(sentences("The shaded days were in hospital.", parts))


def _show_curve(focus: Focus, risks: list[Risk]) -> None:
    """Draw a task's risk at each of its horizons: the chosen task's, or else the first that has several."""
    having = [risk for risk in risks if len(risk.task.horizons) > 1]
    for risk in sorted(having, key=lambda risk: risk.task.name != focus.task)[:1]:
        curve, (in_words, chart) = curve_of(focus.study, risk), st.columns([2, 3], gap="large")
        with in_words:
            st.subheader(plain(risk.task.stem_title))
            show_piece("horizons", curve, risk.task.name)
            st.caption(f"As predicted at {risk.task.predicted_at}. Between horizons, the line only joins the points.")
        with chart:
            figure = risk_curve(curve, risk.task.days)
            show_patient_chart(focus.study, focus.patient, figure, "The risk at each horizon", "curve")


def _show_medicines(focus: Focus) -> None:
    """Draw the drugs as they stood at an earlier time, or else up to the present."""
    drugs = medicines(focus.known if focus.is_past else focus.record, focus.stay)
    st.header("Medicines")
    if not drugs.listed:
        st.caption("No drug is on record around this stay.")
        return
    show_piece("medicines", drugs, focus.calendar)
    as_of = f"As of {focus.as_of}." if focus.is_past or not focus.hindsight else ""
    hedge = "“Possibly” rests on a drug's absence from the records. They do not show what the patient really takes."
    st.caption(plain(sentences(as_of, *drugs.gaps, hedge)))


def _show_history(focus: Focus, tasks: list[Task]) -> None:
    """Draw the stays and risks over time. A daily task gives each stay's last morning."""
    st.header("Over time")
    trends = [_trend(focus.study, task, rows) for task in tasks if len(rows := focus.history(task.name))]
    figure = timeline(focus.record.stays, trends, focus.time, focus.calendar)
    show_patient_chart(focus.study, focus.patient, figure, "The patient's stays and risks over time", "timeline")


def _show_courses(focus: Focus, keys: list[str]) -> None:
    events = focus.known.events
    if by_key := courses(events[events["stay"] == focus.stay]):
        st.header("Results at baseline" if focus.calendar.baseline else "The course of this stay")
        listed = [by_key[focus.stay, key] for key in keys if (focus.stay, key) in by_key]
        show_piece("courses", sorted(listed, key=lambda course: not course.points), FIRST_COURSES)
        st.caption("Results known at the time of the prediction. Green is the reference range.")


def _show_labs(focus: Focus, names: dict[str, str]) -> None:
    if not names:
        st.caption("No numeric result is recorded.")
        return
    keys = st.multiselect(
        "Labs to draw",
        names,
        format_func=names.__getitem__,
        max_selections=MOST_LABS,
        wrap=True,
        label_visibility="collapsed",
        **kept("labs to draw", list(names)[:FIRST_LABS], among=names),
    )
    labs = {names[key]: lab_results(focus.record, key) for key in keys}
    if len(focus.record.stays) > 1 and not st.toggle("All stays", **kept("all labs", True)):
        labs = {
            name: in_stay
            for name, table in labs.items()
            if len(in_stay := table[(table["stay"] == focus.stay) & ~table["outside"]])
        }
    if labs:
        figure = lab_trends(labs, focus.calendar)
        show_patient_chart(focus.study, focus.patient, figure, "Results over their reference ranges", "labs")
        if any(table["outside"].any() for table in labs.values()):
            st.caption("A hollow point is a result from between stays.")
    else:
        st.caption("Choose a measurement that has results here.")
