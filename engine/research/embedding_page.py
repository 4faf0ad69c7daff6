"""The network's view of held-out patients, flattened by t-SNE. It has a point for each, so no report includes it."""

from engine.analysis.embedding import FEWEST_ROWS, embedding_maps
from engine.analysis.held_out import labels_of
from engine.analysis.view import View
from engine.figures.lines import embedding_figure
from engine.research.blocks import Blank, Block, Chart, Text
from engine.study.reader import Study, cached

_TITLES = {"untrained": "Before training", "trained": "After training"}


@cached
def embedding_map(study: Study, view: View) -> list[Block]:
    title, embeddings, lead = "Embedding map", study.embeddings(view.task), study.model(view.task).about.title
    if not embeddings:
        return [Blank(title, f"{lead} leads this task and has no embeddings. Only a network has them.")]
    if study.cross_validated:
        reason = "This study's network learnt from every patient, so a map would flatter it. Train without --folds."
        return [Blank(title, reason)]
    if len(rows := embeddings["sample"]) < FEWEST_ROWS:
        return [Blank(title, f"A map needs at least {FEWEST_ROWS} held-out predictions; there are {len(rows)}.")]
    events, blocks = labels_of(study, view.task, rows), list[Block]()
    for stage, places in embedding_maps(study, view.task).items():
        if places is None:
            blocks.append(Blank(_TITLES[stage], "The network sees all these patients alike.", half=True))
        else:
            blocks.append(Chart(_TITLES[stage], embedding_figure(places, events), half=True, personal=True))
    note = (
        f"Each point is one of {len(rows):,} held-out predictions, as the first member's network sees it. "
        "t-SNE keeps near neighbours near, but the sizes of clusters and the gaps between them mean nothing. "
        "It is a picture, not a validation."
    )
    return [*blocks, Text(note, "note")]
