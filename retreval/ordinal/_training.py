"""The training loop. The table moves to the device once; a batch is an index into it."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..choices import OrdinalMethod
from ..errors import InputError
from ..progress import ProgressBar
from ._network import Ensemble
from ._recipes import Recipe
from ._splits import member_splits

# Guessing costs 0.69 a task. Adam's steps are bounded, so a run can be lost yet stay finite.
_DIVERGED_LOSS_PER_TASK = 1000.0
# torch's random state belongs to the process, so fits in several threads take turns.
_RANDOM_STATE = threading.Lock()


class _Rows(NamedTuple):
    inputs: Tensor
    levels: Tensor
    weights: Tensor

    def take(self, positions: Tensor) -> _Rows:
        """Each member's rows, from positions shaped (members, rows)."""
        flat = positions.flatten()
        return _Rows(*(part.index_select(0, flat).unflatten(0, positions.shape) for part in self))


def train(
    inputs: np.ndarray,
    levels: np.ndarray,
    weights: np.ndarray,
    *,
    n_levels: int,
    method: OrdinalMethod,
    recipe: Recipe,
    device: torch.device,
    random: np.random.Generator,
    progress: bool | None,
) -> Ensemble:
    """A trained ensemble, in evaluation mode."""
    splits = member_splits(levels, recipe.architecture.members, recipe.validation_folds, random)
    with _isolated(device, random), ProgressBar("Training", recipe.epochs, progress) as advance:
        rows = _Rows(*(torch.as_tensor(part, device=device) for part in (inputs, levels, weights)))
        training, validation = (torch.as_tensor(part, device=device) for part in splits)
        with torch.device("cpu"):  # whatever torch's default device is
            network = Ensemble(recipe.architecture, method, inputs.shape[1], n_levels)
        network.to(device)
        best = _BestEpochs(network, rows.take(validation)) if validation.numel() else None
        for _ in _epochs(network, rows, training, recipe):
            if best is not None:
                best.consider()
            advance(1)
        if best is not None:
            best.restore()
    network.zero_grad()
    return network.eval()


@contextmanager
def _isolated(device: torch.device, random: np.random.Generator) -> Iterator[None]:
    """Neither disturb the caller's random numbers nor inherit its no_grad or autocast."""
    gpus = [device.index] if device.type == "cuda" else []
    with (
        _RANDOM_STATE,
        torch.random.fork_rng(gpus),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        seed = int(random.integers(2**63))
        torch.default_generator.manual_seed(seed)
        for index in gpus:
            torch.cuda.default_generators[index].manual_seed(seed)
        yield


def _epochs(network: Ensemble, rows: _Rows, training: Tensor, recipe: Recipe) -> Iterator[None]:
    """Train each member on its row of `training`, pausing after every epoch."""
    sizes = batch_sizes(training.shape[1], recipe.batch_size)
    steps = recipe.epochs * len(sizes)
    optimizer = torch.optim.AdamW(
        network.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
    )
    first_weights = next(network.parameters())

    for epoch in range(recipe.epochs):
        network.train()
        total = torch.zeros((), device=training.device)
        draws = torch.rand(training.shape, dtype=torch.float32, device=training.device)
        order = training.gather(1, draws.argsort(1))
        for step, batch in enumerate(order.split(sizes, dim=1), start=epoch * len(sizes)):
            if recipe.one_cycle:
                optimizer.param_groups[0]["lr"] = recipe.learning_rate * _one_cycle(step, steps)
            loss = _loss(network, rows.take(batch))
            total += loss.detach()
            # The sum over members, so that each learns as it would alone.
            objective = loss * len(batch)
            if recipe.input_penalty:
                objective = objective + recipe.input_penalty * first_weights.abs().sum()
            optimizer.zero_grad()
            objective.backward()
            optimizer.step()
        _check_loss(total.item() / len(sizes), network, epoch, recipe)
        yield

    # The loop saw no loss after its last step.
    with torch.no_grad():
        _check_loss(_loss(network.eval(), rows.take(batch)).item(), network, epoch, recipe)


class _BestEpochs:
    """Each member's parameters from the epoch that did best on its own validation rows."""

    def __init__(self, network: Ensemble, validation: _Rows) -> None:
        self._network = network
        self._validation = validation
        self._errors = torch.full_like(validation.weights[:, 0], math.inf)
        self._kept = [values.detach().clone() for values in network.parameters()]

    @torch.no_grad()
    def consider(self) -> None:
        errors = self._validation_errors()
        better = errors <= self._errors
        self._errors = torch.where(better, errors, self._errors)
        for kept, values in zip(self._kept, self._network.parameters(), strict=True):
            kept.copy_(torch.where(better[:, None, None], values, kept))

    @torch.no_grad()
    def restore(self) -> None:
        for kept, values in zip(self._kept, self._network.parameters(), strict=True):
            values.copy_(kept)

    def _validation_errors(self) -> Tensor:
        # Not the loss: a few confident mistakes turn it upward while predictions still improve.
        inputs, levels, weights = self._validation
        above = self._network.head.probabilities_above(self._network.eval()(inputs))
        truth = levels[..., None] > torch.arange(above.shape[-1], device=levels.device)
        squared = (above - truth.float()).square().sum(dim=-1)
        absolute = ((above > 0.5).sum(dim=-1) - levels).abs()
        return ((squared + absolute) * weights).sum(dim=1)


def batch_sizes(n_rows: int, batch_size: int) -> list[int]:
    """Full batches, then the rest. A single row left over joins the last: BatchNorm needs two."""
    full, rest = divmod(n_rows, batch_size)
    if rest == 1 and full:
        return [batch_size] * (full - 1) + [batch_size + 1]
    return [batch_size] * full + ([rest] if rest else [])


def _one_cycle(step: int, steps: int) -> float:
    """The share of the peak learning rate: a linear rise, then a cosine fall to zero."""
    time, peak = (step + 0.5) / steps, 0.2
    return time / peak if time < peak else (1 + math.cos(math.pi * (time - peak) / (1 - peak))) / 2


def _loss(network: Ensemble, rows: _Rows) -> Tensor:
    """The head's loss over all members' rows."""
    logits = network(rows.inputs).flatten(0, 1)
    return network.head._unchecked_loss(logits, rows.levels.flatten(), rows.weights.flatten())


def _check_loss(loss: float, network: Ensemble, epoch: int, recipe: Recipe) -> None:
    if not loss < _DIVERGED_LOSS_PER_TASK * (network.head.n_levels - 1):
        raise InputError(
            f"Training diverged: the loss is {loss:.3g} in epoch {epoch + 1}. "
            f"Choose a learning rate below {recipe.learning_rate:g}."
        )
