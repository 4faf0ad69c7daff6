"""Studies with planted answers, and ways to read blocks."""

from engine.evaluation.calibration import Calibrator
from engine.evaluation.scores import Scores
from engine.research.blocks import Blank, Cards, Table, Text
from engine.research.outline import PUBLISHED
from engine.study.reader import Study

SECTIONS = [section for page in PUBLISHED for section in page.sections]
MARKUP = "<img src=x onerror=alert(1)> **bold** [link](x)"


def planted(study, **logits):
    """A fresh reading of `study`, in which each named model has these uncalibrated logits [rows, members]."""
    copy = Study(study.folder)
    for entry in copy.tasks.values():
        entry.models.update({name: model.model_copy(update={"verdict": None}) for name, model in entry.models.items()})
    for name in [name for name in copy.manifest.files if "/aggregates/intervals-" in name]:
        del copy.manifest.files[name]
    stored = copy.scores
    copy.scores = lambda task, model="seqgnn", output=0: (
        Scores(logits[model], Calibrator()) if model in logits else stored(task, model, output)
    )
    return copy


def table(blocks, title):
    (titled,) = [block for block in blocks if isinstance(block, Table) and block.title == title]
    return titled


def cards(blocks):
    return {card.label: card.value for block in blocks if isinstance(block, Cards) for card in block.cards}


def prose(blocks):
    return " ".join(b.text if isinstance(b, Text) else b.reason for b in blocks if isinstance(b, Text | Blank))
