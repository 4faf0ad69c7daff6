"""The `heartgraph` command. Modules here import the engine inside their commands, so that `--help` is instant."""

import errno
import os
import signal
import sys

import typer

from engine.address_space import require_address_space
from engine.cli import experiment_commands, record_commands, study_commands
from engine.database_url import without_password
from engine.errors import HeartGraphError
from engine.scratch import scratch

app = typer.Typer(
    help="From hospital records to calibrated heart-failure risks. Research software, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    callback=require_address_space,
    pretty_exceptions_enable=False,  # they print local variables, which may be patient data
)
app.command("map")(record_commands.draft_mapping)
for command in (
    record_commands.inspect,
    study_commands.train,
    study_commands.predict,
    study_commands.share,
    study_commands.monitor,
    study_commands.recalibrate,
    study_commands.serve,
    study_commands.report,
    study_commands.export,
    study_commands.rows,
    study_commands.add_scores,
    study_commands.remove_scores,
    experiment_commands.search,
    experiment_commands.ablate,
    record_commands.simulate,
    record_commands.download,
):
    app.command()(command)


def _hang_up(number: int, _: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # a closing terminal sends two, and the second would stop the cleaning
    raise KeyboardInterrupt


def main() -> None:
    for stream in sys.stdout, sys.stderr:  # Windows gives redirected output a code page that has no minus sign
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    # A scheduler's polite kill, or a closed terminal, unwinds like Ctrl-C, so files with patient data are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, _hang_up)
    # A password is taken out before anything can quote it, as usage errors do, or hand it to a worker process.
    arguments = sys.argv[1:]
    sys.argv[1:] = map(without_password, arguments)
    typed = dict(zip(sys.argv[1:], arguments, strict=True))
    try:
        with scratch() as folder:
            os.environ.setdefault("JOBLIB_TEMP_FOLDER", str(folder))  # where workers' copies of the graph go
            app(obj=typed)
    except HeartGraphError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: the machine ran out of memory. Run again with fewer --jobs; finished work is kept.")
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            sys.exit("Error: the disk is full. Free some space and run the same command again; finished work is kept.")
        sys.exit(f"Error: {error}. Check the path and its permissions.")
