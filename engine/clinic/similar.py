"""The tested patients nearest to one prediction, in the network's own view of their records."""

import numpy as np
import pandas as pd

from engine.errors import StudyError
from engine.study.reader import Study, cached
from engine.terminology.icd import has_twin


def _directions(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))


@cached
def _candidates(study: Study, task: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean embedding, and each held-out row's direction from it. Uncentred, every pair would look alike."""
    vectors = study.embeddings(task)["trained"]
    centre = vectors.mean(axis=0, dtype=np.float32)
    return centre, _directions(vectors[study.tested_rows(task)] - centre)


def shared_diagnoses(study: Study, stay: int, other: int) -> str:
    """Name the diagnoses of a stay that another has too, in either version of the ICD."""
    codes, others = (study.codes.iloc[study.timeline.diagnoses[[coded]].indices] for coded in (stay, other))
    return "; ".join(codes["name"][codes.index.isin(others.index) | has_twin(codes, others)])


def similar_patients(study: Study, task: str, row: int, most: int) -> pd.DataFrame:
    """Return other patients, nearest first, each at their most similar prediction: `subject_id`, `stay`,
    `prediction_time`, `age`, `sex`, `similarity` (a cosine), `risk`, `label`, and the stays' `shared` diagnoses."""
    if not study.embeddings(task):
        raise StudyError(
            f"These risks come from {study.model(task).about.phrase}, which learns no embedding to compare "
            "patients by. Train with `--model seqgnn` first to see similar patients."
        )
    stay = int(study.rows(task)["stay"].iloc[row])
    centre, directions = _candidates(study, task)
    held_out = study.tested_rows(task)
    table = study.rows(task)[["stay", "prediction_time", "label"]].iloc[held_out]
    table = table.assign(
        similarity=directions @ _directions(study.embeddings(task)["trained"][row] - centre),
        risk=study.scores(task).risk[held_out],
        patient=study.timeline.patient[table["stay"]],
    )
    table = table.sort_values("similarity", ascending=False).drop_duplicates("patient").head(most + 1)
    table = table.join(study.stays[["subject_id", "age", "sex"]], on="stay").drop(columns="patient")
    table = table[table["subject_id"] != study.stays["subject_id"].iloc[stay]].head(most)
    is_coded = study.timeline.discharged[stay] <= study.rows(task)["prediction_time"].iloc[row]
    shared = [shared_diagnoses(study, stay, other) if is_coded else "" for other in table["stay"]]
    return pd.DataFrame(table).assign(shared=shared).reset_index(drop=True)
