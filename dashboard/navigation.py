"""The pages. A view's module is imported when somebody first opens it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import streamlit as st

from dashboard.place import Place, place
from engine.research.outline import PAGES
from engine.study.reader import Study


@dataclass(frozen=True)
class MenuItem:
    module: str
    """Its name in `dashboard.views`, or in the outline of the research pages."""
    title: str
    icon: str
    """A name from Material Symbols."""

    @property
    def path(self) -> str:
        return self.module.replace("_", "-")

    @property
    def page(self) -> st.Page:
        # The shell calls `show` itself. The page has no icon, because the browser would fetch it from Google.
        return st.Page(lambda: None, title=self.title, url_path=self.path, default=self is HOME)

    @property
    def show(self) -> Callable[[Study], None]:
        module = "research" if self.module in OUTLINED else self.module
        show: Callable[..., None] = import_module(f"dashboard.views.{module}").show
        return partial(show, page=OUTLINED[self.module]) if self.module in OUTLINED else show


OUTLINED = {page.name: page for page in PAGES}
HOME = MenuItem("overview", "Home", "home")
CLINIC = [
    MenuItem("worklist", "Worklist", "format_list_numbered"),
    MenuItem("patient", "Patient", "person"),
    MenuItem("graph", "Stay graph", "hub"),
    MenuItem("why", "Why", "help"),
    MenuItem("what_if", "What-if", "tune"),
    MenuItem("similar", "Similar patients", "group"),
    MenuItem("next_diagnoses", "Next diagnoses", "event_upcoming"),
    MenuItem("model_facts", "Model facts", "fact_check"),
]
RESEARCH: list[MenuItem] = [
    *(MenuItem(page.name, page.title, page.icon) for page in PAGES),
    MenuItem("grid_search", "Grid search", "grid_view"),
    MenuItem("ablations", "Ablations", "content_cut"),
    MenuItem("data_quality", "Data quality", "rule"),
]
VIEWS = {view.module: view for view in [HOME, *CLINIC, *RESEARCH]}


def current_view() -> MenuItem:
    page = st.navigation([view.page for view in VIEWS.values()], position="hidden")
    return next((view for view in VIEWS.values() if view.path == page.url_path), HOME)


def link(module: str, label: str | None = None, to: Place | None = None, task: str | None = None) -> None:
    """Draw a link to a page, at the reader's place or `to` an earlier one, and perhaps for another `task`."""
    view, query = VIEWS[module], (to or place()).link | ({"task": task} if task else {})
    icon = f":material/{view.icon}:"
    st.page_link(view.page, label=label, icon=icon, width="content" if label else "stretch", query_params=query)


def go_to(module: str) -> None:
    if place().page != module:
        place().leave_for(module)
    st.switch_page(VIEWS[module].page, query_params=place().address)


def show_menu() -> None:
    with st.container(gap=None, key="menu"):
        link(HOME.module)
        for group, views in ("Clinic", CLINIC), ("Research", RESEARCH):
            st.caption(group)
            for view in views:
                link(view.module)
