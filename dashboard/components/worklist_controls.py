"""The worklist as this reader has set it. Its page, its files, and Previous and Next all take it from here."""

from dataclasses import dataclass

import pandas as pd
import streamlit as st

from dashboard.components.tasks import binary_tasks, current_task
from dashboard.place import kept, place
from engine.clinic.present import EVERYONE, lists_of
from engine.clinic.query import ABOVE, GROUPS, REVIEW, Query
from engine.clinic.worklist import opening_list, opening_order, opening_query, tasks_for, wards_of, worklist
from engine.study.reader import Study

ACTIONS = {ABOVE: "▲ Above", REVIEW: "◆ Review", "": ""}
_ORDER = "worklist order"


def list_choice(study: Study) -> str:
    """The name under which the place keeps this study's open list."""
    return f"worklist where {study.name}"


def current_list(study: Study) -> str:
    chosen, task = place().choices.get(list_choice(study)), place().task
    return str(chosen) if chosen in lists_of(study) else opening_list(study, task if task in study.tasks else None)


def listable_tasks(study: Study, where: str) -> list[str]:
    """A list that no task suits still names its patients."""
    return tasks_for(study, where) or binary_tasks(study)


@dataclass(frozen=True)
class Controls:
    study: Study
    task: str
    where: str

    def _name(self, field: str) -> str:
        """The search and the marks carry over to other lists. The rest suit only one."""
        by_task, by_list = field in (*GROUPS, "threshold"), field in ("wards", "sort")
        return (
            f"worklist {field}"
            + f" {self.study.name} {self.task}" * by_task
            + f" {self.study.name} {self.where}" * by_list
        )

    @property
    def _wards(self) -> list[str]:
        """A chosen ward stays on offer when it empties, or its team would be shown the whole hospital."""
        found = wards_of(self.study, self.task, self.where)
        return list(dict.fromkeys([*found, *place().choices.get(self._name("wards"), [])]))

    @property
    def query(self) -> Query:
        opening, choices = vars(opening_query(self.study, self.task, self.where)), place().choices
        chosen = {field: choices.get(self._name(field), value) for field, value in opening.items()}
        chosen.update(actions=tuple(chosen["actions"]), wards=tuple(chosen["wards"]), hindsight=place().hindsight)
        return Query(**chosen)

    def enter(self) -> None:
        """Make this the reader's list and task, which the patient's pages then follow."""
        place().task = self.task
        place().choices.update({list_choice(self.study): self.where, "worklist task": self.task})

    def sort_by(self, column: str) -> None:
        place().choices[self._name("sort")] = self.query.sort.after_click(column)

    def show(self) -> None:
        query = self.query
        st.text_input(
            "Search",
            placeholder="Name, record number or reason" if len(self.study.roster) else "Patient id or reason",
            icon=":material/search:",
            autocomplete="off",
            live=True,
            width=270 if len(self.study.roster) else 240,
            **kept(self._name("search"), query.search),
        )
        if wards := self._wards:
            st.multiselect("Ward", wards, placeholder="All wards", width=270, **kept(self._name("wards"), []))
        if self.where == EVERYONE:
            self._show_threshold(query)
        else:
            self._show_heart_failure()
        with st.popover("Filters" if self.where == EVERYONE else "Threshold", icon=":material/filter_list:"):
            if self.where == EVERYONE:
                self._show_heart_failure()
                st.caption("Also list")
            else:
                self._show_threshold(query)
            for group, words in query.groups.items():
                st.checkbox(words, **kept(self._name(group), getattr(query, group)))

    def _show_heart_failure(self) -> None:
        hint = "Coded in an earlier stay, or on the problem list. A stay's own codes come after its discharge."
        st.checkbox("Known heart failure only", help=hint, **kept(self._name("heart_failure"), False))

    def _show_threshold(self, query: Query) -> None:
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


def current_order(study: Study, task: str) -> pd.Index:
    """The patients to step through: those of the worklist as it was last shown, or would be. Never empty."""
    if not binary_tasks(study):
        return opening_order(study, task)
    last, listable = place().choices.get("worklist task"), listable_tasks(study, where := current_list(study))
    task = last if last in listable else current_task(study, listable)
    query = Controls(study, task, where).query
    name, (was, order) = place().scoped(task, query), st.session_state.get(_ORDER, ("", None))
    if was != name:
        order = pd.Index(worklist(study, task, query).table["subject_id"])
        st.session_state[_ORDER] = name, order
    return order if len(order) else opening_order(study, task)
