"""What the torch models share: a head, saving, and one training loop."""

import copy
import math
import time
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim.swa_utils import get_ema_multi_avg_fn

from engine.config import FitSettings
from engine.errors import TrainingError
from engine.evaluation.metrics import auprc, auroc
from engine.graph.phkg import Concepts, Examples
from engine.models.batch import Batch, Nodes
from engine.models.contract import Epoch, Model, State
from engine.models.links import tensor

_TUNING_PATIENTS_A_BATCH = 1024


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


@dataclass(frozen=True)
class LabelledBatch:
    """A batch with its labels, kept sparse until they are used."""

    batch: Any
    positives: Tensor
    weights: Tensor
    returns: Tensor | None

    def labels(self, logits: Tensor) -> Tensor:
        return logits.new_zeros(logits.numel()).index_fill_(0, self.positives, 1).view_as(logits)

    def loss(self, logits: Tensor) -> Tensor:
        return binary_cross_entropy_with_logits(logits, self.labels(logits), self.weights)


class NeuralModel(Model):
    ensemble = True
    network: Network
    structure: State
    """What is fitted without gradients, such as a co-occurrence graph. It is there before `build` is called."""
    _nodes: tuple[Concepts, Nodes] | None = None

    @property
    def fitting(self) -> FitSettings:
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
        """Deal whole patients into batches. They are made once and stay on the device; only their order changes."""
        if not len(examples):
            return []
        ids, patient = np.unique(examples.patients, return_inverse=True)
        number = (np.random.default_rng(seed).permutation(len(ids)) % math.ceil(len(ids) / patients_a_batch))[patient]
        batch_of, batches = self.batcher(examples), []
        for rows in np.split(np.argsort(number, kind="stable"), np.cumsum(np.bincount(number))[:-1]):
            part = examples.take(rows)
            positives = tensor(np.ravel_multi_index(part.labels.nonzero(), part.labels.shape), self.device)
            weights = tensor(part.weights[:, None], self.device, torch.float32)
            returns = None if part.returns is None else tensor(part.returns[:, None], self.device, torch.float32)
            batches.append(LabelledBatch(batch_of(part), positives, weights, returns))
        return batches

    def fit(self, train: Examples, tuning: Examples, seed: int) -> list[Epoch]:
        torch.manual_seed(seed)
        self.structure = self.learn_structure(train)
        self.network = self.build()
        self.network.head.bias.data = torch.tensor(train.base_logits())
        size = self.fitting.batch_size or int(np.clip(len(np.unique(train.patients)) // 32, 32, 1024))
        trainer = Trainer(self, self.labelled_batches(train, size, seed))
        checks = self.labelled_batches(tuning, _TUNING_PATIENTS_A_BATCH)

        curve: list[Epoch] = []
        self.network, best, best_epoch, best_loss = trainer.averaged, {}, 0, math.inf
        for epoch in range(self.settings.epochs):
            started, train_loss = time.perf_counter(), trainer.epoch()
            tuning_loss, tuning_auroc, tuning_auprc = _judge(self.network, checks)
            if not math.isfinite(train_loss + (tuning_loss if checks else 0)):
                raise TrainingError(f"The loss stopped being a number in epoch {epoch + 1}. Lower learning_rate.")
            curve.append(Epoch(train_loss, tuning_loss, tuning_auroc, tuning_auprc, time.perf_counter() - started))
            if not checks or tuning_loss < best_loss:
                best, best_epoch, best_loss = copy.deepcopy(self.state()), epoch, tuning_loss
            if epoch - best_epoch >= self.fitting.patience:
                break
        self.restore(best)
        return curve


class Trainer:
    """Adam over fixed batches, with a running average of the weights. No step reads a value back from the device."""

    def __init__(self, model: NeuralModel, batches: list[LabelledBatch]) -> None:
        self.fitting, self.batches, self.steps = model.fitting, batches, 0
        self.network = model.network.to(model.device)
        # Moving the copy, even to where it is, packs an RNN's weights again as cuDNN needs them.
        self.averaged = copy.deepcopy(self.network).to(model.device) if self.fitting.averaging else self.network
        self.tracked = [
            [value for value in network.state_dict().values() if value.is_floating_point()]
            for network in (self.averaged, self.network)
        ]
        shrunk, rows = set(self.network.shrunk()), sum(len(labelled.weights) for labelled in batches)
        parameters = list(self.network.parameters())
        free = {"params": [p for p in parameters if p not in shrunk], "decoupled_weight_decay": True}
        prior = {"params": [p for p in parameters if p in shrunk], "weight_decay": self.fitting.shrinkage / rows}
        self.optimiser = torch.optim.Adam(
            [free, prior], self.fitting.learning_rate, weight_decay=self.fitting.weight_decay, fused=True
        )
        device = torch.device(model.device).type
        capable = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        mixed = model.settings.precision == "mixed" or (model.settings.precision == "auto" and capable)
        self.precision = torch.autocast(device, torch.bfloat16, enabled=mixed)

    def step(self, labelled: LabelledBatch) -> Tensor:
        with self.precision:
            loss, side_loss = self.network.losses(labelled)
        self.optimiser.zero_grad()
        # Summed over outputs, or the gradients of thousands of them would sink below Adam's ε.
        (loss * self.network.head.out_features + side_loss).backward()
        self.optimiser.step()
        self.steps += 1
        if self.averaged is not self.network:
            get_ema_multi_avg_fn(min(self.fitting.averaging, self.steps / (self.steps + 9)))(*self.tracked, self.steps)
        return loss.detach()

    def epoch(self) -> float:
        self.network.train()
        losses = [self.step(self.batches[number]) for number in torch.randperm(len(self.batches)).tolist()]
        return float(torch.stack(losses).mean())


@torch.no_grad()
def _judge(network: Network, batches: list[LabelledBatch]) -> tuple[float, float, float]:
    """Log loss, and for a few outputs AUROC and AUPRC pooled over them."""
    network.eval()
    total, rows, labels, scores = 0.0, 0, [], []
    for labelled in batches:
        logits = network(labelled.batch)
        total, rows = total + float(labelled.loss(logits)) * len(logits), rows + len(logits)
        if logits.shape[1] <= 16:
            labels.append(labelled.labels(logits).flatten().cpu().numpy())
            scores.append(logits.flatten().cpu().numpy())
    loss = total / rows if rows else math.nan
    if not labels or not math.isfinite(loss):
        return loss, math.nan, math.nan
    pooled = np.concatenate(labels), np.concatenate(scores)
    return loss, auroc(*pooled), auprc(*pooled)
