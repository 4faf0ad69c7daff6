"""Write the reference for the commands, the settings and Python from the code: `python -m benchmarks.reference`."""

import ast
import inspect
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import tomli_w
from pydantic.fields import FieldInfo
from typer.main import get_command

from engine import api, plugins
from engine.cli import app, options
from engine.config import AblationSettings, FitSettings, SearchSettings, Section, Settings
from engine.config.definitions import Definition
from engine.config.registry import declared, installed, table_of
from engine.evaluation.estimate import Estimate
from engine.evaluation.scores import Scores
from engine.open_study import OpenStudy
from engine.pipeline.prediction import Predictions
from engine.plugins import networks
from engine.study.manifest import ModelEntry

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
MARK = "<!-- `python -m benchmarks.reference` writes the rest of this page from the code. -->"

SHARED_OPTIONS = {
    "Reading": options.READING,
    "Cohort": options.COHORT,
    "Fitting": options.FITTING,
    "Hardware": options.HARDWARE,
}
SETTING_GROUPS = {
    "tasks": "Tasks and patients",
    "data_end": "Reading the records",
    "source_splits": "Who is tested",
    "text_model": "What the models read",
    "members": "Training",
    "device": "Hardware",
}
"""The title of each group of `Settings`, by its first field."""
RESULTS: dict[type, str] = {
    OpenStudy: "tasks task model horizons stays codes rows scores tested_rows tested_scores drivers ranked",
    ModelEntry: "summary settings weights parameters seconds",
    Scores: "logits",
    Estimate: "",
    Predictions: "table validation coverage mismatches",
}
"""What the API returns, and the members of each that users need."""


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in [header, *rows])
    return "\n".join([head, "|---" * len(header) + "|", *body])


def field_docs(cls: type) -> dict[str, str]:
    """Return the docstring under each of a class's fields, its ancestors' included."""
    docs = {}
    for ancestor in (ancestor for ancestor in reversed(cls.__mro__) if ancestor.__module__.startswith("engine.")):
        (definition,) = ast.parse(inspect.getsource(ancestor)).body
        assert isinstance(definition, ast.ClassDef)
        for statements in pairwise(definition.body):
            match statements:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    docs[name] = " ".join(text.split())
    return docs


def _options_table(parameters: Iterable[Any]) -> str:
    def row(parameter: Any) -> tuple[str, str]:
        if parameter.param_type_name == "argument":
            return f"`{_metavar(parameter)}`", parameter.help
        default = f" Default {parameter.default}." if parameter.default else ""
        return ", ".join(f"`{name}`" for name in parameter.opts + parameter.secondary_opts), parameter.help + default

    return table(["Argument", "Meaning"], map(row, parameters))


def _metavar(parameter: Any) -> str:
    return str(parameter.metavar or parameter.name.upper())


def _usage(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return _metavar(parameter) if parameter.required else f"[{_metavar(parameter)}]"
    return f"{parameter.opts[0]} {_metavar(parameter)}" if parameter.required else ""


def commands() -> Iterator[str]:
    by_name = get_command(app).commands  # type: ignore[attr-defined]
    yield table(["Command", "Does"], ((f"[`{name}`](#{name})", command.help) for name, command in by_name.items()))
    for name, command in by_name.items():
        names = {parameter.name for parameter in command.params}
        groups = [title for title, group in SHARED_OPTIONS.items() if names >= group.keys()]
        shared = {option for title in groups for option in SHARED_OPTIONS[title]}
        usage = " ".join(filter(None, map(_usage, command.params)))
        yield f"## {name}\n\n`heartgraph {name} {usage}`"
        yield _options_table(parameter for parameter in command.params if parameter.name not in shared)
        if groups:
            yield f"Shared options: {', '.join(f'[{title.lower()}](#{title.lower()}-options)' for title in groups)}."
    for title, group in SHARED_OPTIONS.items():
        yield f"## {title} options"
        yield _options_table(parameter for parameter in by_name["train"].params if parameter.name in group)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "Required"
    if field.default_factory or field.default in (None, [], {}):
        return ""
    values = field.default if isinstance(field.default, tuple | list) else [field.default]
    return ", ".join(f"`{tomli_w.dumps({'x': value}).removeprefix('x = ').strip()}`" for value in values)


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return [f"`{choice}`" for choice in get_args(annotation)]
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _allowed(field: FieldInfo) -> str:
    words = {"ge": "from", "gt": "over", "le": "to", "lt": "to under"}
    bounds = {name: getattr(rule, name) for name in words for rule in field.metadata if hasattr(rule, name)}
    return ", ".join(_choices(field.annotation)) or " ".join(f"{words[n]} {bound:,}" for n, bound in bounds.items())


def _settings_table(section: type[Section], names: Iterable[str]) -> str:
    docs = field_docs(section)

    def row(name: str) -> tuple[str, ...]:
        field = section.model_fields[name]
        key = getattr(field.validation_alias, "choices", [name])[0]
        return f"`{key}`", _default(field), _allowed(field), docs[name]

    return table(["Setting", "Default", "Allowed", "Meaning"], map(row, names))


def settings() -> Iterator[str]:
    ours = [name for name in installed() if str(declared(name).model).startswith("engine.")]
    tables = {table_of(name).replace("_", "-"): declared(name).settings for name in ours}
    tables = {name: section for name, section in tables.items() if section.model_fields}
    general = [name for name in Settings.model_fields if name not in tables]
    for start, end in pairwise([*map(general.index, SETTING_GROUPS), len(general)]):
        yield f"## {SETTING_GROUPS[general[start]]}"
        yield _settings_table(Settings, general[start:end])

    fitting = list(FitSettings.model_fields)
    yield "## Every network"
    yield "These go in the table of the network's name. The second table has each built-in network's defaults."
    yield _settings_table(FitSettings, fitting)
    fitted = {name: section.model_fields for name, section in tables.items() if issubclass(section, FitSettings)}
    rows = ([f"`[{name}]`", *(_default(fields[key]) for key in fitting)] for name, fields in sorted(fitted.items()))
    yield table(["Table", *(f"`{key}`" for key in fitting)], rows)

    others: dict[str, type[Section]] = {
        "define.NAME": Definition,
        "search": SearchSettings,
        "ablation": AblationSettings,
    }
    for name, section in (dict(sorted(tables.items(), key=lambda item: item[0] != "seqgnn")) | others).items():
        if names := [key for key in section.model_fields if key not in fitting or name not in fitted]:
            yield f"## `[{name}]`"
            yield section.__doc__ or ""
            yield _settings_table(section, names)


def _call(function: Any) -> str:
    """Return a function's parameters and defaults as a call, without the types."""
    parameters = inspect.signature(function).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"]
    return f"{function.__name__}{inspect.Signature(bare)}"


def _described(thing: Any, members: Iterable[str] | None = None) -> str:
    """Describe a function, or a class with some members: by default, those that it documents itself."""
    if not inspect.isclass(thing):
        return f"### `{thing.__name__}`\n\n```python\n{_call(thing)}\n```\n\n{inspect.getdoc(thing)}"
    docs = {name: (f"`{name}`", text) for name, text in field_docs(thing).items()}
    for name, member in inspect.getmembers_static(thing, lambda x: inspect.isfunction(x) or isinstance(x, property)):
        if member.__doc__ and not name.startswith("_"):
            docs[name] = (
                f"`{name if isinstance(member, property) else _call(member)}`",
                " ".join(member.__doc__.split()),
            )
    if members is None:
        members = [name for name in docs if name in vars(thing) or name in inspect.get_annotations(thing)]
    rows = [docs[name] for name in members]
    parts = [
        f"### `{thing.__name__}`",
        inspect.cleandoc(thing.__doc__ or ""),
        rows and table(["Member", "Meaning"], rows),
    ]
    return "\n\n".join(part for part in parts if part)


def python() -> Iterator[str]:
    yield "## `engine.api`"
    for name, function in vars(api).items():
        if inspect.isfunction(function) and function.__module__ == api.__name__ and not name.startswith("_"):
            yield _described(function)
    yield "## What it returns"
    for cls, members in RESULTS.items():
        yield _described(cls, members.split())
    for module in plugins, networks:
        yield f"## `{module.__name__}`\n\n{module.__doc__}"
        things = (getattr(module, name) for name in module.__all__)
        yield from (_described(thing) for thing in things if not get_origin(thing))


def pages() -> dict[Path, str]:
    """Return each page as it should be. A docstring's links are relative to the reference's folder."""
    written = {}
    for write in commands, settings, python:
        page = FOLDER / f"{write.__name__}.md"
        introduction = page.read_text("utf-8").partition(MARK)[0]
        body = "\n\n".join(filter(None, write()))
        written[page] = f"{introduction}{MARK}\n\n{body}\n"
    return written


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")
