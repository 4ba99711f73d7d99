"""Training: the recipes, the splits of the rows, and the loop."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..choices import OrdinalMethod, OrdinalRecipe
from ..errors import InputError, check_count
from ..evaluation.loop import progress_bar
from .features import Encoded, Scaler
from .network import Architecture, Ensemble

# Fewer rows than this would choose an epoch by chance, and are better spent on training.
_FEWEST_VALIDATION_ROWS = 10
_MOST_VALIDATION_ROWS = 2000
# The most inputs that are expanded at once to validate or predict: 32 MiB of float32.
_BLOCK_INPUTS = 2**23
_BLOCK_ROWS = 4096
# Guessing costs 0.69 a task. Adam's steps are bounded, so a run can be lost yet stay finite.
_DIVERGED_LOSS_PER_TASK = 1000.0
# torch's random state belongs to the process, so fits in several threads take turns.
_RANDOM_STATE = threading.Lock()


@dataclass(frozen=True)
class Recipe:
    """How a network is built and trained."""

    architecture: Architecture
    epochs: int
    batch_size: int
    learning_rate: float
    quantile_knots: int = 0  # 0 gives the network the standardised features alone
    quantile_ramps: int = 0
    weight_decay: float = 0.0
    input_penalty: float = 0.0  # L1 on the first layer, which silences useless inputs
    one_cycle: bool = False
    validation_folds: int = 0  # each member holds out one of these folds; 0 keeps the last epoch


def _classic(n_rows: int, n_features: int) -> Recipe:
    architecture = Architecture("classic", width=300, depth=2, members=1)
    return Recipe(architecture, epochs=50, batch_size=128, learning_rate=0.05)


def _default(n_rows: int, n_features: int) -> Recipe:
    # Larger tables get larger batches, then fewer epochs, so a fit grows slower than its table.
    batch_size = min(max(math.ceil(n_rows * 0.9 / 8) + 1, 16), 256)
    epochs = min(max(300_000 // n_rows, 8), 100)
    # Averaging many members matters where rows are few.
    members = 10 if n_rows < 20_000 else 4
    return Recipe(
        Architecture("silu", width=64, depth=2, members=members),
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=0.02,
        quantile_knots=129,
        # Wide tables get fewer ramps a feature, and in the end none.
        quantile_ramps=min(24, 256 // n_features) if n_features <= 128 else 0,
        weight_decay=0.2,
        input_penalty=1e-3,
        one_cycle=True,
        validation_folds=10,
    )


RECIPES = {"default": _default, "classic": _classic}


def choose_recipe(
    name: OrdinalRecipe,
    shape: tuple[int, int],
    epochs: int | None,
    batch_size: int | None,
    learning_rate: float | None,
) -> Recipe:
    """Return the named recipe for (rows, numeric features), with whichever settings are given."""
    recipe = RECIPES[name](*shape)
    if epochs is not None:
        recipe = replace(recipe, epochs=check_count("epochs", epochs))
    if batch_size is not None:
        recipe = replace(recipe, batch_size=check_count("batch_size", batch_size, least=2))
    if learning_rate is not None:
        if not (isinstance(learning_rate, Real) and 0 < float(learning_rate) < math.inf):
            raise InputError(
                f"learning_rate is {learning_rate!r}, but must be a positive number, such as 0.01."
            )
        recipe = replace(recipe, learning_rate=float(learning_rate))
    return recipe


def stratified_holdout(
    levels: np.ndarray, groups: np.ndarray, share: float, random: np.random.Generator
) -> np.ndarray:
    """Return a mask of about `share` of each level's rows; shape (rows,).

    The rows of a group stay together, and every level keeps a row to train on.
    """
    group_levels = levels[np.unique(groups, return_index=True)[1]]
    counts = np.bincount(group_levels)
    # Rounding the running total keeps many small levels from all rounding the same way.
    quotas = np.diff(np.round(share * counts.cumsum()).astype(np.int64), prepend=0)
    is_held = np.zeros(len(group_levels), dtype=bool)
    for level in np.flatnonzero(counts):
        shuffled = random.permutation(np.flatnonzero(group_levels == level))
        is_held[shuffled[: min(quotas[level], len(shuffled) - 1)]] = True
    # A level may occur only in groups whose first row has another.
    for level in np.setdiff1d(levels, levels[~is_held[groups]]):
        is_held[groups[np.argmax(levels == level)]] = False
    return is_held[groups]


def member_splits(
    levels: np.ndarray, groups: np.ndarray, members: int, folds: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return each member's training and validation rows, as two arrays shaped (members, rows).

    A member validates on one row of a group, and trains on no other row of that group.
    """
    first_rows = np.unique(groups, return_index=True)[1]
    # The only group of a level is never held out.
    group_counts = np.bincount(levels[first_rows], minlength=levels.max() + 1)
    needed_groups = groups[group_counts[levels] <= 1]
    spare = random.permutation(first_rows[~np.isin(groups[first_rows], needed_groups)])
    size = min(len(spare) // folds, _MOST_VALIDATION_ROWS) if folds else 0
    if size < _FEWEST_VALIDATION_ROWS:
        return np.tile(np.arange(len(levels)), (members, 1)), np.empty((members, 0), np.int64)
    dealt = spare[: size * folds]
    # Dealing the rows out in order of level gives every fold the same share of each.
    dealt = dealt[np.argsort(levels[dealt], kind="stable")].reshape(size, folds)
    validation = np.ascontiguousarray(dealt.T[:members])
    training = [np.flatnonzero(~np.isin(groups, groups[held])) for held in validation]
    # Members step together, so one that has fewer rows sees some of them twice.
    longest = max(map(len, training))
    for member, rows in enumerate(training):
        if len(rows) < longest:
            training[member] = np.append(rows, random.choice(rows, longest - len(rows)))
    return np.array(training), validation


def block_rows(network: Ensemble, n_inputs: int) -> int:
    """Return how many rows each member may be given at once, outside training."""
    return min(max(_BLOCK_INPUTS // (network.architecture.members * n_inputs), 1), _BLOCK_ROWS)


class _Batch(NamedTuple):
    """Some rows for each member."""

    inputs: Tensor  # shape (members, rows, inputs)
    levels: Tensor  # shape (members, rows)
    weights: Tensor  # shape (members, rows)


class _DeviceTable:
    """The training rows, moved to the device once.

    A category stays one number a row. Only a batch is expanded to one input for each category.
    """

    def __init__(
        self,
        encoded: Encoded,
        scaler: Scaler,
        levels: np.ndarray,
        weights: np.ndarray,
        device: torch.device,
    ) -> None:
        numbers = scaler.number_inputs(encoded.numbers)
        counts = np.array([len(shares) for shares in scaler.flag_shares], np.int64)
        starts = numbers.shape[1] + counts.cumsum() - counts
        is_set = encoded.flags < counts
        unset = -np.concatenate([np.empty(0), *scaler.flag_shares])

        self._numbers = torch.as_tensor(numbers, device=device)
        self._unset_flags = torch.as_tensor(unset.astype(np.float32), device=device)
        self._flag_inputs = torch.as_tensor(starts + encoded.flags * is_set, device=device)
        self._flag_values = torch.as_tensor(is_set.astype(np.float32), device=device)
        self._levels = torch.as_tensor(levels, device=device)
        self._weights = torch.as_tensor(weights, device=device)

    def take(self, positions: Tensor) -> _Batch:
        """Return each member's rows, from positions shaped (members, rows)."""
        rows = positions.flatten()
        inputs = self._numbers.index_select(0, rows)
        if len(self._unset_flags):
            inputs = torch.cat([inputs, self._unset_flags.expand(len(rows), -1)], dim=1)
            inputs.scatter_add_(1, self._flag_inputs[rows], self._flag_values[rows])
        return _Batch(
            inputs=inputs.unflatten(0, positions.shape),
            levels=self._levels.take(positions),
            weights=self._weights.take(positions),
        )


def train(
    encoded: Encoded,
    scaler: Scaler,
    levels: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    *,
    n_levels: int,
    method: OrdinalMethod,
    recipe: Recipe,
    device: torch.device,
    random: np.random.Generator,
    progress: bool | None,
) -> Ensemble:
    """Return a trained ensemble, in evaluation mode.

    `levels`, `weights` and `groups` give each row's level number, weight and group of copies.
    """
    members = recipe.architecture.members
    splits = member_splits(levels, groups, members, recipe.validation_folds, random)
    weights = (weights / weights.mean()).astype(np.float32)
    with _isolated(device, random), progress_bar("Training", recipe.epochs, progress) as advance:
        table = _DeviceTable(encoded, scaler, levels, weights, device)
        training, validation = (torch.as_tensor(rows, device=device) for rows in splits)
        with torch.device("cpu"):  # whatever torch's default device is
            network = Ensemble(recipe.architecture, method, scaler.n_inputs, n_levels)
        network.to(device)
        best = None
        if validation.numel():
            blocks = validation.split(block_rows(network, scaler.n_inputs), dim=1)
            best = _BestEpochs(network, lambda: map(table.take, blocks))
        for _ in _epochs(network, table, training, recipe):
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


def _epochs(
    network: Ensemble, table: _DeviceTable, training: Tensor, recipe: Recipe
) -> Iterator[None]:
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
            loss = _loss(network, table.take(batch))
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
        _check_loss(_loss(network.eval(), table.take(batch)).item(), network, epoch, recipe)


class _BestEpochs:
    """Each member's parameters from the epoch that did best on its own validation rows."""

    def __init__(self, network: Ensemble, validation: Callable[[], Iterable[_Batch]]) -> None:
        self._network = network
        self._validation = validation
        self._errors = torch.full_like(next(network.parameters())[:, 0, 0], math.inf)
        self._kept = [values.detach().clone() for values in network.parameters()]

    @torch.no_grad()
    def consider(self) -> None:
        """Keep the parameters of each member that has never done better."""
        errors = torch.zeros_like(self._errors)
        for batch in self._validation():
            errors += self._batch_errors(batch)
        better = errors <= self._errors
        self._errors = torch.where(better, errors, self._errors)
        for kept, values in zip(self._kept, self._network.parameters(), strict=True):
            kept.copy_(torch.where(better[:, None, None], values, kept))

    @torch.no_grad()
    def restore(self) -> None:
        """Put the kept parameters back into the network."""
        for kept, values in zip(self._kept, self._network.parameters(), strict=True):
            values.copy_(kept)

    def _batch_errors(self, batch: _Batch) -> Tensor:
        """Return each member's absolute error plus its tasks' squared error; shape (members,)."""
        # Not the loss: a few confident mistakes turn it upward while predictions still improve.
        inputs, levels, weights = batch
        above = self._network.head.probabilities_above(self._network.eval()(inputs))
        truth = levels[..., None] > torch.arange(above.shape[-1], device=levels.device)
        squared = (above - truth.float()).square().sum(dim=-1)
        absolute = ((above > 0.5).sum(dim=-1) - levels).abs()
        return ((squared + absolute) * weights).sum(dim=1)


def batch_sizes(n_rows: int, batch_size: int) -> list[int]:
    """Return the sizes of an epoch's batches. A last row joins a batch: BatchNorm needs two."""
    full, rest = divmod(n_rows, batch_size)
    if rest == 1 and full:
        return [batch_size] * (full - 1) + [batch_size + 1]
    return [batch_size] * full + ([rest] if rest else [])


def _one_cycle(step: int, steps: int) -> float:
    """Return the share of the peak learning rate: a linear rise, then a cosine fall to zero."""
    time = (step + 0.5) / steps
    peak = 0.2
    if time < peak:
        return time / peak
    return (1 + math.cos(math.pi * (time - peak) / (1 - peak))) / 2


def _loss(network: Ensemble, batch: _Batch) -> Tensor:
    """Return the head's loss over all members' rows."""
    logits = network(batch.inputs).flatten(0, 1)
    return network.head._unchecked_loss(logits, batch.levels.flatten(), batch.weights.flatten())


def _check_loss(loss: float, network: Ensemble, epoch: int, recipe: Recipe) -> None:
    if not loss < _DIVERGED_LOSS_PER_TASK * (network.head.n_levels - 1):
        raise InputError(
            f"Training diverged: the loss is {loss:.3g} in epoch {epoch + 1}. "
            f"Choose a learning rate below {recipe.learning_rate:g}."
        )
