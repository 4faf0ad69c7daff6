"""Commands that train a study, use it, share it, publish it, and compare it with other tools."""

import atexit
import gc
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from engine.cli import options as o

ScoresName = Annotated[str, Option(help="What the comparisons call these scores.")]
MovedTextModel = Annotated[str | None, Option(help="Where the study's text model is now, if it has moved.")]
Unmasked = Annotated[bool, Option("--unmasked", help="Show counts of under 11 patients, and every step of a curve.")]


@o.also_takes(o.READING | o.COHORT | o.FITTING | o.HARDWARE)
def train(
    context: Context,
    data: o.Data,
    out: Annotated[Path, Option(help="The study's folder, such as artifacts/my-study.")],
    task: o.Tasks = None,
    model: o.Models = None,
    without: o.Without = None,
    members: Annotated[int | None, Option(help="Members of each model's ensemble. Default 10.")] = None,
    preset: Annotated[str | None, Option(help="A SeqGNN from the paper: diagnosis, readmission or mortality.")] = None,
    bootstrap: Annotated[bool | None, Option(help="Train each member on a bootstrap sample of patients.")] = None,
    folds: Annotated[
        str | None, Option(help="Test everyone once: K folds of patients, sites for one a site, or sites:K.")
    ] = None,
    repeats: Annotated[int | None, Option(help="Runs to average, each with other seeds and other folds.")] = None,
    overwrite: o.Overwrite = False,
    config: o.Config = None,
    **_: object,
) -> None:
    """Turn records into a finished study. An interrupted run resumes."""
    from engine import api
    from engine.cli.tables import show_study

    show_study(api.train(**o.given(context)))
    print(f"Next: heartgraph serve {out}")


@o.also_takes(o.READING | o.HARDWARE)
def predict(
    context: Context,
    study: o.StudyFolder,
    data: o.Data,
    out: Annotated[Path, Option(help="A .parquet or .csv file, or .ndjson for FHIR R4 RiskAssessments.")],
    as_of: Annotated[
        str | None, Option(help="now, or a time such as 2026-06-05T06:00: only the risks that stand at that moment.")
    ] = None,
    browse: Annotated[Path | None, Option(help="Also keep these patients in this folder, for the dashboard.")] = None,
    task: o.Tasks = None,
    model: o.Models = None,
    meds: Annotated[bool, Option("--meds", help="Write the columns that MEDS evaluation tools read.")] = False,
    allow_mismatch: Annotated[
        bool, Option("--allow-mismatch", help="Score records that are unlike the study's, with a warning on each row.")
    ] = False,
    text_model: MovedTextModel = None,
    overwrite: o.Overwrite = False,
    config: o.Config = None,
    **_: object,
) -> None:
    """Score other patients with a study, and validate it on those whose outcomes are known."""
    from engine import api
    from engine.cli.tables import show_predictions

    show_predictions(api.predict(**o.given(context)))
    print(
        f"Wrote {out}.",
        f"Next: heartgraph serve {browse}" if browse else "Add --browse FOLDER to see them in the dashboard.",
    )


def share(
    study: o.StudyFolder,
    out: Annotated[Path, Option(help="A new folder.")],
    text_model: MovedTextModel = None,
    overwrite: o.Overwrite = False,
    config: o.Config = None,
) -> None:
    """Write a study's models without any patient's rows, for another site to predict with."""
    from engine import api

    shared = api.share(study, out, overwrite=overwrite, text_model=text_model)
    print(f"Wrote the models {shared.models_id} to {out}, with no patient's rows.")
    if not shared.synthetic:
        print("Weights can still disclose something of the training patients: read docs/reference/sharing.md.")
    print(f"Next: heartgraph predict {out} DATA --out risks.csv")


def monitor(
    study: Annotated[Path, Argument(help="A study, or a folder from `predict --browse` without --as-of.")],
    task: Annotated[list[str] | None, Option(help="A yes-or-no task. Default: all of them. Repeatable.")] = None,
    model: Annotated[str | None, Option(help="The model to follow in place of each task's lead.")] = None,
    by: Annotated[str | None, Option(help="month, quarter or year. Default: the shortest that can be shown.")] = None,
    programme_start: Annotated[
        str | None, Option(help="When a programme began, such as 2026-01-01: compare outcomes before and after.")
    ] = None,
    config: o.Config = None,
) -> None:
    """Say whether the risks have stayed right over time, and whether outcomes changed when a programme began."""
    from engine import api
    from engine.cli.tables import show_monitoring
    from engine.clinic.present import binary_tasks

    opened = api.open_study(study)
    usual = [name for name in binary_tasks(opened) if not (programme_start and opened.task(name).task.next_stay)]
    for name in task or usual or opened.tasks:
        monitored = api.monitor(opened, name, model, by, programme_start=programme_start)  # type: ignore[arg-type]
        show_monitoring(opened, name, monitored)


@o.also_takes(o.READING | o.HARDWARE)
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
    text_model: MovedTextModel = None,
    overwrite: o.Overwrite = False,
    config: o.Config = None,
    **_: object,
) -> None:
    """Fit a study's calibration to another site or period, and show before and after on other patients there."""
    from engine import api
    from engine.cli.tables import show_recalibration

    models = api.recalibrate(**o.given(context))
    show_recalibration(models)
    print(f"Wrote the models {models.models_id} to {out}. Next: heartgraph predict {out} DATA --out risks.csv")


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


def _collect_garbage_rarely() -> None:
    """Figures and tables are many small objects, which Python would search again and again, and once more at exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def report(
    study: o.StudyFolder,
    out: Annotated[Path, Option(help="An .html file.")],
    unmasked: Unmasked = False,
    overwrite: o.Overwrite = False,
    config: o.Config = None,
) -> None:
    """Write one offline model report in TRIPOD+AI's order, without patient rows."""
    _collect_garbage_rarely()
    from engine import api

    api.report(study, out, unmasked=unmasked, overwrite=overwrite)
    print(f"Wrote {out}. Its dashed boxes are for you to complete.")


def export(
    study: o.StudyFolder,
    out: Annotated[Path, Option(help="A folder. Your own files in it are left alone.")],
    only: Annotated[
        list[str] | None, Option(help="A task, a folder or one name, such as readmission/calibration. Repeatable.")
    ] = None,
    model: Annotated[str | None, Option(help="The model to show in place of each task's lead.")] = None,
    unmasked: Unmasked = False,
    jobs: Annotated[int | None, Option(help="Processes that draw. Default: up to one a core.", min=1)] = None,
    overwrite: o.Overwrite = False,
    config: o.Config = None,
) -> None:
    """Write every figure as SVG and PDF and every table as CSV and LaTeX, with captions, for a manuscript."""
    _collect_garbage_rarely()
    from engine import api
    from engine.wording import counted

    index = api.export(study, out, only=only or (), model=model, unmasked=unmasked, jobs=jobs, overwrite=overwrite)
    figures, tables = (counted((index["kind"] == kind).sum(), kind) for kind in ("figure", "table"))
    print(f"Wrote {figures} and {tables}. Open {out / 'index.html'}, which also says what could not be given.")


def rows(
    study: o.StudyFolder,
    out: Annotated[Path, Option(help="A new folder.")],
    task: Annotated[list[str] | None, Option(help="One of the study's tasks. Default: all. Repeatable.")] = None,
) -> None:
    """Write a study's rows, labels, splits and inputs, for another tool to train on."""
    from engine import api

    for name, folder in api.rows(study, out, task=task).items():
        print(f"Wrote {name} to {folder}.")
    print("This is patient data, as the study is. docs/reference/rivals.md describes the tables.")
    print(f"Next: heartgraph add-scores {study} FILE --name NAME")


def add_scores(
    study: o.StudyFolder,
    scores: Annotated[Path, Argument(metavar="FILE", help="A .csv, .parquet or .xlsx file that scores each test row.")],
    name: ScoresName,
    task: Annotated[str | None, Option(help="Needed if the study has several.")] = None,
    days: Annotated[int | None, Option(help="The task's horizon, unless FILE has a column days.")] = None,
    column: Annotated[str | None, Option(help="The column of scores, unless it is called risk or score.")] = None,
    kind: Annotated[
        str | None, Option(help="risk for probabilities, or points. Default: risk only if the column is called so.")
    ] = None,
    date_order: o.DateOrder = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Add another tool's scores to a study's comparisons."""
    from engine import api
    from engine.cli.tables import show_outside_scores
    from engine.wording import counted

    opened = api.open_study(study)
    added = api.add_scores(
        opened, scores, name, task=task, days=days, column=column, kind=kind, date_order=date_order, overwrite=overwrite
    )
    tasks = [opened.horizons(added.task)[horizon] for horizon in added.horizons] or [added.task]
    for scored in tasks:
        tested = counted(len(opened.tested_rows(scored)), "test row")
        print(f"Added {added.name} to {opened.task(scored).task.full_name}, for all its {tested}.")
    for lines, about in (added.other_lines, "rows that are not tested"), (added.unknown_lines, "no row of the study"):
        if lines:
            print(f"Passed over {counted(lines, 'line')} about {about}.")
    if added.kind == "points" and not opened.task(added.task).task.ranked:
        print("They are taken as points, which only rank. If they are probabilities, add --kind risk --overwrite.")
    for scored in tasks:
        show_outside_scores(opened, scored)


def remove_scores(
    study: o.StudyFolder, name: ScoresName, task: Annotated[str | None, Option(help="Default: every task.")] = None
) -> None:
    """Take outside scores out of a study."""
    from engine import api

    print(f"Removed {name} from {', '.join(api.remove_scores(study, name, task=task))}.")
