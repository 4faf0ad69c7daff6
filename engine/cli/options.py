"""The options that several commands share. Each is None unless given, so that a configuration file can set it."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option


def _defaults_from(context: typer.Context, file: Path | None) -> Path | None:
    """Read `--config`, and make its values the defaults of the command's other options."""
    if file:
        from engine.config import COMMAND_KEYS, read_config

        context.meta["config"] = values = read_config(file)
        context.default_map = {key: value for key, value in values.items() if key in COMMAND_KEYS}
    return file


def as_typed(context: typer.Context, data: str) -> str:
    """Return `DATA` with the password that `main` took out of it."""
    return str((context.obj or {}).get(data, data))


def given(context: typer.Context) -> dict[str, Any]:
    """The command's arguments and options, as keywords for the function in `engine.api`."""
    params = context.params | {"config": context.meta.get("config")}
    if "data" in params:
        params["data"] = as_typed(context, context.params["data"])
    return {name: value for name, value in params.items() if value not in (None, (), [])}


Data = Annotated[
    str, Argument(help="A folder, file or database URL of records: MIMIC, OMOP, MEDS, FHIR or a clinic's own.")
]
StudyFolder = Annotated[Path, Argument(help="A study made by `train`.")]
Config = Annotated[
    Path | None, Option(help="A TOML file of options and settings.", callback=_defaults_from, is_eager=True)
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is already there.")]
Tasks = Annotated[
    list[str] | None,
    Option(help="A built-in task, such as readmission, or a defined one; `inspect` lists them. Repeatable."),
]
Models = Annotated[
    list[str] | None,
    Option(help="A model, such as blend, seqgnn, lightgbm or a plug-in's. The first one leads. Repeatable."),
]
Without = Annotated[
    list[str] | None,
    Option(help="A test, drug, diagnosis or kind of record that no model may read, such as lactate. Repeatable."),
]
DateOrder = Annotated[str | None, Option(help="dmy or mdy, where dates could be read either way.")]
Seed = Annotated[int | None, Option(help="Seeds the members and, unless --split-seed is given, the split. Default 0.")]

READING: dict[str, Any] = {
    "labels": Annotated[
        list[Path] | None, Option(help="A file of subject_id, prediction_time and boolean_value. Repeatable.")
    ],
    "data_end": Annotated[
        str | None, Option(help="When follow-up ends, such as 2026-12-31. Default: the latest event.")
    ],
    "date_order": DateOrder,
    "time_zone": Annotated[
        str | None, Option(help="The hospital's, such as America/New_York. Default: the records', or this computer's.")
    ],
    "mapping": Annotated[
        Path | None, Option(help="A TOML file that describes the tables, or names tests. Default: DATA/mapping.toml.")
    ],
}
COHORT: dict[str, Any] = {
    "population": Annotated[str | None, Option(help="Who is judged and listed first: heart-failure (default) or all.")],
    "learn_from": Annotated[str | None, Option(help="Who trains the models: all adults (all, default) or population.")],
    "protocol": Annotated[str | None, Option(help="prospective (default), or paper for the papers' hindsight rules.")],
    "sample": Annotated[
        int | None,
        Option(help="Draw this many patients, or 0 for all. Default: all, but the DRR paper's protocol draws 10,000."),
    ],
    "split": Annotated[
        str | None,
        Option(help="Who is tested: random (default), time:DATE, site:NAME, or a file of subject_id and split."),
    ],
    "split_seed": Annotated[int | None, Option(help="Seeds the split alone. Default: --seed.")],
    "label_days": Annotated[
        int | None, Option(help="For --labels under a time split: the most days until a prediction's outcome is known.")
    ],
}
FITTING: dict[str, Any] = {
    "epochs": Annotated[int | None, Option(help="The most epochs a member trains for. Default 100.")],
    "source_splits": Annotated[
        bool | None, Option("--source-splits", help="Use a MEDS data set's own patient splits.")
    ],
    "text_model": Annotated[str | None, Option(help="A sentence-transformer's hub name, a local folder, or none.")],
    "scheduler": Annotated[str | None, Option(help="The address of a Dask scheduler to run the jobs on.")],
    "seed": Seed,
}
HARDWARE: dict[str, Any] = {
    "device": Annotated[str | None, Option(help="auto (default), cpu, cuda or cuda:N.")],
    "jobs": Annotated[int | None, Option(help="Jobs at once. Default: one a core, and one for small work.")],
}

Command = Callable[..., None]


def also_takes(shared: dict[str, Any]) -> Callable[[Command], Command]:
    """Give a command these options in place of its `**_`. It passes them on with `given`."""

    def add(command: Any) -> Command:
        *parameters, rest = inspect.signature(command).parameters.values()
        parameters += [
            rest.replace(name=name, kind=rest.KEYWORD_ONLY, default=None, annotation=option)
            for name, option in shared.items()
        ]
        command.__signature__ = inspect.Signature(parameters)
        with_options: Command = command
        return with_options

    return add
