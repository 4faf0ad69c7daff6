"""Commands about records."""

from json import dumps
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from engine.cli import options as o


def inspect(
    context: Context,
    data: o.Data,
    json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    task: o.Tasks = None,
    labels: o.Labels = None,
    population: o.Population = None,
    protocol: o.Protocol = None,
    data_end: o.DataEnd = None,
    date_order: o.DateOrder = None,
    config: o.Config = None,
) -> None:
    """Count patients, stays and labels, and show every row set aside, with the reason."""
    from engine import api
    from engine.cli.tables import show_inspection

    counts = api.inspect(**o.given(context))
    if json:
        print(dumps(counts, indent=2))
    else:
        show_inspection(counts)


def simulate(
    context: Context,
    out: Annotated[Path, Argument(help="A new folder.")],
    patients: Annotated[int, Option(help="How many.")] = 2000,
    shape: Annotated[str, Option(help="clinic, or paper for timing at the SeqGNN paper's size.")] = "clinic",
    seed: o.Seed = None,
    config: o.Config = None,
) -> None:
    """Write synthetic patients as MIMIC-shaped files, with their true risks."""
    from engine import api
    from engine.config import load_settings

    api.simulate(out, patients, seed=load_settings(o.given(context).get("config"), seed=seed).seed, shape=shape)
    print(f"Wrote {patients:,} synthetic patients. Next: heartgraph train {out} --out artifacts/{out.name}-study")


def download(
    name: Annotated[str, Argument(help="mimic3-demo or mimic4-demo.")],
    out: Annotated[Path, Argument(help="The folder to put it in.")],
) -> None:
    """Fetch an open MIMIC demo from PhysioNet, and check it against the published checksums."""
    from engine import api

    api.download(name, out)
    print(f"Downloaded {name} (ODbL 1.0). Next: heartgraph inspect {out}")
