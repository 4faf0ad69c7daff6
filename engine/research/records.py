"""The records as a whole, whatever the task."""

import numpy as np
import pandas as pd

from engine.cohort.outputs import SUBTYPES
from engine.evaluation.estimate import MIN_GROUP_PATIENTS
from engine.evaluation.masking import holds_few, is_small
from engine.research.blocks import Block, Table
from engine.research.estimates import subtype
from engine.research.groupings import CODE_NOTE, subtypes_coded
from engine.research.masking import HIDDEN, WITHHELD
from engine.research.section import View
from engine.schema import KINDS
from engine.study.reader import Study, cached
from engine.wording import count, rounded


def _stays_with_code(study: Study, chosen: np.ndarray) -> np.ndarray:
    """[sets, codes] for `chosen` [sets, stays]. Events are sorted by stay and code, so repeats are neighbours."""
    codes = len(study.codes)
    counts, last = np.zeros((len(chosen), codes), np.int64), -1
    for batch in filter(len, study.records.scan(["stay", "code_id"]).to_batches()):
        stay, code = batch["stay"].to_numpy(), batch["code_id"].to_numpy()
        pair = stay.astype(np.int64) * codes + code
        first, last = np.diff(pair, prepend=last) != 0, pair[-1]
        counts += [np.bincount(code[first & stays[stay]], minlength=codes) for stays in chosen]
    return counts


def _statistics(study: Study) -> Table:
    sets = {"All stays": np.ones(len(study.stays), bool), "Stays with heart failure": study.timeline.heart_failure}
    names = {kind: kind.replace("outside", "between-stay") for kind in KINDS if kind != "context"}
    kinds = {name: (study.codes["kind"] == kind).to_numpy() for kind, name in names.items()}
    patients, shown, data = study.timeline.patient, {}, {}
    died, small = study.timeline.died, False
    for (name, stays), held in zip(sets.items(), _stays_with_code(study, np.array(list(sets.values()))), strict=True):
        counts = {
            "Patients": len(np.unique(patients[stays])),
            "Stays": int(stays.sum()),
            "Deaths in hospital": int(died[stays].sum()),
            **{f"Distinct {kind} codes": int(np.count_nonzero(held[codes])) for kind, codes in kinds.items()},
        }
        means = {
            f"Mean {kind} codes a stay": held[codes].sum() / (stays.sum() or np.nan) for kind, codes in kinds.items()
        }
        data[name] = pd.Series(counts | means, dtype=float)
        shown[name] = pd.Series([*map(count, counts.values()), *(rounded(mean, ".1f") for mean in means.values())])
        if study.masked:
            others = data["All stays"]["Patients"] - counts["Patients"]
            deaths = (data[name].index == "Deaths in hospital") & holds_few(patients, died, stays)
            few = deaths | holds_few(patients, stays) | is_small(np.nan_to_num(others))
            data[name], shown[name], small = data[name].mask(few), shown[name].mask(few, HIDDEN), small or any(few)
    table = pd.DataFrame(data).rename_axis("Statistic").reset_index()
    caption = "A code counts once a stay, however often it was recorded." + f" {WITHHELD}" * small
    return Table("Data set", table.assign(**shown), caption, table)


def _codes(study: Study) -> Table:
    lines = []
    for code, stays in zip(SUBTYPES, subtypes_coded(study).T, strict=True):
        patients = len(np.unique(study.timeline.patient[stays]))
        few = holds_few(study.timeline.patient, stays) if study.masked else is_small(patients)
        lines.append((subtype(code), *([HIDDEN] * 2 if few else [count(stays.sum()), count(patients)])))
    caption = f"{CODE_NOTE} Counts for fewer than {MIN_GROUP_PATIENTS} patients are suppressed."
    return Table("Heart-failure codes", pd.DataFrame(lines, columns=["Code", "Stays", "Patients"]), caption)


@cached
def data_set(study: Study, view: View) -> list[Block]:
    return [_statistics(study), _codes(study)]
