"""The `heartgraph` command. Modules here import the engine inside their commands, so that `--help` is instant."""

import errno
import signal
import sys
from collections.abc import Callable

import typer

from engine.cli import data, experiments, report, serve, studies
from engine.errors import HeartGraphError

app = typer.Typer(
    help="From hospital records to calibrated heart-failure risks. Research software, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which may be patient data
)
_COMMANDS: list[Callable[..., None]] = [
    data.inspect,
    studies.train,
    studies.predict,
    serve.serve,
    report.report,
    experiments.search,
    experiments.ablate,
    data.simulate,
    data.download,
]
for command in _COMMANDS:
    app.command()(command)


def main() -> None:
    # A job scheduler's polite kill then unwinds like Ctrl-C, and scratch files with patient data are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except HeartGraphError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: the machine ran out of memory. Run again with fewer --jobs; finished work is kept.")
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            sys.exit("Error: the disk is full. Free some space and run the same command again; finished work is kept.")
        sys.exit(f"Error: {error}. Check the path and its permissions.")
