"""Commands that inspect, map, simulate and download records."""

from json import dumps
from pathlib import Path
from shlex import quote
from typing import Annotated

from typer import Argument, Context, Option

from engine.cli import options as o

_SHAPES = "clinic for MIMIC's tables, hospital for an export with a present day, or paper for timing."


@o.also_takes(o.READING | o.COHORT)
def inspect(
    context: Context,
    data: o.Data,
    json: Annotated[bool, Option("--json", help="Print everything as JSON, for a script.")] = False,
    task: o.Tasks = None,
    config: o.Config = None,
    **_: object,
) -> None:
    """Count patients, stays and labels, and show every row set aside, with the reason."""
    from engine import api
    from engine.cli.tables import show_inspection

    counts = api.inspect(**o.given(context))
    if json:
        print(dumps(counts, indent=2))
    else:
        show_inspection(counts)


def draft_mapping(
    context: Context,
    data: o.Data,
    out: Annotated[Path | None, Option(help="The file to write. Default: mapping.toml in DATA, or here.")] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Draft a mapping of any export from its names and values, and mark what is left to decide."""
    from engine import api

    draft = api.map(o.as_typed(context, data), out, overwrite=overwrite)
    option = "" if draft.found_by_itself else f" --mapping {quote(str(draft.file))}"
    print(f"Wrote {draft.file}. Lines marked as guessed: {draft.guesses}. Marked DECIDE: {draft.undecided}.")
    print(f"Edit it, then: heartgraph inspect {quote(data)}{option}")


def simulate(
    context: Context,
    out: Annotated[Path, Argument(help="A new folder.")],
    patients: Annotated[int, Option(help="How many patients.")] = 2000,
    shape: Annotated[str, Option(help=_SHAPES)] = "clinic",
    today: Annotated[str | None, Option(help="A hospital's last day, such as 2026-06-05. Default: now.")] = None,
    as_of: Annotated[str | None, Option(help="Export the same hospital as it stood at this earlier time.")] = None,
    years: Annotated[float | None, Option(help="The years that a hospital's export covers. Default 3.")] = None,
    drift: Annotated[list[str] | None, Option(help="A change, such as readmission=2 or urea=1.3. Repeatable.")] = None,
    drift_from: Annotated[str | None, Option(help="The date of the change. Default: halfway.")] = None,
    seed: Annotated[int | None, Option(help="Another seed gives other patients. Default 0.")] = None,
    config: o.Config = None,
) -> None:
    """Write synthetic patients as MIMIC-shaped files or a hospital's export, with their true risks."""
    from engine import api
    from engine.config import load_settings

    options = o.given(context)
    options["seed"] = load_settings(options.pop("config", None), seed=seed).seed
    api.simulate(**options)
    wrote = f"{patients:,} synthetic patients"
    if as_of:
        wrote = f"those of {wrote} who had come by then"
    print(f"Wrote {wrote}. Next: heartgraph train {out} --out artifacts/{out.name}-study")


def download(
    name: Annotated[str, Argument(help="mimic3-demo or mimic4-demo.")],
    out: Annotated[Path, Argument(help="The folder to put it in.")],
) -> None:
    """Fetch an open MIMIC demo from PhysioNet, and check it against the published checksums."""
    from engine import api

    api.download(name, out)
    print(f"Downloaded {name} (ODbL 1.0). Next: heartgraph inspect {out}")
