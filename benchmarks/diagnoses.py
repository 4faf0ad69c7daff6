"""The tables of docs/reference/results.md that explain the scores on the next stay's diagnoses."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.bench import Bench, shown, table
from engine import api
from engine.experiments.ablation.effects import Ablation

SEEDS, SAMPLE, SIMULATED_PATIENTS, MANY_CODES, FEW_CODES = 3, 6000, 12_000, 10, 3
_RANKS = {"5 commonest": 0, "6th to 20th": 5, "21st to 100th": 20, "The rest": 100}
_FORMS: dict[str, dict[str, Any]] = {"Default": {}, "Paper's": {"direct_path": False, "code_sums": False}}


def by_frequency(bench: Bench, flags: dict[str, np.ndarray]) -> str:
    """`flags` is by model: [test rows, codes], whether the risk reaches that model's threshold."""
    labels = bench.examples.labels
    truth, rank = labels[bench.test].toarray() > 0, (-labels[bench.cohort.rows_in("train")].sum(0)).argsort().argsort()
    group, true = np.searchsorted(list(_RANKS.values()), rank, side="right") - 1, truth.sum(axis=0)
    total = np.bincount(group, true)
    rows = [["Share of true codes", *(f"{share:.0%}" for share in total / total.sum())]]
    for model, flagged in flags.items():
        f1 = 2 * (flagged & truth).sum(axis=0) / np.maximum(flagged.sum(axis=0) + true, 1)
        by_group = zip(
            np.bincount(group, f1 * true) / total, np.bincount(group, flagged.sum(axis=0)) / total, strict=True
        )
        rows.append([model, *(f"{score:.3f} ({ratio:.1f}×)" for score, ratio in by_group)])
    return table(["Codes", *_RANKS], rows)


def _ablated(data: Path, folder: Path, jobs: int | None, **options: Any) -> Ablation:
    return api.ablate(data, folder / "ablations", model="drr", seeds=SEEDS, text_model="none", jobs=jobs, **options)[0]


def _size(ablation: Ablation) -> str:
    return f"Trained on {ablation.setup.training_patients:,} patients and scored on {ablation.setup.scored_patients:,}"


def _lines(ablation: Ablation) -> list[list[str]]:
    """Each variant's title, and each measure: the full model's mean, or else the difference from it."""
    return [
        [effects[0].variant.title, *(shown(effect.gap, "+.3f") or f"{effect.mean:.3f}" for effect in effects)]
        for effects in zip(*map(ablation.effects, ablation.setup.measures), strict=True)
    ]


def parts(data: Path, folder: Path, jobs: int | None) -> str:
    without = ["masking", "fusion", "masking-and-fusion", "direct-path", "code-sums"]
    ablation = _ablated(data, folder, jobs, without=without, sample=SAMPLE)
    return f"{_size(ablation)}.\n\n{table(['Variant', *ablation.setup.measures.values()], _lines(ablation))}"


def by_density(folder: Path, jobs: int | None) -> str:
    """Simulated patients whose first stay has many codes: as they are, and with a random few codes of each stay."""
    api.simulate(source := folder / "many", SIMULATED_PATIENTS, seed=7)
    stays, codes = (
        pd.read_csv(source / "hosp" / f"{name}.csv.gz", dtype=str) for name in ("admissions", "diagnoses_icd")
    )
    first = stays.sort_values("admittime").drop_duplicates("subject_id")
    chosen = first.loc[first["hadm_id"].map(codes["hadm_id"].value_counts()) >= MANY_CODES, "subject_id"]
    stays, codes = (rows[rows["subject_id"].isin(chosen)] for rows in (stays, codes))
    rows = []
    for number, kept in enumerate([codes.sample(frac=1, random_state=0).groupby("hadm_id").head(FEW_CODES), codes]):
        (data := folder / f"thinned-{number}").mkdir()
        for name in "patients", "d_icd_diagnoses":
            shutil.copy(source / "hosp" / f"{name}.csv.gz", data)
        stays.to_csv(data / "admissions.csv", index=False)
        kept.to_csv(data / "diagnoses_icd.csv", index=False)
        for form, fixed in _FORMS.items():
            ablation = _ablated(data, folder, jobs, without=["masking", "fusion"], fixed=fixed | {"mask_rate": 0.6})
            rows += [[f"{len(kept) / len(stays):.1f}", form, *line] for line in _lines(ablation)]
    return (
        f"{_size(ablation)}.\n\n{table(['Codes a stay', 'Form', 'Variant', *ablation.setup.measures.values()], rows)}"
    )
