"""The Python API. Each function does what the command of the same name does, and takes its options as keywords.

`data` is a folder, a file, or a database's URL as text. Heavy libraries are imported by the function that needs them.
"""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.config import AblationSettings, Config, SearchSettings, load_settings, read_config
from engine.database_url import is_url, located
from engine.errors import SettingsError
from engine.open_study import OpenStudy
from engine.study.reader import Study

if TYPE_CHECKING:
    import pandas as pd

    from engine.analysis.over_time import Monitored
    from engine.analysis.periods import Length
    from engine.experiments.ablation.effects import Ablation
    from engine.experiments.search.trials import Search
    from engine.pipeline.mapping import MappingDraft
    from engine.pipeline.prediction import Predictions
    from engine.pipeline.score_import import AddedScores
    from engine.reporting.tables_and_figures import TablesAndFigures

PathLike = str | Path


def _date(given: str | date | None, option: str) -> date | None:
    try:
        return date.fromisoformat(str(given).removesuffix(" 00:00:00")) if given else None
    except ValueError:
        raise SettingsError(f"{option} should be a date, such as 2026-01-01.") from None


def open_study(study: PathLike | Study) -> OpenStudy:
    """Return the study in a folder. One that is open already comes back as it is."""
    if isinstance(study, OpenStudy):
        return study
    if not isinstance(study, Study) and is_url(str(study)):
        raise SettingsError("A study is a folder, and this is a database's URL. Give the study first, and then DATA.")
    return OpenStudy(study.folder if isinstance(study, Study) else study)


def inspect(data: PathLike, config: Config = None, **options: Any) -> dict[str, Any]:
    """Count the patients, stays and labels, and every row that is set aside, as `--json` prints them."""
    from engine.pipeline import inspection

    return inspection.inspect(located(data), load_settings(config, **options))


def map(data: PathLike, out: PathLike | None = None, *, overwrite: bool = False) -> "MappingDraft":
    """Draft a mapping of the records, by default as `mapping.toml` in their folder, or for a database in this one."""
    from engine.pipeline.mapping import draft_mapping

    return draft_mapping(located(data), Path(out) if out else None, overwrite)


def train(
    data: PathLike, out: PathLike, config: Config = None, *, overwrite: bool = False, **options: Any
) -> OpenStudy:
    """Train a study on the records, write it to `out`, and return it. An interrupted run resumes, and a finished study
    is replaced only with `overwrite`."""
    settings = load_settings(config, **options)
    from engine.pipeline import training

    return open_study(training.train(located(data), Path(out), settings, overwrite))


def predict(
    study: PathLike | Study,
    data: PathLike,
    out: PathLike | None = None,
    config: Config = None,
    *,
    as_of: str | date | None = None,
    browse: PathLike | None = None,
    meds: bool = False,
    allow_mismatch: bool | None = None,
    overwrite: bool = False,
    **options: Any,
) -> "Predictions":
    """Score other patients with a study, under the settings that it was trained with. `out` is a file for the risks,
    and `browse` a folder for the dashboard. With `as_of`, only the risks that stand at that time are given."""
    from engine.pipeline.as_of import cutoff_of
    from engine.pipeline.prediction_files import Destination

    config = read_config(config)
    opened, settings = open_study(study), load_settings(config, **options)
    allowed = config.get("allow_mismatch", False) if allow_mismatch is None else allow_mismatch
    if not isinstance(allowed, bool):
        raise SettingsError("allow_mismatch should be true or false, without quotation marks.")
    cutoff = cutoff_of(config.get("as_of") if as_of is None else as_of)
    destination = Destination(Path(out) if out else None, Path(browse) if browse else None, meds, overwrite)
    destination.check()  # before the work is done
    from engine.pipeline import prediction

    return prediction.predict(opened, located(data), settings, destination, allowed, cutoff)


def share(
    study: PathLike | Study, out: PathLike, *, overwrite: bool = False, text_model: str | None = None
) -> OpenStudy:
    """Write the study's models without any patient's rows. `predict` takes the result in place of a study."""
    from engine.pipeline import sharing

    return open_study(sharing.share(open_study(study), Path(out), overwrite, text_model))


def recalibrate(
    study: PathLike | Study,
    data: PathLike,
    out: PathLike,
    config: Config = None,
    *,
    since: str | date | None = None,
    other_site: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> OpenStudy:
    """Write the study's models, without patients, calibrated to `data`, and return them. The figures before and after
    are in `models.task(name).recalibration`."""
    opened, settings = open_study(study), load_settings(config, **options)
    first_day = _date(since, "--since")
    from engine.pipeline import recalibration

    return open_study(
        recalibration.recalibrate(opened, located(data), Path(out), settings, first_day, other_site, overwrite)
    )


def rows(study: PathLike | Study, out: PathLike, *, task: str | list[str] | None = None) -> dict[str, Path]:
    """Write the study's rows, labels, splits and inputs for another tool, and return each task's folder."""
    from engine.pipeline.row_export import write_rows

    return write_rows(open_study(study), Path(out), [task] if isinstance(task, str) else task or [])


def add_scores(
    study: PathLike | Study,
    scores: "PathLike | pd.DataFrame",
    name: str,
    *,
    task: str | None = None,
    column: str | None = None,
    kind: str | None = None,
    date_order: str | None = None,
    overwrite: bool = False,
    days: int | None = None,
) -> "AddedScores":
    """Add another tool's scores, from a file or a table, to the study's comparisons. `kind` is "risk" or "points",
    and `days` the horizon that they are for, if the task has several."""
    from engine.pipeline import score_import

    given = Path(scores) if isinstance(scores, str) else scores
    return score_import.add_scores(open_study(study), given, name, task, column, kind, date_order, overwrite, days)


def remove_scores(study: PathLike | Study, name: str, *, task: str | None = None) -> list[str]:
    """Take outside scores out of a study, and return the tasks that had them."""
    from engine.pipeline import score_import

    return score_import.remove_scores(open_study(study), name, task)


def monitor(
    study: PathLike | Study,
    task: str,
    model: str | None = None,
    by: "Length | None" = None,
    *,
    programme_start: str | date | None = None,
) -> "Monitored":
    """Return the numbers behind the Monitoring page. `by` is "month", "quarter" or "year". With the date on which a
    programme began, `programme` compares observed with expected outcomes before and after it."""
    from engine.analysis.over_time import monitor

    return monitor(open_study(study), task, model, by, _date(programme_start, "--programme-start"))


def serve(study: PathLike | None = None, *, port: int | None = None, address: str | None = None) -> None:
    """Run the dashboard until it is interrupted."""
    from engine import serving

    serving.serve(Path(study) if study else None, address, port)


def search(
    data: PathLike, out: PathLike, config: Config = None, *, overwrite: bool = False, **options: Any
) -> "list[Search]":
    """Run and return one search for each task. The settings of `[search]`, such as `grid`, are keywords too."""
    config = read_config(config)
    search_settings, settings = SearchSettings.load("search", config, options), load_settings(config, **options)
    from engine.experiments.running import run_experiment
    from engine.experiments.search.halving import SearchPlan

    return run_experiment(SearchPlan, located(data), Path(out), settings, search_settings, overwrite)


def ablate(
    data: PathLike, out: PathLike, config: Config = None, *, overwrite: bool = False, **options: Any
) -> "list[Ablation]":
    """Run and return one ablation for each task. The settings of `[ablation]`, such as `without`, are keywords too."""
    config = read_config(config)
    ablation_settings, settings = AblationSettings.load("ablation", config, options), load_settings(config, **options)
    from engine.experiments.ablation.plan import AblationPlan
    from engine.experiments.running import run_experiment

    return run_experiment(AblationPlan, located(data), Path(out), settings, ablation_settings, overwrite)


def report(study: PathLike | Study, out: PathLike, *, unmasked: bool = False, overwrite: bool = False) -> None:
    """Write the model report as one HTML file. Counts of under 11 patients are masked, unless `unmasked`."""
    from engine.analysis.publication import for_publication
    from engine.reporting.report import write_report

    opened = open_study(study)
    write_report(opened if unmasked else for_publication(opened), Path(out), overwrite)


def exhibits(study: PathLike | Study, model: str | None = None, *, unmasked: bool = False) -> "TablesAndFigures":
    """Return every table and figure, under the names that `export` gives them. Each shows itself in a notebook. A
    table's `frame` is a DataFrame, and a figure's `figure` is Plotly's."""
    from engine.reporting.tables_and_figures import TablesAndFigures

    return TablesAndFigures(study if isinstance(study, Study) else Path(study), model, not unmasked)


def export(
    study: PathLike | Study,
    out: PathLike,
    *,
    only: str | Sequence[str] = (),
    model: str | None = None,
    unmasked: bool = False,
    jobs: int | None = None,
    overwrite: bool = False,
) -> "pd.DataFrame":
    """Write every table and figure to a folder, and return an index of their names, kinds, titles and captions."""
    from engine.reporting.export import export

    names = [only] if isinstance(only, str) else only
    return export(exhibits(study, model, unmasked=unmasked), Path(out), names, jobs, overwrite)


def simulate(out: PathLike, patients: int, **options: Any) -> None:
    """Write synthetic patients, with their true risks, to a new folder. `options` are `seed` and `shape`, and for a
    hospital `today`, `as_of`, `years`, `drift` and `drift_from`."""
    from engine.simulator import simulate

    simulate(Path(out), patients, **options)


def download(name: str, out: PathLike) -> None:
    """Fetch an open MIMIC demo, and check it against the published checksums."""
    from engine.sources.download import download

    download(name, Path(out))


def hetero_data(study: PathLike | Study, subject_id: str | int | None = None) -> Any:
    """Return one patient's graph, or the whole study's, as PyG `HeteroData`."""
    from engine.clinic.patient import graph_of, stays_of
    from engine.graph import pyg

    opened = open_study(study)
    stays = range(len(opened.stays)) if subject_id is None else stays_of(opened, str(subject_id))
    return pyg.hetero_data(graph_of(opened, stays))
