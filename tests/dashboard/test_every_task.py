"""Every page and tab against every kind of task, with and without folds. A new page, or a built-in task of a new kind,
joins by being registered."""

from typing import get_args

import pandas as pd
import pytest

from dashboard.navigation import VIEWS
from engine import api
from engine.cohort.catalogue import offered_tasks
from engine.config import Settings
from engine.config.tasks import Task
from engine.study.reader import Study
from tests.dashboard.driving import checked, turn_to, words

LABELS = "from-file"


def kind_of(task):
    """What the pages tell tasks apart by."""
    return task.at, task.outputs, task.within_stay, task.next_stay, task.about_heart_failure, bool(task.horizons)


def one_task_of_each_kind():
    kinds = {}
    for protocol in Settings().protocol, "paper":
        for task in offered_tasks(Settings(protocol=protocol, labels=[f"{LABELS}.csv"])).values():
            kinds.setdefault(kind_of(task), (protocol, task))
    return list(kinds.values())


TASKS = one_task_of_each_kind()
CASES = [(protocol, task.name, False) for protocol, task in TASKS]
CASES += [(protocol, task.at_horizon(task.horizons[1]).name, False) for protocol, task in TASKS if task.horizons]
CASES += [(protocol, task.name, True) for protocol, task in TASKS if protocol != "paper"]  # which refuses folds


def train(data, path, protocol, folds):
    tasks = [task.name for its_protocol, task in TASKS if its_protocol == protocol]
    options = {"members": 2, "epochs": 1, "text_model": "none", "jobs": 1} | ({"folds": 2} if folds else {})
    if LABELS in tasks:
        stays = pd.read_csv(data / "hosp" / "admissions.csv.gz", parse_dates=["admittime"])
        labels = stays[["subject_id"]].assign(prediction_time=stays["admittime"], boolean_value=stays.index % 3 == 0)
        labels.to_csv(file := path.with_name(f"{LABELS}.csv"), index=False)
        options["labels"] = file
    api.train(data, path, tasks=tasks, protocol=protocol, **options)


@pytest.mark.parametrize("field", ["at", "outputs"])
def test_every_time_of_prediction_and_every_kind_of_output_is_covered(field):
    assert {getattr(task, field) for _, task in TASKS} == set(get_args(Task.model_fields[field].annotation))


@pytest.mark.parametrize(("protocol", "task", "folds"), CASES)
def test_every_page_and_tab_is_drawn(app, once, simulated, protocol, task, folds):
    study = Study(once(f"kinds-{protocol}-{folds}", lambda path: train(simulated, path, protocol, folds)))
    page = app("overview", study, task=task)
    for view in VIEWS.values():
        page.session_state["place"].patient = None  # each page opens a patient who has a prediction
        turn_to(page, view.module)
        assert page.title or page.warning, view.module
        assert "damaged" not in words(page), view.module
        pickers = [
            widget
            for widget in (*page.selectbox, *page.button_group)
            if widget.key in ("task picker", "horizon picker")
        ]
        if any(picker.value == task for picker in pickers):  # or else this is another task's page
            for label in [tab.label for tab in page.tabs][1:]:
                page.session_state["place"].choices[f"{view.title} section"] = label
                assert next(tab for tab in checked(page.run()).tabs if tab.label == label).children, label
