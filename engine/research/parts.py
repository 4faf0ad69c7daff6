"""The patients whom a task reports apart, because a score on all of them together would mislead."""

import numpy as np

from engine.cohort.tasks import Task
from engine.study.reader import Study

EVERYONE = "All patients"


def _condition(task: Task) -> str:
    return task.population.condition if task.population else "heart failure"


def parts_of(task: Task) -> list[str]:
    """Everyone, then any two parts that make them up."""
    if task.about_heart_failure:
        return [EVERYONE, "Onset", "Recurrence"]
    if task.before_discharge:
        condition = _condition(task)
        return [EVERYONE, f"{condition[0].upper()}{condition[1:]} known at admission", "Not known at admission"]
    return [EVERYONE]


def has_parts(task: Task) -> bool:
    return len(parts_of(task)) > 1


def why_apart(task: Task) -> str:
    if task.about_heart_failure:
        return (
            "Onset is heart failure in a patient who has never been coded with it; recurrence is the rest. Taken "
            "together they flatter a model, which scores well just by telling the two groups apart."
        )
    known = f"Known at admission means that an earlier stay was coded with {_condition(task)}."
    hindsight = (
        " The other patients join this cohort only by their discharge codes, which come after the prediction. "
        "A ward could have picked out only the first group."
    )
    return known + hindsight * bool(task.population)


def in_part(study: Study, task: str, part: str) -> np.ndarray:
    """For each of the task's rows."""
    about, rows, timeline = study.task(task).task, study.rows(task), study.timeline
    if part == EVERYONE:
        return np.ones(len(rows), bool)
    if about.about_heart_failure:
        first = ~rows["prior_heart_failure"].to_numpy(bool)
    elif about.population:
        first = timeline.known_at_admission(about.population.codes)[rows["stay"]]
    else:
        first = timeline.heart_failure_at_admission[rows["stay"]]
    return first if part == parts_of(about)[1] else ~first
