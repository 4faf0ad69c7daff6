"""A section: one question about a study, answered in blocks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from engine.analysis.groupings import groupings_of, subtype_name
from engine.analysis.held_out import HeldOutPredictions, held_out
from engine.analysis.publication import WITHHELD
from engine.analysis.view import View, has_parts
from engine.config.tasks import Task
from engine.research.blocks import Blank, Block, Subject, Text, cautions
from engine.study.reader import Study
from engine.wording import counted, percentage

__all__ = ["Section", "View", "estimable", "sample_size"]

Control = Literal["task", "model", "reference", "output", "part", "grouping", "threshold", "confidence", "programme"]
Blocks = Callable[[Study, View], list[Block]]


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Blocks
    controls: tuple[Control, ...] = ("task", "model", "output")
    fits: Callable[[Task], bool] = lambda task: not task.ranked
    """Whether the section suits a task. By default it needs every row's risks, which a ranking task does not store."""
    essential: bool = False
    """Whether a report shows it unfolded."""
    needs: Callable[[Study], bool] = lambda _: True
    """Whether a study has what the section shows, such as repeats."""

    def suits(self, study: Study, task: str) -> bool:
        return self.needs(study) and self.fits(study.task(task).task)

    def offers(self, control: Control, task: Task) -> bool:
        applies = {"output": task.has_subtypes, "part": has_parts(task)}
        return control in self.controls and applies.get(control, True)

    def in_full(self, study: Study, view: View) -> list[Block]:
        """The blocks for a reader who cannot choose: those of every grouping, with no sentence repeated."""
        groupings = groupings_of(study) if "grouping" in self.controls else [view.grouping]
        blocks = [block for name in groupings for block in self.blocks(study, replace(view, grouping=name))]
        return [
            block for place, block in enumerate(blocks) if not (isinstance(block, Text) and block in blocks[:place])
        ]

    def subject(self, study: Study, view: View) -> Subject:
        """The reader's choices that the section depends on, in words."""
        if "task" not in self.controls:
            return {}
        entry = study.task(view.task)
        model = study.model(view.task, view.model).about.title
        named: dict[Control, tuple[str, str]] = {
            "task": ("task", entry.task.title),
            "model": ("model", model),
            "reference": ("compared_with", model),
            "output": ("subtype", subtype_name(entry.outputs[view.output]) if entry.task.has_subtypes else ""),
            "part": ("population", view.part),
            "confidence": ("target", percentage(view.confidence, 0)),
        }
        if view.programme_start:
            named["programme"] = "programme_start", view.programme_start.isoformat()
        return dict(pair for control, pair in named.items() if self.offers(control, entry.task))


def sample_size(predictions: HeldOutPredictions) -> str:
    patients, events = predictions.sample.patients.count, predictions.sample.events
    rows = counted(len(predictions.labels), "prediction")
    size = f"{rows} for {counted(patients, 'patient')}, with {counted(events, 'event')}."
    return (
        f"{size} They are weighted to stand in for the censored." if (predictions.patients.weights > 1).any() else size
    )


def estimable(title: str) -> Callable[[Callable[[Study, View, HeldOutPredictions], list[Block]]], Blocks]:
    """Decorate a section so that it gets the held-out predictions, and is a `Blank` if they are too few to score."""

    def guard(blocks: Callable[[Study, View, HeldOutPredictions], list[Block]]) -> Blocks:
        def guarded(study: Study, view: View) -> list[Block]:
            predictions = held_out(study, view)
            sample = predictions.sample
            if study.masked and predictions.has_small_count:
                return [Blank(title, sample.reason or WITHHELD)]
            if sample.reason:
                return [Blank(title, f"{sample.reason} Held out: {sample_size(predictions)}")]
            return [*cautions([sample.caution]), *blocks(study, view, predictions)]

        return guarded

    return guard
