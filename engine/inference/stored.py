"""The ensembles of a stored study."""

from engine.config import ModelName
from engine.inference.ensemble import Ensemble
from engine.models.contract import Shape
from engine.study.reader import Study


def stored_ensemble(study: Study, task: str, model: ModelName) -> Ensemble:
    entry = study.task(task)
    shape = Shape(len(study.vocabulary.tokens), study.text.vectors.shape[1], len(entry.outputs))
    states = [member.state for member in study.members(task, model)]
    return Ensemble(model, study.settings.model_copy(update={"seqgnn": entry.seqgnn}), shape, states)
