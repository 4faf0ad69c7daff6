"""A blend's weights, in words."""

from engine.study.reader import Study
from engine.wording import listed

WEIGHING = (
    "A blend's weights were fitted to its parts' scores for patients whom they had not learnt from, and shrunk towards "
    "equal weights. No test patient took part."
)


def weights_in_words(study: Study, task: str, model: str | None = None) -> str:
    """A sentence that gives the weights of a model, by default the lead. It is empty if none were fitted."""
    entry = study.task(task).models.get(model or study.task(task).lead)  # outside scores have no entry
    if not entry or not entry.weights:
        return ""
    titles = [study.origin.model(task, part).about.title for part in entry.about.parts]
    shares = listed([f"{title} {weight:.0%}" for title, weight in zip(titles, entry.weights, strict=True)])
    others = " Each other test fold or repeat has weights of its own." if study.pooled else ""
    return f"The blend's weights are {shares}.{others}"
