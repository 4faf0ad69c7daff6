"""The command that opens the dashboard."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from engine.cli import options as o


def serve(
    study: Annotated[
        Path | None, Argument(help="A study, or a folder of them. Default: ./artifacts, or else the demo.")
    ] = None,
    port: Annotated[int | None, Option(help="Default: the first free one from 8501.")] = None,
    address: Annotated[str | None, Option(help="Default 127.0.0.1. On others, real patients need sign-in.")] = None,
    config: o.Config = None,
) -> None:
    """Open the dashboard."""
    from engine import api

    api.serve(study, port=port, address=address)
