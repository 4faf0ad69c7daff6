"""What the author of a network starts from. Unlike `engine.plugins`, this imports torch."""

from engine.models.neural import Network, NeuralModel
from engine.models.sequence import SequenceModel, SequenceNetwork, Sequences, shares

__all__ = ["Network", "NeuralModel", "SequenceModel", "SequenceNetwork", "Sequences", "shares"]
