"""The tasks, each a small declaration."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from engine.config import ModelName, Preset, Settings
from engine.errors import SettingsError


class Task(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    title: str
    event: str
    """Completes "18 in 100 …"."""
    rule: Literal["death", "return", "coded-within", "coded-next", "file"]
    days: int | None = None
    """The length of the outcome window, where there is one."""
    outputs: Literal["binary", "subtypes", "codes"] = "binary"
    icd9: tuple[str, ...] = ()
    """With `icd10`, the starts of the diagnosis codes that make up the condition."""
    icd10: tuple[str, ...] = ()
    models: tuple[ModelName, ...]
    """The models trained by default. The first one leads: its risks are the ones clinicians see."""
    preset: Preset | None = None
    """The preset that the paper protocol uses."""

    @property
    def predicted_at(self) -> str:
        return {"death": "24 hours after admission", "file": "the time in the label file"}.get(self.rule, "discharge")

    def accepts(self, model: ModelName) -> bool:
        if model == "lace":
            return self.rule in ("return", "file")
        if model == "repeat":
            return self.rule in ("coded-within", "coded-next")
        if model in ("drr", "chet"):  # they read only diagnoses, which a stay does not have on its first day
            return self.rule != "death"
        return self.outputs != "codes" or model not in ("lightgbm", "logistic")


_USUAL: tuple[ModelName, ...] = ("seqgnn", "lightgbm", "logistic", "prevalence")


def _next(condition: str, icd9: str = "", icd10: str = "") -> Task:
    return Task(
        name=f"next-{condition.replace(' ', '-')}",
        title=f"{condition.capitalize()} at the next stay",
        event=f"have {'a ' * (condition == 'heart attack')}{condition} coded if admitted again",
        rule="coded-next",
        icd9=tuple(icd9.split()),
        icd10=tuple(icd10.split()),
        models=("seqgnn", "drr", *_USUAL[1:], "repeat"),
    )


_DECLARED = [
    Task(
        name="mortality",
        title="Death in hospital",
        event="die during this stay",
        rule="death",
        models=_USUAL,
        preset="mortality",
    ),
    Task(
        name="readmission",
        title="30-day readmission",
        event="are readmitted within 30 days",
        rule="return",
        days=30,
        models=(*_USUAL, "lace"),
        preset="readmission",
    ),
    Task(
        name="heart-failure",
        title="Heart failure within a year",
        event="are admitted with heart failure within a year",
        rule="coded-within",
        days=365,
        models=(*_USUAL, "repeat"),
        preset="diagnosis",
    ),
    Task(
        name="heart-failure-subtypes",
        title="Heart-failure subtypes within a year",
        event="are admitted with this subtype within a year",
        rule="coded-within",
        days=365,
        outputs="subtypes",
        models=("seqgnn", "prevalence", "repeat"),
        preset="diagnosis",
    ),
    Task(
        name="next-diagnoses",
        title="Diagnoses at the next stay",
        event="have this diagnosis coded if admitted again",
        rule="coded-next",
        outputs="codes",
        models=("drr", "prevalence", "repeat"),
    ),
    _next("heart failure"),
    _next("diabetes", "249 250", "E08 E09 E10 E11 E13"),
    _next("heart attack", "410", "I21 I22"),
    _next("hypertension", "401 402 403 404 405", "I10 I11 I12 I13 I15 I16 I1A"),
    _next("arrhythmia", "427", "I46 I47 I48 I49"),
]
DEFAULT_TASKS = ["mortality", "readmission", "heart-failure"]


def built_in_tasks(settings: Settings) -> dict[str, Task]:
    codes = {"icd9": tuple(settings.heart_failure_icd9), "icd10": tuple(settings.heart_failure_icd10)}
    return {task.name: task.model_copy(update=codes) if "heart-failure" in task.name else task for task in _DECLARED}


def label_task(name: str) -> Task:
    return Task(name=name, title=name, event=f"have the outcome {name}", rule="file", models=_USUAL)


def chosen_tasks(settings: Settings) -> list[Task]:
    """The tasks that the settings ask for, each with the models to train on it."""
    known = built_in_tasks(settings)
    names = settings.tasks or ([] if settings.labels else DEFAULT_TASKS)
    if settings.labels:
        name = settings.labels.name.removesuffix(".gz").rsplit(".", 1)[0]
        if name in known:
            raise SettingsError(f"A label file's name becomes its task's, and {name} is built in. Rename the file.")
        known[name] = label_task(name)
        names = [*names, name]
    if unknown := [name for name in names if name not in known]:
        raise SettingsError(f"There is no task {unknown[0]}. Choose from {', '.join(known)}, or give --labels FILE.")
    tasks = [known[name] for name in dict.fromkeys(names)]
    if settings.protocol == "paper" and len({task.preset is None for task in tasks}) > 1:
        raise SettingsError("The papers' protocols differ. Train next-* tasks and label files in a study of their own.")
    return _with_models(tasks, settings) if settings.models else tasks


def _with_models(tasks: list[Task], settings: Settings) -> list[Task]:
    fitting = {task: tuple(filter(task.accepts, dict.fromkeys(settings.models))) for task in tasks}
    for model in settings.models:
        if not any(model in models for models in fitting.values()):
            names = ", ".join(task.name for task in tasks)
            raise SettingsError(f"The model {model} cannot predict {names}. Choose another --task or --model.")
    for task, models in fitting.items():
        if not models and (settings.tasks or settings.labels):
            raise SettingsError(f"None of the chosen models can predict {task.name}. Add --model {task.models[0]}.")
    return [task.model_copy(update={"models": models}) for task, models in fitting.items() if models]
