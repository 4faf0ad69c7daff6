"""What the torch models share: a head, batches and saving."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from engine.config import FitSettings
from engine.graph.phkg import Concepts, Examples
from engine.models.batch import Batch, Nodes
from engine.models.contract import Epoch, Model, State
from engine.models.links import tensor


class Network(nn.Module):
    """A network that turns a batch into one vector a row, and that into logits."""

    def __init__(self, width: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.head_dropout, self.head = nn.Dropout(dropout), nn.Linear(width, outputs)

    @abstractmethod
    def embed(self, batch: Any) -> Tensor: ...

    def forward(self, batch: Any) -> Tensor:
        logits: Tensor = self.head(self.head_dropout(self.embed(batch)))
        return logits

    def losses(self, labelled: "LabelledBatch") -> tuple[Tensor, Tensor | float]:
        """The task's loss, and any other that training adds to it."""
        return labelled.loss(self(labelled.batch).float()), 0.0

    def shrunk(self) -> list[Tensor]:
        """The parameters that the `shrinkage` setting pulls towards 0."""
        return []

    def priors(self, fitting: FitSettings) -> list[tuple[list[Tensor], float]]:
        """Each group of parameters that has a normal prior, with the prior's precision."""
        return [(self.shrunk(), fitting.shrinkage)]


@dataclass(frozen=True)
class LabelledBatch:
    """A batch with its labels, kept sparse until they are used."""

    batch: Any
    positives: Tensor
    """The flat indices of the ones in the labels [rows, outputs]."""
    weights: Tensor
    """`Examples.loss_weights`."""
    returns: Tensor | None

    def labels(self, logits: Tensor) -> Tensor:
        return logits.new_zeros(logits.numel()).index_fill_(0, self.positives, 1).view_as(logits)

    def loss(self, logits: Tensor) -> Tensor:
        return binary_cross_entropy_with_logits(logits, self.labels(logits), self.weights)


class NeuralModel(Model):
    ensemble = True
    recordable: ClassVar[bool] = False
    """Whether its training steps may be captured as CUDA graphs: `docs/reference/plugins.md` has the conditions.
    A breach can go unnoticed, so each class must say so for itself."""
    training_loop: Callable[["NeuralModel", Examples, Examples, int], list[Epoch]]
    """What `fit` calls. `engine.training.members.trainable_model` sets it."""
    network: Network
    structure: State
    """The state that is fitted without gradients, such as a co-occurrence graph. `build` can rely on it."""
    _nodes: tuple[Concepts, Nodes] | None = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.recordable = vars(cls).get("recordable", False)

    @property
    def fitting(self) -> FitSettings:
        """The optimiser's settings: the model's own table if that has them, or else the defaults."""
        return self.own if isinstance(self.own, FitSettings) else FitSettings.checked({})

    @abstractmethod
    def build(self) -> Network: ...

    def learn_structure(self, train: Examples) -> State:
        return {}

    def batcher(self, examples: Examples) -> Callable[[Examples], Any]:
        """A function that makes a batch, on the device, from any rows over these examples' graph."""
        if self._nodes is None or self._nodes[0] is not examples.graph.concepts:
            self._nodes = examples.graph.concepts, Nodes.of(examples.graph.concepts, self.device)
        nodes = self._nodes[1]
        return lambda rows: Batch.of(rows, nodes)

    def prepare(self, examples: Examples) -> Any:
        return self.batcher(examples)(examples)

    @torch.no_grad()
    def logits(self, prepared: Any) -> np.ndarray:
        logits: np.ndarray = self.network(prepared).cpu().numpy()
        return logits

    @torch.no_grad()
    def embeddings(self, prepared: Any, trained: bool = True) -> np.ndarray:
        torch.manual_seed(self.settings.seed)
        network = self.network if trained else self.build().to(self.device).eval()
        return network.embed(prepared).cpu().numpy()

    def state(self) -> State:
        """Matrices are kept in half precision, which halves a study. `fit` leaves the member rounded the same way."""
        weights = {
            f"network.{name}": (value.half() if value.ndim > 1 and value.is_floating_point() else value).cpu().numpy()
            for name, value in self.network.state_dict().items()
        }
        return weights | self.structure

    def restore(self, state: State) -> None:
        self.structure = {name: value for name, value in state.items() if not name.startswith("network.")}
        weights = {name.removeprefix("network."): torch.tensor(state[name]) for name in state.keys() - self.structure}
        self.network = self.build()
        self.network.load_state_dict(weights)
        self.network.to(self.device).eval().requires_grad_(False)

    def labelled_batches(self, examples: Examples, patients_a_batch: int, seed: int = 0) -> list[LabelledBatch]:
        """Divide whole patients among batches. They are made once and stay on the device; only their order changes."""
        if not len(examples):
            return []
        ids, patient = np.unique(examples.patients, return_inverse=True)
        batch_id = (np.random.default_rng(seed).permutation(len(ids)) % math.ceil(len(ids) / patients_a_batch))[patient]
        make_batch, batches = self.batcher(examples), []
        for rows in np.split(np.argsort(batch_id, kind="stable"), np.cumsum(np.bincount(batch_id))[:-1]):
            part = examples.take(rows)
            positives = tensor(np.ravel_multi_index(part.labels.nonzero(), part.labels.shape), self.device)
            weights = tensor(part.loss_weights, self.device, torch.float32)
            returns = None if part.returns is None else tensor(part.returns[:, None], self.device, torch.float32)
            batches.append(LabelledBatch(make_batch(part), positives, weights, returns))
        return batches

    def fit(self, train: Examples, tuning: Examples, seed: int) -> list[Epoch]:
        return self.training_loop(self, train, tuning, seed)
