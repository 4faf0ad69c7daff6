"""A study's rows, splits and inputs as plain tables, so that another tool can learn from exactly the same."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from engine.cohort.hazards import with_censored
from engine.cohort.outcomes import outcomes_of
from engine.cohort.outputs import diagnosis_keys
from engine.cohort.rows import auxiliary, usable
from engine.errors import SettingsError
from engine.graph.build import Snapshots, plan_snapshots
from engine.graph.edges import blocks, known_by
from engine.pipeline.prediction_files import as_in_source, with_source_keys
from engine.progress import stage
from engine.schema import EVENTS, TIME, as_in_stay
from engine.scratch import scratch
from engine.study import files
from engine.study.reader import Study
from engine.terminology.groups import groups

_ROW_COLUMNS = ["row", "subject_id", "hadm_id", "prediction_time", "hours_in_hospital", "label", "split", "part"]
_ROW_COLUMNS += ["auxiliary", "days_observed", "event"]


def coded_outcomes(study: Study, task: str, rows: np.ndarray) -> tuple[pd.Index, sparse.csr_array]:
    """Return the codes of a task with several outputs, and [rows, codes] whether each happened. The next stay's
    diagnoses include those that no model has an output for."""
    entry = study.task(task)
    if entry.task.has_subtypes:
        return pd.Index(entry.outputs), sparse.csr_array(study.subtype_labels(task)[rows] > 0)
    following = outcomes_of(study.timeline, entry.task).following[study.rows(task)["stay"].to_numpy()[rows]]
    return pd.Index(diagnosis_keys(study.codes)), following @ study.timeline.diagnoses > 0


def _exported(study: Study, times: np.ndarray, stays: np.ndarray) -> np.ndarray:
    """Return times in some stays or, where dates are only stand-ins, the spans since those stays' admissions."""
    return times - study.timeline.admitted[stays] if study.manifest.provenance.dates == "absent" else times


def _snapshots(study: Study, planned: Snapshots) -> pd.DataFrame:
    ids = study.stays[["subject_id", "hadm_id"]].apply(as_in_source)
    snapshots = ids.iloc[planned.stay].assign(
        admit_time=_exported(study, study.timeline.admitted[planned.stay], planned.stay),
        known_by=_exported(study, planned.cut, planned.stay),
    )
    return snapshots.reset_index(drop=True).rename_axis("snapshot").reset_index()


def _write_events(study: Study, task: str, planned: Snapshots, file: Path) -> None:
    """Write the events a block of snapshots at a time, so that memory does not grow with the study."""
    events_of, scope, columns = study.records.reader(), study.scope(task), EVENTS.names[1:]
    events_a_stay = max(1, study.records.scan().count_rows() // len(study.stays))
    load = (planned.stay - planned.stay[0] + np.arange(len(planned.stay))) * events_a_stay
    timed = [name for name in columns if EVENTS.field(name).type == TIME]
    time_type = pa.from_numpy_dtype(_exported(study, planned.cut[:0], planned.stay[:0]).dtype)
    types = {name: time_type if name in timed else EVENTS.field(name).type for name in columns}
    schema = pa.schema({"snapshot": pa.int64(), **types})
    with files.replacing(file) as temporary, pq.ParquetWriter(temporary, schema, compression="zstd") as writer:
        for block in blocks(load):
            stays = planned.stay[block]
            events = events_of(int(stays[0]), int(stays[-1]) + 1)
            event, snapshot = known_by(events, stays, planned.cut[block], scope)
            table = events.select(columns).take(event).add_column(0, "snapshot", [block[snapshot]])
            for name in timed:
                times = _exported(study, table[name].to_numpy(), stays[snapshot])
                table = table.set_column(schema.get_field_index(name), name, [times])
            writer.write_table(table.cast(schema))


def _codes(study: Study) -> pd.DataFrame:
    group, family = groups(as_in_stay(study.codes), study.settings.terminology, study.settings.terminology_edition)
    return study.codes.assign(group=group, family=family).rename_axis("code_id").reset_index()


def _folds(study: Study, task: str, rows: np.ndarray) -> pd.DataFrame:
    """Return each test fold's training and test rows. A patient with a stay in the fold never trains for it, and
    an auxiliary row only ever trains."""
    judged = ~auxiliary(study.rows(task))[rows]
    stay, patient, tables = study.rows(task)["stay"].to_numpy()[rows], study.timeline.patient, []
    for repeat, folds in enumerate(study.test_folds.T):
        for fold in np.unique(folds[stay][judged & (folds[stay] >= 0)]):
            tested = judged & (folds[stay] == fold)
            used = tested | ~np.isin(patient[stay], patient[folds == fold])
            split = pd.Categorical.from_codes(tested[used].astype(np.int8), pd.Index(["train", "test"]))
            tables.append(pd.DataFrame({"repeat": repeat + 1, "fold": fold + 1, "row": rows[used], "split": split}))
    return pd.concat(tables)


def _horizon_labels(study: Study, task: str, rows: np.ndarray) -> pd.DataFrame:
    """Return each row's `label` and censoring `weight` at each horizon at which it has one."""
    tables = [study.rows(name).iloc[rows].assign(row=rows, days=days) for days, name in study.horizons(task).items()]
    return pd.concat(tables)[["row", "days", "label", "weight"]].dropna().astype({"label": np.int8})


def _write_task(study: Study, task: str, folder: Path) -> None:
    definition, all_rows = study.task(task).task, study.rows(task)
    chosen = np.flatnonzero(usable(with_censored(all_rows)) | auxiliary(all_rows))
    if not len(chosen):
        raise SettingsError(f"No row of {task} has a known outcome in {study.name}. Choose another --task.")
    rows = all_rows.iloc[chosen]
    table = with_source_keys(rows, study.timeline).rename(columns={"fold": "part"})
    table = table.assign(row=chosen, auxiliary=auxiliary(rows), label=(rows["label"] > 0).astype(np.int8))
    if study.cross_validated:  # every row trains in some folds, so only those can say what it is for
        table = table.drop(columns="split")
        files.write_table(folder / "folds.parquet", _folds(study, task, chosen))
    if definition.horizons:
        table = table.drop(columns="label")
        files.write_table(folder / "labels.parquet", _horizon_labels(study, task, chosen))
    if not definition.binary:
        table = table.drop(columns="label")
        codes, happened = coded_outcomes(study, task, chosen)
        row, code = happened.nonzero()
        files.write_table(folder / "labels.parquet", pd.DataFrame({"row": chosen[row], "code": codes[code]}))
    files.write_table(folder / "rows.parquet", table.filter(_ROW_COLUMNS))

    stays, times = rows["stay"].to_numpy(), rows["prediction_time"].to_numpy("datetime64[us]")
    planned = plan_snapshots(study.timeline, definition, stays, times, study.settings.max_visits)
    row, step = np.nonzero(planned.sequences >= 0)
    history = pd.DataFrame({"row": chosen[row], "step": step, "snapshot": planned.sequences[row, step]})
    files.write_table(folder / "history.parquet", history)
    files.write_table(folder / "snapshots.parquet", _snapshots(study, planned))
    files.write_table(folder / "codes.parquet", _codes(study))
    _write_events(study, task, planned, folder / "events.parquet")


def write_rows(study: Study, out: Path, tasks: list[str]) -> dict[str, Path]:
    """Write the tables, and return each task's folder. `out` appears whole or not at all."""
    for task in (tasks := list(dict.fromkeys(study.task(name).task.stem for name in tasks or study.tasks))):
        study.rows(task)
    if out.is_symlink() or (out.exists() and (not out.is_dir() or any(out.iterdir()))):
        raise SettingsError(f"{out} is already in use. Choose a new or empty folder.")
    if out.resolve() == Path.cwd() or out.resolve().is_relative_to(study.folder.resolve()):
        raise SettingsError("The rows need a folder of their own, outside the study and not the current one.")
    out.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    names = {task: Path(files.of_task(task)).name for task in tasks}
    with stage("Writing the rows"), scratch(out.parent) as folder:
        (draft := folder / "rows").mkdir(mode=0o700)
        for task, name in names.items():
            _write_task(study, task, draft / name)
        if out.exists():
            out.rmdir()
        draft.rename(out)
    return {task: out / name for task, name in names.items()}
