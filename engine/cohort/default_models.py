"""The models that each task is trained with."""

from collections.abc import Iterable

from engine.config import Settings
from engine.config.registry import declared
from engine.config.tasks import Task
from engine.errors import SettingsError


def _defaults(task: Task) -> list[str]:
    if task.ranked:
        return [*["code-blend"] * (task.paper is None), "drr", "prevalence", "repeat"]
    if not task.binary:
        return ["seqgnn", "prevalence", "repeat"]
    blend, lace = ["blend"] * (task.paper is None), ["lace"] * task.counts_return
    return [*blend, "seqgnn", *["drr"] * task.next_stay, "lightgbm", "logistic", "prevalence", *lace, "repeat"]


def _serving(task: Task, models: Iterable[str]) -> tuple[str, ...]:
    """Those that can predict the task, each followed by its parts."""
    groups = [(model, *declared(model).parts) for model in models]
    able = [group for group in groups if all(declared(model).serves(task) for model in group)]
    return tuple(dict.fromkeys(model for group in able for model in group))


def with_models(tasks: list[Task], settings: Settings) -> list[Task]:
    """Each task with the chosen models, or else its default ones. A default task that none can serve is left out."""
    chosen = {task: _serving(task, settings.models or _defaults(task)) for task in tasks}
    for model in settings.models:
        if not any(model in models for models in chosen.values()):
            names = ", ".join(task.name for task in tasks)
            raise SettingsError(f"The model {model} cannot predict {names}. Choose another --task or --model.")
    for task, models in chosen.items():
        if not models and (settings.tasks or settings.labels or settings.define):
            raise SettingsError(f"None of the chosen models can predict {task.name}. Add --model {_defaults(task)[0]}.")
    return [task.model_copy(update={"models": models}) for task, models in chosen.items() if models]
