"""The worklist as this reader has set it. Its page, its file, and Previous and Next all take it from here."""

from dataclasses import dataclass

import pandas as pd
import streamlit as st

from dashboard.components.tasks import binary_tasks, current_task
from dashboard.place import kept, place
from engine.clinic.worklist import (
    ABOVE,
    GROUPS,
    REVIEW,
    Query,
    opening_order,
    opening_query,
    worklist,
)
from engine.study.reader import Study

ACTIONS = {ABOVE: "▲ Above", REVIEW: "◆ Review", "": ""}
_ORDER = "worklist order"


@dataclass(frozen=True)
class Controls:
    study: Study
    task: str

    def _name(self, field: str) -> str:
        """The search and the marks carry over to other lists. The rest suit only one."""
        return f"worklist {field}" + f" {self.study.name} {self.task}" * (field in (*GROUPS, "threshold"))

    @property
    def query(self) -> Query:
        opening, choices = vars(opening_query(self.study, self.task)), place().choices
        chosen = {field: choices.get(self._name(field), value) for field, value in opening.items()}
        chosen.update(actions=tuple(chosen["actions"]), hindsight=place().hindsight)
        return Query(**chosen)

    def sort_by(self, column: str) -> None:
        place().choices[self._name("sort")] = self.query.sort.after_click(column)

    def show(self) -> None:
        query = self.query
        st.text_input(
            "Search",
            placeholder="Patient id or reason",
            icon=":material/search:",
            autocomplete="off",
            live=True,
            width=240,
            **kept(self._name("search"), query.search),
        )
        hint = "It starts at the risk that flags about one patient in five. That is not a clinical recommendation."
        st.slider("Act from, in 100", 1, 99, help=hint, width=200, **kept(self._name("threshold"), query.threshold))
        st.pills(
            "Only",
            [ABOVE, REVIEW],
            selection_mode="multi",
            format_func=ACTIONS.__getitem__,
            help="Above: the whole range is at or over the threshold. Review: the range lies on both sides of it.",
            **kept(self._name("actions"), list(query.actions)),
        )
        with st.popover("Filters", icon=":material/filter_list:"):
            st.caption("Also list")
            for group, words in query.groups.items():
                st.checkbox(words, **kept(self._name(group), getattr(query, group)))


def current_order(study: Study, task: str) -> pd.Index:
    """The patients to step through: those of the worklist as it was last shown, or would be. Never empty."""
    if not (listable := binary_tasks(study)):
        return opening_order(study, task)
    last = place().choices.get("worklist task")
    task = last if last in listable else current_task(study, listable)
    query = Controls(study, task).query
    name, (was, order) = place().scoped(task, query), st.session_state.get(_ORDER, ("", None))
    if was != name:
        order = pd.Index(worklist(study, task, query)["subject_id"])
        st.session_state[_ORDER] = name, order
    return order if len(order) else opening_order(study, task)
