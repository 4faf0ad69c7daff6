"""Models are plug-ins. Each is declared under the entry-point group `heartgraph.models`, and ours are no exception."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from pydantic import BaseModel

from engine.config.section import Section
from engine.config.settings import COMMAND_KEYS, Settings
from engine.config.tasks import Task
from engine.errors import SettingsError

GROUP = "heartgraph.models"
registered: dict[str, "Declaration"] = {}
"""The models that this process has declared itself, as a notebook does. Each job takes them to its worker."""


class About(BaseModel, frozen=True):
    """What a study keeps of a declaration, so that its pages need no plug-in."""

    title: str
    phrase: str
    inputs: str
    complexity: int | None = None
    parts: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """A model, as far as it can be known without importing it."""

    title: str
    """Its name on the pages."""
    inputs: str
    """What it reads, in a clinician's words."""
    model: str | type = ""
    """Its class, or `module:Class`, which is imported only to fit or to score."""
    parts: tuple[str, ...] = ()
    """In place of a class: the models whose logits it averages, with weights fitted out of fold."""
    serves: Callable[[Task], bool] = lambda task: True
    """Whether it can predict a task, from properties such as `binary`, `ranked` and `before_discharge`."""
    hazards: bool = False
    """Whether it also serves tasks with several horizons, for which its loss must use `Examples.loss_weights`."""
    settings: type[Section] = Section
    """The class of its settings: a `Section`, or for a network a `FitSettings`. The model gets them as `self.own`."""
    table: str = ""
    """The table of the configuration that holds its settings. By default, its name."""
    preset: Callable[[Settings, Task], dict[str, Any]] = lambda settings, task: {}
    """Published settings for a task. They replace the defaults, and the user's own replace them."""
    grid: Mapping[str, list[Any]] = field(default_factory=dict)
    """The values of its settings that `heartgraph search` tries, unless it is given others."""
    phrase: str = ""
    """Its name within a sentence, for a reader who has not met it. By default, its title."""
    complexity: int | None = None
    """For a simple model that others should beat: its place, from 0 for the training rate to 4 for boosted trees."""
    bedside: bool = False
    """Whether it is a published table of points: a `PointsScore`, whose missing inputs a study reports."""

    def predicts(self, task: Task) -> bool:
        return self.serves(task) and (self.hazards or not task.horizons)

    @property
    def about(self) -> About:
        phrase = self.phrase or self.title
        return About(title=self.title, phrase=phrase, inputs=self.inputs, complexity=self.complexity, parts=self.parts)


def installed() -> list[str]:
    """The models' names. No plug-in is imported."""
    return sorted({*entry_points(group=GROUP).names, *registered})


@cache
def declared(name: str) -> Declaration:
    """A model's declaration. Only an installed package, or the running program, can put code behind a name."""
    if name in registered:
        return registered[name]
    points = {point.value: point for point in entry_points(group=GROUP, name=name)}
    if not points:
        choices = f"choose from {', '.join(names)}" if (names := installed()) else "install HeartGraph again"
        raise SettingsError(f"There is no model {name}. Install the package that provides it, or {choices}.")
    if len(points) > 1:
        raise SettingsError(f"Several packages provide the model {name}: {', '.join(points)}. Uninstall all but one.")
    (point,) = points.values()
    try:
        declaration = point.load()
    except Exception as error:  # a plug-in can fail in any way
        raise SettingsError(f"The model {name} cannot be loaded from {point.value}: {error!r}.") from error
    if not isinstance(declaration, Declaration) or bool(declaration.model) == bool(declaration.parts):
        raise SettingsError(f"The model {name} points to {point.value}, which is no Declaration with a `model`.")
    return _well_named(name, declaration)


def register(name: str, declaration: Declaration) -> None:
    """Declare a model for as long as this program runs. Declaring it again replaces it."""
    if name in entry_points(group=GROUP).names:
        raise SettingsError(f"An installed package already provides the model {name}. Choose another name.")
    if not isinstance(declaration, Declaration) or bool(declaration.model) == bool(declaration.parts):
        raise SettingsError(f"The model {name} needs a Declaration with a `model`.")
    adopt({name: _well_named(name, declaration)})


def adopt(declarations: Mapping[str, Declaration]) -> None:
    """Take on models that have been `registered`, here or in another process."""
    if declarations:
        registered.update(declarations)
        declared.cache_clear()


def _well_named(name: str, declaration: Declaration) -> Declaration:
    table = (declaration.table or name).replace("-", "_")
    built_in = Settings.model_fields.get(table)
    taken = (
        built_in.annotation is not declaration.settings
        if built_in
        else table in {*COMMAND_KEYS, *dir(Settings), "task", "model"}
    )
    if taken or not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        raise SettingsError(f"A model cannot be called {name}. Use lower-case letters, and the name of no setting.")
    return declaration


def providers(names: Iterable[str]) -> dict[str, str]:
    """The packages that these models come from, with their versions."""
    wanted = set(names)
    return {
        point.dist.name: point.dist.version
        for point in entry_points(group=GROUP)
        if point.dist and point.name in wanted
    }


def table_of(name: str) -> str:
    return (declared(name).table or name).replace("-", "_")


def model_settings(name: str, settings: Settings, task: Task) -> Section:
    """A model's settings for one task: what the user chose, over any preset, over the defaults."""
    declaration, given = declared(name), getattr(settings, table_of(name), {})
    chosen = given.model_dump(exclude_unset=True) if isinstance(given, Section) else given
    return declaration.settings.checked(declaration.preset(settings, task) | chosen, table_of(name))


def checked_tables(settings: Settings) -> Settings:
    """Refuse unknown models, and hold each plug-in's table to its declaration."""
    for name in settings.models:
        declared(name)
    tables = {}
    for table, values in (settings.model_extra or {}).items():
        names = [name for name in [*settings.models, *installed()] if name.replace("-", "_") == table]
        names += [name for name in settings.models if table_of(name) == table]
        if not names or table_of(names[0]) != table:
            where = f"those of {names[0]} go under [{table_of(names[0])}]" if names else "no such setting or model"
            raise SettingsError(f"Bad setting. {table}: {where}. See docs/reference/settings.md.")
        tables[table] = declared(names[0]).settings.checked(values, table).model_dump(mode="json", exclude_unset=True)
    return settings.model_copy(update=tables)
