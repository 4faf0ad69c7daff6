"""The commands that write a study's models without its patients."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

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


def recalibrate(
    context: Context,
    study: o.StudyFolder,
    data: o.Data,
    out: Annotated[Path, Option(help="A new folder.")],
    task: o.Tasks = None,
    since: Annotated[str | None, Option(help="Use only predictions from this date on, such as 2026-01-01.")] = None,
    other_site: Annotated[
        bool, Option("--other-site", help="For shared models: no stay here can be one that they learnt from.")
    ] = False,
    labels: o.Labels = None,
    data_end: o.DataEnd = None,
    date_order: o.DateOrder = None,
    mapping: o.Mapping = None,
    text_model: Annotated[str | None, Option(help="Where the study's text model is now, if it has moved.")] = None,
    device: o.Device = None,
    jobs: o.Jobs = None,
    overwrite: o.Overwrite = False,
    config: o.Config = None,
) -> None:
    """Fit a study's calibration to another site or period, and show before and after on other patients there."""
    from engine import api
    from engine.cli.tables import show_recalibration

    models = api.recalibrate(**o.given(context))
    show_recalibration(models)
    print(f"Wrote the models {models.models_id} to {out}. Next: heartgraph predict {out} DATA --out risks.csv")
