"""The worklist as this reader has set it. Its page, its files, and Previous and Next all take it from here."""

from dataclasses import dataclass, replace

import pandas as pd
import streamlit as st

from dashboard.components.tasks import chosen_stem, current_task
from dashboard.components.text import plain
from dashboard.place import kept, place
from engine.clinic.contacts import SEEN_WITHIN, records_clinic_visits
from engine.clinic.present import EVERYONE, HOME, binary_tasks, lists_of
from engine.clinic.query import ABOVE, GROUPS, REVIEW, Query
from engine.clinic.worklist import (
    further_values,
    opening_list,
    opening_order,
    opening_query,
    tasks_for,
    wards_of,
    worklist,
)
from engine.study.reader import Study
from engine.wording import capitalised

_MARKS = {ABOVE: "▲ Above", REVIEW: "◆ Review", "": ""}


def action_mark(action: str) -> str:
    return _MARKS.get(action, f"▲ {action}")


def list_choice(study: Study) -> str:
    """Return the name under which the place keeps this study's open list."""
    return f"worklist where {study.name}"


def current_list(study: Study) -> str:
    chosen = place().choices.get(list_choice(study))
    return str(chosen) if chosen in lists_of(study) else opening_list(study, chosen_stem(study))


def listable_tasks(study: Study, where: str) -> list[str]:
    """Return the tasks that a list can be shown by. One that no task suits still names its patients."""
    return tasks_for(study, where) or binary_tasks(study)


def list_task(study: Study, where: str) -> str:
    """Return the task that a list is now shown by."""
    return current_task(study, listable_tasks(study, where))


@dataclass(frozen=True)
class Controls:
    """The filters and the order of one list, by one task."""

    study: Study
    task: str
    where: str

    def _choice(self, field: str) -> str:
        """Return the name of the choice behind a field of `Query`. Some suit only one task, or only one list."""
        if field in (*GROUPS, "threshold"):
            return f"worklist {field} {self.study.name} {self.task}"
        if field in ("wards", "sort", "top", "only top", "not_seen") or field.startswith("column "):
            return f"worklist {field} {self.study.name} {self.where}"
        return f"worklist {field}"

    @property
    def _wards(self) -> list[str]:
        """The wards on offer. A chosen one stays when it empties, or its team would be shown the whole hospital."""
        occupied = wards_of(self.study, self.task, self.where)
        return list(dict.fromkeys([*occupied, *place().choices.get(self._choice("wards"), [])]))

    @property
    def _further(self) -> dict[str, list[str]]:
        """The values on offer in each further column of the roster. A chosen one stays, as a ward does."""
        offered = further_values(self.study, self.task, self.where, place().hindsight)
        return {
            header: list(dict.fromkeys([*values, *self._kept_values(header)])) for header, values in offered.items()
        }

    def _kept_values(self, header: str) -> tuple[str, ...]:
        return tuple(place().choices.get(self._choice(f"column {header}"), []))

    @property
    def _knows_visits(self) -> bool:
        return self.where == HOME and records_clinic_visits(self.study)

    @property
    def query(self) -> Query:
        opening, choices = vars(opening_query(self.study, self.task, self.where)), place().choices
        chosen = {field: choices.get(self._choice(field), value) for field, value in opening.items()}
        chosen.update(actions=tuple(chosen["actions"]), wards=tuple(chosen["wards"]), hindsight=place().hindsight)
        chosen["further"] = tuple((header, values) for header in self._further if (values := self._kept_values(header)))
        chosen["not_seen"] = chosen["not_seen"] and self._knows_visits
        query = Query(**chosen)
        if query.top:
            return replace(query, actions=(query.flag,) if choices.get(self._choice("only top")) else ())
        return query

    def follow(self, query: Query) -> None:
        """Make this the reader's list, and make Previous and Next follow it as `query` shows it."""
        place().choices[list_choice(self.study)] = self.where
        place().choices[f"followed {self.study.name}"] = self.task, query

    def sort_by(self, column: str) -> None:
        place().choices[self._choice("sort")] = self.query.sort.after_click(column)

    def show(self) -> None:
        query = self.query
        st.text_input(
            "Search",
            placeholder="Name, record number or reason" if len(self.study.roster) else "Patient id or reason",
            icon=":material/search:",
            autocomplete="off",
            live=True,
            width=270 if len(self.study.roster) else 240,
            **kept(self._choice("search"), query.search),
        )
        if wards := self._wards:
            st.multiselect("Ward", wards, placeholder="All wards", width=270, **kept(self._choice("wards"), []))
        if self.where == EVERYONE:
            self._show_threshold(query)
        else:
            self._show_heart_failure()
            with st.popover("Threshold", icon=":material/tune:"):
                self._show_threshold(query)
        if self.where == EVERYONE or self._further or self._knows_visits:
            with st.popover("Filters", icon=":material/filter_list:"):
                self._show_filters(query)

    def _show_filters(self, query: Query) -> None:
        for header, values in self._further.items():
            keeping = kept(self._choice(f"column {header}"), [], values)
            empty = "Any" if values else "Use Search"
            st.multiselect(plain(capitalised(header)), values, placeholder=empty, select_all=False, **keeping)
        if self._knows_visits:
            hint = f"Home for over {min(SEEN_WITHIN)} days with no visit. A telephone call does not count."
            st.checkbox("Overdue to be seen", help=hint, **kept(self._choice("not_seen"), False))
        if self.where == EVERYONE:
            self._show_heart_failure()
            st.caption("Also list")
            for group in query.groups:
                st.checkbox(GROUPS[group][0], **kept(self._choice(group), getattr(query, group)))

    def _show_heart_failure(self) -> None:
        hint = "Coded in a stay, or on the problem list. Codes come after discharge, so this hides a first diagnosis."
        st.checkbox("Known heart failure only", help=hint, **kept(self._choice("heart_failure"), False))

    def _show_threshold(self, query: Query) -> None:
        hint = "It starts at the risk that flags about one patient in five. That is not a clinical recommendation."
        threshold = kept(self._choice("threshold"), query.threshold)
        st.slider("Act from, in 100", 1, 99, help=hint, width=200, disabled=bool(query.top), **threshold)
        hint = "For a fixed number of calls: the riskiest of those who pass the filters. Clear it to go by risk again."
        top = kept(self._choice("top"), None)
        st.number_input("Or the top", 1, 99_999, None, placeholder="Number", help=hint, width=150, **top)
        if query.top:
            st.checkbox(f"Only the top {query.top}", **kept(self._choice("only top"), False))
            return
        st.pills(
            "Only",
            [ABOVE, REVIEW],
            selection_mode="multi",
            format_func=action_mark,
            help="Above: the whole range is at or over the threshold. Review: the range lies on both sides of it.",
            **kept(self._choice("actions"), list(query.actions)),
        )


@dataclass(frozen=True)
class FollowedList:
    """The patients whom Previous and Next step through."""

    patients: pd.Index
    description: str
    is_todays: bool


def followed_list(study: Study, page_task: str) -> FollowedList:
    """Return the list that the reader last saw or opened a patient from, or else the worklist as it would open."""
    if not binary_tasks(study):
        return FollowedList(opening_order(study, page_task), "Unseen patients", False)
    task, query = place().choices.get(f"followed {study.name}", (None, None))
    if task not in study.manifest.tasks or query.where not in lists_of(study):
        task = list_task(study, where := current_list(study))
        query = Controls(study, task, where).query
    query = replace(query, hindsight=place().hindsight)
    key = place().scoped(task, query)
    recent: dict[str, FollowedList] = st.session_state.get("followed", {})
    if key not in recent:
        shown, is_todays = worklist(study, task, query), query.where != EVERYONE
        description = query.description if is_todays or not shown.left_out else f"{query.description}, as filtered"
        recent = {key: FollowedList(pd.Index(shown.table["subject_id"]), description, is_todays)}
        st.session_state["followed"] = recent
    return recent[key]
