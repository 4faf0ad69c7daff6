"""The training loop: networks learn side by side, each for one planned cycle or until its tuning loss stops falling."""

import copy
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

import numpy as np
import torch
from torch import Tensor

from engine.errors import TrainingError
from engine.evaluation.metrics import auprc, auroc
from engine.graph.phkg import Examples
from engine.jobs.devices import is_out_of_gpu_memory
from engine.models.contract import Epoch, State
from engine.models.neural import LabelledBatch, Network, NeuralModel
from engine.training.cuda_graphs import CaptureError, MemberStream, new_stream

_TUNING_PATIENTS_A_BATCH = 1024
_MOST_POOLED_OUTPUTS = 16
_WARM_UP = 0.15
"""The share of a cycle in which the learning rate rises."""


class Trainer:
    """Adam over fixed batches, with a running average of the weights. Make it and use it with its stream active.

    The learning rate rises and then falls to 0 over `cycle` epochs, or without that is constant.
    """

    def __init__(self, model: NeuralModel, batches: list[LabelledBatch], stream: MemberStream, cycle: int = 0) -> None:
        self.fitting, self.batches, self.stream, self.eager_steps = model.fitting, batches, stream, 0
        self.network = model.network.to(model.device)
        # Moving the copy, even to where it is, packs an RNN's weights again as cuDNN needs them.
        self.averaged = copy.deepcopy(self.network).to(model.device) if self.fitting.averaging else self.network
        self.averaged_weights, self.weights = (
            [value for value in network.state_dict().values() if value.is_floating_point()]
            for network in (self.averaged, self.network)
        )
        self.steps, self.total_loss = (torch.zeros((), device=model.device) for _ in range(2))
        rows, priors = sum(len(labelled.weights) for labelled in batches), self.network.priors(self.fitting)
        groups = [{"params": group, "weight_decay": precision / rows} for group, precision in priors]
        shrunk = {parameter for group, _ in priors for parameter in group}
        decayed = {"params": [p for p in self.network.parameters() if p not in shrunk], "decoupled_weight_decay": True}
        progress = np.arange(1, cycle * len(batches) + 1) / (cycle * len(batches) + 1)
        self.rates = iter(np.interp(progress, [0, _WARM_UP, 1], [0, self.fitting.learning_rate, 0]).tolist())
        # A replayed step would keep a number as it was at the capture, but reads a tensor afresh.
        self.rate = torch.zeros((), device=model.device) if cycle else self.fitting.learning_rate
        self.optimiser = torch.optim.Adam(
            [decayed, *groups], self.rate, weight_decay=self.fitting.weight_decay, fused=True
        )
        device = torch.device(model.device).type
        has_bfloat16 = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        mixed = model.settings.precision == "mixed" or (model.settings.precision == "auto" and has_bfloat16)
        self.precision = torch.autocast(device, torch.bfloat16, enabled=mixed)

    def step(self, labelled: LabelledBatch) -> None:
        """Learn from one batch. To be captured, a step reads nothing back and changes only tensors, in place."""
        with self.precision:
            loss, side_loss = self.network.losses(labelled)
        self.optimiser.zero_grad()
        # Summed over outputs, or the gradients of thousands of them would sink below Adam's ε.
        (loss * self.network.head.out_features + side_loss).backward()
        self.optimiser.step()
        self.total_loss += loss.detach()
        if self.averaged is not self.network:
            self.steps += 1  # an exponential moving average, whose decay warms up to `averaging`
            moves = torch._foreach_sub(self.weights, self.averaged_weights)
            torch._foreach_mul_(moves, 1 - (self.steps / (self.steps + 9)).clamp(max=self.fitting.averaging))
            torch._foreach_add_(self.averaged_weights, moves)

    def run(self, number: int) -> None:
        """Train on batch `number`: by replaying its CUDA graph if the stream captures, and else by calling `step`.

        The whole first epoch is eager. It makes what a graph must find ready: Adam's moments, the libraries'
        workspaces, and the indices that each batch works out on the host when it is first used.
        """
        step, replays = partial(self.step, self.batches[number]), self.stream.replays
        if isinstance(self.rate, Tensor):
            self.rate.fill_(next(self.rates))
        if not self.stream.captures or self.eager_steps < len(self.batches):
            self.eager_steps += 1
            step()
        elif not replays:
            replays[number] = self._capture_and_check(step)
        else:
            if number not in replays:
                replays[number] = self.stream.capture(step)
            replays[number]()

    def _changing_tensors(self) -> list[Tensor]:
        moments = [moment for state in self.optimiser.state.values() for moment in state.values()]
        network = [*self.network.parameters(), *self.network.buffers()]
        return [tensor.detach() for tensor in (*network, *self.averaged_weights, *moments, self.steps, self.total_loss)]

    def _capture_and_check(self, step: Callable[[], None]) -> Callable[[], None]:
        """Take the step eagerly, undo it, and take it again from a new graph. Return the replay if the two agree."""
        tensors = self._changing_tensors()
        before = [tensor.clone() for tensor in tensors]
        with torch.random.fork_rng(self.stream.gpus):
            step()
        expected = [tensor.clone() for tensor in tensors]
        for tensor, earlier in zip(tensors, before, strict=True):
            tensor.copy_(earlier)
        for group in self.optimiser.param_groups:
            group["capturable"] = True  # only now, as Adam warns of a capturable step that is not captured
        self.stream.capture_begun = True
        replay = self.stream.capture(step)
        replay()
        if not all(map(partial(torch.allclose, rtol=1e-4, atol=1e-6, equal_nan=True), tensors, expected)):
            raise CaptureError("A replayed step differs from the same step taken eagerly.")
        return replay


def run_epoch(trainers: list[Trainer]) -> None:
    """Take a step of each trainer in turn, which keeps all their streams busy. A GPU may still be working on return."""
    orders = []
    for trainer in trainers:
        with trainer.stream.active():
            trainer.network.train()
            trainer.total_loss.zero_()
            orders.append(torch.randperm(len(trainer.batches)).tolist())
    for numbers in zip_longest(*orders):
        for trainer, number in zip(trainers, numbers, strict=True):
            if number is not None:
                with trainer.stream.active():
                    trainer.run(number)


@torch.no_grad()
def _tuning_scores(network: Network, batches: list[LabelledBatch]) -> tuple[float, float, float]:
    """The log loss, and if the outputs are few, the AUROC and AUPRC pooled over them."""
    network.eval()
    total, rows, labels, scores = 0.0, 0, [], []
    for labelled in batches:
        logits = network(labelled.batch)
        total, rows = total + float(labelled.loss(logits)) * len(logits), rows + len(logits)
        if logits.shape[1] <= _MOST_POOLED_OUTPUTS:
            observed = labelled.weights.expand_as(logits) > 0
            labels.append(labelled.labels(logits)[observed].cpu().numpy())
            scores.append(logits[observed].cpu().numpy())
    loss = total / rows if rows else math.nan
    if not labels or not math.isfinite(loss):
        return loss, math.nan, math.nan
    pooled = np.concatenate(labels), np.concatenate(scores)
    return loss, auroc(*pooled), auprc(*pooled)


@dataclass(frozen=True)
class FitSpec:
    """A network to fit, and what it learns from."""

    model: NeuralModel
    train: Examples
    tuning: Examples
    seed: int
    shared_batches: Callable[[NeuralModel, int], list[LabelledBatch]] | None = None
    """Where members share their training batches, a function that gives them for a number of patients a batch."""


class FitState:
    """A network in training, with its learning curve and the weights to keep: a cycle's last, or else the best."""

    def __init__(self, spec: FitSpec, stream: MemberStream) -> None:
        model, train = spec.model, spec.train
        self.model, self.stream, self.curve = model, stream, list[Epoch]()
        self.best_state, self.best_epoch, self.best_loss = State(), 0, math.inf
        with stream.active():
            torch.manual_seed(spec.seed)
            model.structure = model.learn_structure(train)
            model.network = model.build()
            model.network.head.bias.data = torch.tensor(train.base_logits())
            size, shared = model.fitting.patients_a_batch(len(np.unique(train.patients))), spec.shared_batches
            batches = shared(model, size) if shared else model.labelled_batches(train, size, spec.seed)
            has_event = train.labels.sum(axis=1) > 0
            events = min(len(np.unique(train.patients[rows])) for rows in (has_event, ~has_event))
            self.cycle = min(model.fitting.planned_epochs(events), model.settings.epochs)
            self.trainer = Trainer(model, batches, stream, self.cycle)
            self.tuning_batches = model.labelled_batches(spec.tuning, _TUNING_PATIENTS_A_BATCH)
        model.network = self.trainer.averaged

    @property
    def finished(self) -> bool:
        epochs = len(self.curve)
        if self.cycle:
            return epochs >= self.cycle
        return epochs >= self.model.settings.epochs or epochs - self.best_epoch > self.model.fitting.patience

    def evaluate(self) -> tuple[float, float, float, float]:
        """Return the losses and scores of the epoch just run, and keep the weights if they may be the member's."""
        epoch = len(self.curve)
        with self.stream.active():
            train_loss = float(self.trainer.total_loss) / len(self.trainer.batches)
            tuning_loss, tuning_auroc, tuning_auprc = _tuning_scores(self.model.network, self.tuning_batches)
            if not math.isfinite(train_loss + (tuning_loss if self.tuning_batches else 0)):
                raise TrainingError(f"The loss stopped being a number in epoch {epoch + 1}. Lower learning_rate.")
            improved = not self.tuning_batches or tuning_loss < self.best_loss
            if epoch + 1 == self.cycle or (improved and not self.cycle):
                self.best_state, self.best_epoch, self.best_loss = copy.deepcopy(self.model.state()), epoch, tuning_loss
        return train_loss, tuning_loss, tuning_auroc, tuning_auprc


def _train_an_epoch(fits: list[FitState]) -> None:
    """Add an epoch to each fit's curve, with the time divided evenly among them."""
    started = time.perf_counter()
    run_epoch([fit.trainer for fit in fits])
    scores = [fit.evaluate() for fit in fits]
    seconds = (time.perf_counter() - started) / len(fits)
    for fit, fit_scores in zip(fits, scores, strict=True):
        fit.curve.append(Epoch(*fit_scores, seconds))


def _fit_group(waiting: Iterator[FitSpec], capture: bool) -> list[list[Epoch]]:
    """Fit as many of the waiting networks as there is room for, and return their curves. Each runs its first epoch
    alone, which shows how much memory it needs."""
    fits = list[FitState]()
    try:
        with ExitStack() as streams:
            for spec in waiting:
                model = spec.model
                stream = new_stream(model.device, len(fits), capture and model.recordable and model.settings.epochs > 1)
                streams.callback(stream.close)
                fits.append(FitState(spec, stream))
                _train_an_epoch(fits[-1:])
                if not stream.has_room(len(fits)):
                    break
            while running := [fit for fit in fits if not fit.finished]:
                _train_an_epoch(running)
    except RuntimeError as error:
        # A GPU reports a faulty replay only when it is next waited for, so any later error may be a graph's.
        if is_out_of_gpu_memory(error) or not any(fit.stream.capture_begun for fit in fits):
            raise
        raise CaptureError(str(error).partition("\n")[0]) from error
    for fit in fits:
        fit.model.restore(fit.best_state)
    return [fit.curve for fit in fits]


def fit_together(specs: Iterable[FitSpec], capture: bool) -> list[list[Epoch]]:
    """Fit each network, and return their learning curves. Each ends as it would have ended alone."""
    waiting, curves = iter(specs), []
    while group_curves := _fit_group(waiting, capture):
        curves += group_curves
        torch.cuda.empty_cache()  # frees the graphs' pools; without a GPU it does nothing
    return curves
