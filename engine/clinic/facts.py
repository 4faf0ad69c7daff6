"""What a reader must know about a study before trusting any of it."""

from engine.study.reader import Study


def standing(study: Study) -> dict[str, str]:
    """The warnings that belong on every page and printout, each with its explanation."""
    notes = {}
    if study.manifest.provenance.synthetic:
        notes["Synthetic data."] = "These patients are simulated, and the figures say nothing about real ones."
    elif study.origin.manifest.provenance.synthetic:
        notes["Real patients, scored by a model trained on synthetic data."] = "Do not act on these risks."
    if study.retrospective:
        notes["Retrospective study."] = "The papers' rules use hindsight, so these risks could not have guided care."
    return notes
