"""The command that writes a study's models without its patients."""

from pathlib import Path
from typing import Annotated

from typer import Option

from engine.cli import options as o


def share(
    study: o.StudyFolder,
    out: Annotated[Path, Option(help="A new folder.")],
    overwrite: o.Overwrite = False,
    config: o.Config = None,
) -> None:
    """Write a study's models without any patient's rows, for another site to predict with."""
    from engine import api

    shared = api.share(study, out, overwrite=overwrite)
    print(f"Wrote the models {shared.models_id} to {out}, with no patient's rows.")
    if not shared.synthetic:
        print("Weights can still disclose something of the training patients: read Sharing in docs/deployment.md.")
    print(f"Next: heartgraph predict {out} DATA --out risks.csv")
