"""The network's view of held-out patients, flattened by t-SNE. It has a point for each, so no report includes it."""

import numpy as np

from engine.evaluation.tsne import tsne
from engine.figures.embedding import embedding_figure
from engine.research.blocks import Blank, Block, Chart, Text
from engine.research.judged import labels_of
from engine.research.section import Section, View
from engine.study.reader import Study, cached

FEWEST_ROWS = 20


def _map(title: str, vectors: np.ndarray, events: np.ndarray) -> Block:
    if not np.ptp(vectors.astype(float), axis=0).any():
        return Blank(title, "The network sees all these patients alike.", half=True)
    figure = embedding_figure(tsne(vectors), events)
    return Chart(title, figure, half=True, personal=True)


@cached
def embedding_map(study: Study, view: View) -> list[Block]:
    stored, about = study.embeddings(view.task), study.model(view.task).about
    if not stored:
        return [
            Blank("Embedding map", f"{about.title} leads this task and has no embeddings. Only a network has them.")
        ]
    if study.cross_validated:
        reason = "This study's network learnt from every patient, so a map would flatter it. Train without --folds."
        return [Blank("Embedding map", reason)]
    if len(rows := stored["sample"]) < FEWEST_ROWS:
        return [
            Blank("Embedding map", f"A map needs at least {FEWEST_ROWS} held-out predictions; there are {len(rows)}.")
        ]
    events = labels_of(study, view.task, rows)
    return [
        _map("Before training", stored["untrained"], events),
        _map("After training", stored["trained"][rows], events),
        Text(
            f"Each point is one of {len(rows):,} held-out predictions, as the first member's network sees it. "
            "t-SNE keeps near neighbours near, but the sizes of clusters and the gaps between them mean nothing. "
            "It is a picture, not a validation.",
            "note",
        ),
    ]


SECTIONS = [Section("Embedding map", embedding_map, ("task",), lambda task: task.binary)]
