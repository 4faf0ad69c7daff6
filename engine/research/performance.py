"""The sections about how well a model predicts."""

from engine.research.codes import next_diagnoses, subtypes
from engine.research.discrimination import discrimination, onset_and_recurrence
from engine.research.learning import ensemble_size, learning_curves
from engine.research.section import Section, any_task, has_parts, has_subtypes
from engine.research.utility import utility

SECTIONS = [
    Section("Subtypes", subtypes, ("task", "model", "part"), has_subtypes, essential=True),
    Section("Recall and F1", next_diagnoses, ("task", "model"), lambda task: task.outputs == "codes", essential=True),
    Section("Discrimination", discrimination, ("task", "model", "output", "part"), essential=True),
    Section("Onset and recurrence", onset_and_recurrence, fits=has_parts, essential=True),
    Section("Threshold", utility, ("task", "model", "output", "part", "threshold"), essential=True),
    Section("Ensemble size", ensemble_size),
    Section("Learning curves", learning_curves, ("task", "model"), any_task),
]
