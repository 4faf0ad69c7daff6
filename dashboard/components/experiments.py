"""The frame of the pages on searches and ablations: choosing one, and following it while it runs."""

import time
from collections.abc import Callable
from contextlib import suppress

import pandas as pd
import streamlit as st

from dashboard.components.text import plain
from dashboard.place import kept
from engine.errors import StudyError
from engine.experiments.logbook import Kind, Logbook, Untrained, logbooks, mismatch
from engine.research.blocks import Subject
from engine.study.reader import Study
from engine.wording import counted, duration, moment

REFRESH_SECONDS = 4


def _readable(study: Study | Untrained, kind: type[Kind]) -> dict[str, tuple[Logbook[Kind], Kind]]:
    """Return the experiments by name, the newest first, with a warning for each that cannot be read."""
    readable = []
    for logbook in logbooks(study.folder, kind):
        try:
            readable.append((logbook, logbook.read()))
        except StudyError as error:
            st.warning(plain(error))
    return {pair[0].name: pair for pair in sorted(readable, key=lambda pair: pair[1].setup.started, reverse=True)}


def _pick(experiments: dict[str, Kind]) -> str:
    """Draw the pickers and return the experiment chosen: at first one of the reader's task, or else a running one."""
    titles = {
        experiment.setup.task.name: experiment.setup.task.stem_title for experiment in reversed(experiments.values())
    }
    running = [experiment.setup.task.name for experiment in experiments.values() if not experiment.finished]
    with st.container(horizontal=True, gap="medium"):
        choice = kept("task", next(iter(running or titles)), titles)
        task = st.selectbox("Prediction", list(titles), format_func=titles.__getitem__, width=400, **choice)
        started = {
            name: f"{experiment.setup.model.title}, {moment(pd.Timestamp(experiment.setup.started))} UTC, "
            f"{counted(experiment.planned, 'run')} ({name[-4:]})"
            for name, experiment in experiments.items()
            if experiment.setup.task.name == task
        }
        newest = next(iter(started))
        if len(started) == 1:
            return newest
        choice = kept(f"started {newest}", newest, started)
        return str(st.selectbox("Model and start", list(started), format_func=started.__getitem__, width=460, **choice))


def _follow(logbook: Logbook[Kind], subject: Subject, draw: Callable[[Kind, Subject], None]) -> None:
    with suppress(StudyError, FileNotFoundError):
        if not (experiment := logbook.read()).finished:
            done, idle = len(experiment.runs), duration(max(time.time() - logbook.changed(), 0))
            st.progress(min(done / experiment.planned, 1), f"{done:,} of {counted(experiment.planned, 'run')}")
            st.caption(f"Not finished; last heard from {idle} ago. If it was stopped, the same command resumes it.")
            draw(experiment, subject)
            return
    st.rerun()  # the whole page then shows it finished, or says what is wrong


def _watch(study: Study | Untrained, kind: type[Kind], known: list[Logbook[Kind]]) -> None:
    if logbooks(study.folder, kind) != known:
        st.rerun()


def show_experiment(
    study: Study | Untrained, kind: type[Kind], command: str, draw: Callable[[Kind, Subject], None]
) -> None:
    st.fragment(_watch, run_every=REFRESH_SECONDS)(study, kind, logbooks(study.folder, kind))
    readable = _readable(study, kind)
    if not readable:
        st.info(f"This study has no {kind.kind} to show. Run one with `heartgraph {command} DATA --out STUDY`.")
        return
    logbook, experiment = readable[_pick({name: read for name, (_, read) in readable.items()})]
    if isinstance(study, Study) and (warning := mismatch(experiment.setup, study.manifest)):
        st.warning(plain(warning), icon=":material/warning:")
    about = {"task": experiment.setup.task.title, "model": experiment.setup.model.title}
    subject = {"study": study.folder.name, **about, kind.kind: logbook.name[-4:]}
    if experiment.finished:
        draw(experiment, subject)
    else:
        st.fragment(_follow, run_every=REFRESH_SECONDS)(logbook, subject, draw)
