"""A section: one question about a study, answered in blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

from engine.cohort.tasks import Task
from engine.config import ModelName
from engine.evaluation.conformal import CONFIDENCE
from engine.research.blocks import Block, Subject
from engine.research.estimates import MODELS, subtype
from engine.study.reader import Study
from engine.wording import percentage

Part = Literal["All patients", "Onset", "Recurrence"]
PARTS: tuple[Part, ...] = get_args(Part)
Control = Literal["task", "model", "reference", "output", "part", "grouping", "threshold", "confidence"]


@dataclass(frozen=True)
class View:
    """What the reader has chosen. A section is given only the choices it names, so others never recompute it."""

    task: str = ""
    model: ModelName | None = None
    """None for the task's lead."""
    output: int = 0
    part: Part = "All patients"
    grouping: str = "Age"
    threshold: float | None = None
    """None for the outcome's rate among training patients."""
    confidence: float = CONFIDENCE


Blocks = Callable[[Study, View], list[Block]]


def any_task(task: Task) -> bool:
    return True


def has_risks(task: Task) -> bool:
    """Whether every row's risks are stored, as they are for all tasks but `next-diagnoses`."""
    return task.outputs != "codes"


def has_subtypes(task: Task) -> bool:
    return task.outputs == "subtypes"


def has_parts(task: Task) -> bool:
    """Whether the outcome is heart failure, which a patient may have had already."""
    return task.rule != "file" and "heart-failure" in task.name


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Blocks
    controls: tuple[Control, ...] = ("task", "model", "output")
    fits: Callable[[Task], bool] = has_risks
    essential: bool = False
    """Whether a report shows it unfolded."""

    def offers(self, control: Control, task: Task) -> bool:
        applies = {"output": has_subtypes(task), "part": has_parts(task)}
        return control in self.controls and applies.get(control, True)

    def subject(self, study: Study, view: View) -> Subject:
        """The choices that its figures depend on, in words."""
        if "task" not in self.controls:
            return {}
        entry = study.task(view.task)
        model = MODELS[view.model or entry.lead]
        named: dict[Control, tuple[str, str]] = {
            "task": ("task", entry.task.title),
            "model": ("model", model),
            "reference": ("compared_with", model),
            "output": ("subtype", subtype(entry.outputs[view.output]) if has_subtypes(entry.task) else ""),
            "part": ("population", view.part),
            "confidence": ("target", percentage(view.confidence, 0)),
        }
        return dict(pair for control, pair in named.items() if self.offers(control, entry.task))
