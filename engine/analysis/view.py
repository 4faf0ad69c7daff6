"""What a reader chooses to look at: a task, a model, and some of the patients."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from engine.config.tasks import Task
from engine.evaluation.conformal import CONFIDENCE
from engine.study.reader import Study

EVERYONE = "All patients"


@dataclass(frozen=True)
class View:
    """The reader's choices. A section is given only those that it names, so that the others never recompute it."""

    task: str = ""
    model: str | None = None
    """None for the task's lead."""
    output: int = 0
    part: str = EVERYONE
    """One of `parts_of` the task."""
    grouping: str = "Age"
    threshold: float | None = None
    """None for the outcome's rate among training patients."""
    confidence: float = CONFIDENCE
    programme_start: date | None = None


def population_name(task: Task) -> str:
    return task.population.condition if task.population else "heart failure"


def parts_of(task: Task) -> list[str]:
    """Everyone, then any two parts that the task reports apart because one score for both would mislead."""
    if task.about_heart_failure:
        return [EVERYONE, "Onset", "Recurrence"]
    if task.before_discharge:
        condition = population_name(task)
        return [EVERYONE, f"{condition[0].upper()}{condition[1:]} known at admission", "Not known at admission"]
    return [EVERYONE]


def has_parts(task: Task) -> bool:
    return len(parts_of(task)) > 1


def tested_in_part(study: Study, task: str, part: str) -> np.ndarray:
    """The numbers of the task's tested rows that belong to one of its parts."""
    definition, tested = study.task(task).task, study.tested_rows(task)
    if part == EVERYONE:
        return tested
    rows = study.rows(task).iloc[tested]
    if definition.about_heart_failure:
        in_first = ~rows["prior_heart_failure"].to_numpy(bool)
    elif definition.population:
        in_first = study.timeline.known_at_admission(definition.population.codes)[rows["stay"]]
    else:
        in_first = study.timeline.heart_failure_at_admission[rows["stay"]]
    return np.asarray(tested[in_first if part == parts_of(definition)[1] else ~in_first])
