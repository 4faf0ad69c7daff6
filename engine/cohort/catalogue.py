"""The tasks on offer, from definitions and label files, and the tasks and models that a run chooses."""

import tomllib
from collections.abc import Iterable
from functools import cache, reduce
from operator import or_
from pathlib import Path
from typing import get_args

from engine.config import Section, Settings
from engine.config.definitions import Codes, Definition, Event
from engine.config.registry import declared
from engine.config.tasks import Paper, Population, Task, horizon_words, window_words
from engine.errors import SettingsError

REGISTRY_TASK = "survival"
"""A registry's default task."""
_EVENT_WORDS = {
    "death": "die",
    "death-in-hospital": "die in hospital",
    "readmission": "are readmitted",
    "unplanned-readmission": "have an unplanned readmission",
}
_CONDITIONS = {"heart-failure": "heart failure", "each-subtype": "this subtype", "each-diagnosis": "this diagnosis"}


class _BuiltIn(Section):
    default: list[str]
    define: dict[str, Definition]
    paper: dict[str, Paper]


@cache
def _built_in() -> _BuiltIn:
    return _BuiltIn.model_validate(tomllib.loads(Path(__file__).with_name("built_in.toml").read_text("utf-8")))


def _condition(codes: Codes) -> str:
    return f"a diagnosis in {codes}".replace("; ", " or ")


def _outcome_words(definition: Definition) -> str:
    """Word an outcome to follow "patients who", such as "die or are readmitted within 30 days"."""
    events = [_EVENT_WORDS[part] for part in definition.outcome if part in _EVENT_WORDS]
    coded = [part for part in definition.outcome if part not in _EVENT_WORDS]
    conditions = " or ".join(_condition(part) if isinstance(part, Codes) else _CONDITIONS[part] for part in coded)
    if definition.next_stay:
        return f"have {conditions} coded if admitted again"
    if not definition.longest:
        return "die during this stay"
    what = " or ".join([*events, f"are admitted with {conditions}"] if coded else events)
    return _in_window(what, definition)


def _in_window(what: str, definition: Definition) -> str:
    span = window_words(definition.longest or 0)
    if definition.at == "daily at home":
        return f"{what} within the next {span.removeprefix('a ')}"
    return f"{what} within {span}" if definition.at == "discharge" else f"{what} by {span} after discharge"


def _population(definition: Definition, settings: Settings) -> Population | None:
    chosen = definition.population or settings.population
    if isinstance(chosen, Codes):
        return Population(condition=_condition(chosen), codes=chosen)
    return None if chosen == "all" else Population(condition="heart failure", codes=settings.heart_failure)


def defined_task(name: str, definition: Definition, settings: Settings) -> Task:
    """Return a definition's task, with all that it takes from the settings filled in."""
    outcome = definition.outcome
    heart_failure = [part for part in outcome if part in ("heart-failure", "each-subtype")]
    conditions = [part for part in outcome if isinstance(part, Codes)]
    conditions += [settings.heart_failure for _ in heart_failure]
    outputs = "codes" if "each-diagnosis" in outcome else "subtypes" if "each-subtype" in outcome else "binary"
    title, event = definition.title or name, definition.event
    if definition.horizons:  # the user's words name no window, since they serve every horizon
        title, event = title + horizon_words(definition.horizons[-1]), event and _in_window(event, definition)
    return Task.model_validate(
        {
            "name": name,
            "title": title,
            "event": event or _outcome_words(definition),
            "at": definition.at if definition.hours is None else "admission",
            "hours": definition.hours or 0,
            "events": [part for part in outcome if part in get_args(Event)],
            "codes": reduce(or_, conditions) if conditions else None,
            "days": definition.longest,
            "horizons": definition.horizons,
            "next_stay": definition.next_stay,
            "outputs": outputs,
            "about_heart_failure": len(heart_failure) == len(outcome),
            "population": _population(definition, settings),
        }
    )


def label_task(name: str) -> Task:
    return Task(name=name, title=name, event=f"have the outcome {name}", at="given")


def label_name(file: Path) -> str:
    """Return the name of a label file's task."""
    return file.name.removesuffix(".gz").rsplit(".", 1)[0]


def label_files(files: list[Path], tasks: list[Task]) -> dict[str, Path]:
    """Return each label task's file, found by name. A lone file serves a lone task, whatever it is called."""
    wanted = [task.name for task in tasks if task.from_file]
    if len(files) == len(wanted) == 1:
        return {wanted[0]: files[0]}
    return {label_name(file): file for file in files if label_name(file) in wanted}


def _under_paper(task: Task) -> Task | None:
    """Return the task as its paper has it, if one does. A label file takes only the DRR paper's splits."""
    paper = Paper(name="drr") if task.from_file else _built_in().paper.get(task.name)
    if paper is None:
        return None
    return task.model_copy(update={"paper": paper, "population": None, "at": "end" if paper.whole_stay else task.at})


def _catalogue(settings: Settings) -> dict[str, Task | None]:
    """Return every task by name, with None for one that the protocol does not have."""
    definitions = _built_in().define
    if taken := [name for name in settings.define if name in definitions]:
        raise SettingsError(f"The task {taken[0]} is built in. Give [define.{taken[0]}] another name.")
    tasks = {
        name: defined_task(name, definition, settings) for name, definition in (definitions | settings.define).items()
    }
    for name in map(label_name, settings.labels):
        if name in tasks:
            other = "built in" if name in definitions else "already the name of another task"
            raise SettingsError(f"A label file's name becomes its task's, and {name} is {other}. Rename the file.")
        tasks[name] = label_task(name)
    return {name: _under_paper(task) if settings.protocol == "paper" else task for name, task in tasks.items()}


def offered_tasks(settings: Settings) -> dict[str, Task]:
    """Return the built-in tasks, the defined ones and those of label files, by name."""
    return {name: task for name, task in _catalogue(settings).items() if task}


def chosen_tasks(settings: Settings) -> list[Task]:
    """List the tasks that the settings name. If they name none, list the user's own, or else the default ones."""
    catalogue, labelled = _catalogue(settings), [label_name(file) for file in settings.labels]
    tasks = []
    for name in dict.fromkeys([*(settings.tasks or settings.define), *labelled] or _built_in().default):
        if name not in catalogue:
            raise SettingsError(
                f"There is no task {name}. Choose from {', '.join(catalogue)}, give --labels FILE, "
                f"or declare it as [define.{name}] in the --config file."
            )
        if (task := catalogue[name]) is None:
            raise SettingsError(f"Neither paper has the task {name}. Drop --protocol paper, or choose another --task.")
        tasks.append(task)
    if len({task.follows_seqgnn_paper for task in tasks}) > 1:
        raise SettingsError("The papers' protocols differ. Train next-* tasks and label files in a study of their own.")
    return with_models(tasks, settings)


def discharge_task(task: Task, among: Iterable[Task]) -> Task | None:
    """Return the first of some tasks that asks at discharge what `task` asks."""

    def question(asked: Task) -> list[object]:
        return [set(asked.events), asked.codes, asked.days, asked.next_stay, asked.outputs, asked.population]

    return next((other for other in among if other.at == "discharge" and question(other) == question(task)), None)


def trained_tasks(settings: Settings) -> list[Task]:
    """List the chosen tasks and then, for each at home, the same question at discharge, which it is judged against."""
    tasks, offered = chosen_tasks(settings), offered_tasks(settings)
    for task in [task for task in tasks if task.at_home]:
        if discharge_task(task, tasks):
            continue
        changes = {"at": "discharge", "title": f"{task.title}, at discharge", "event": None}
        definition, name = (_built_in().define | settings.define)[task.name], f"{task.name}-at-discharge"
        if not (twin := discharge_task(task, offered.values())) and name in offered:
            raise SettingsError(f"{name} is the name of the rival of {task.name}. Give [define.{name}] another name.")
        tasks += with_models([twin or defined_task(name, definition.model_copy(update=changes), settings)], settings)
    return tasks


def _default_models(task: Task) -> list[str]:
    """List the models that a task gets unless others are chosen. The first is the main one."""
    blends = task.paper is None
    if task.ranked:
        wanted = {"code-blend": blends, "drr": True, "prevalence": True}
    elif task.binary:
        wanted = {"blend": blends, "seqgnn": True, "drr": task.next_stay, "lightgbm": True, "logistic": True}
        wanted |= {"cox": True, "prevalence": True, "lace": task.counts_return, "news2": blends}
        wanted |= {"maggic": task.at == "discharge" and task.events == ("death",) and not task.codes}
    else:
        wanted = {"seqgnn": True, "prevalence": True}
    return [*(model for model in wanted if wanted[model]), "repeat"]


def _able_models(task: Task, models: Iterable[str]) -> tuple[str, ...]:
    """Return the models that can predict the task, each followed by its parts."""
    groups = [(model, *declared(model).parts) for model in models]
    able = [group for group in groups if all(declared(model).predicts(task) for model in group)]
    return tuple(dict.fromkeys(model for group in able for model in group))


def with_models(tasks: list[Task], settings: Settings) -> list[Task]:
    """Return each task with the chosen models, or else its default ones. A default task that none serves is dropped."""
    chosen = {task: _able_models(task, settings.models or _default_models(task)) for task in tasks}
    for model in settings.models:
        if not any(model in models for models in chosen.values()):
            names = ", ".join(task.name for task in tasks)
            raise SettingsError(f"The model {model} cannot predict {names}. Choose another --task or --model.")
    for task, models in chosen.items():
        if not models and (settings.tasks or settings.labels or settings.define):
            raise SettingsError(
                f"None of the chosen models can predict {task.name}. Add --model {_default_models(task)[0]}."
            )
    return [task.model_copy(update={"models": models}) for task, models in chosen.items() if models]
