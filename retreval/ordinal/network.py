"""The networks: three heads, and the ensemble that the trainer builds on one of them.

A head turns K levels into K − 1 tasks: "is the level above k?".
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..choices import OrdinalMethod
from ..errors import InputError, check_count


class Head(nn.Module):
    """An output layer for K ordered levels, which are numbered from 0."""

    _logits_per_task: tuple[int, ...] = ()

    def __init__(self, in_features: int, n_levels: int) -> None:
        super().__init__()
        check_count("in_features", in_features)
        self.n_levels = check_count("n_levels", n_levels, least=2)

    def loss(self, logits: Tensor, levels: Tensor, weights: Tensor | None = None) -> Tensor:
        """Return the loss of a batch, as a scalar.

        Args:
            logits: this head's output.
            levels: each example's true level, from 0 to K − 1; shape (examples,).
            weights: multiplies each example's share of the loss. By default all are 1.
        """
        self._check_batch(logits, levels, weights)
        return self._unchecked_loss(logits, levels, weights)

    def levels(self, logits: Tensor) -> Tensor:
        """Return each example's level from its `logits`: how many tasks are likelier than 0.5."""
        return (self.probabilities_above(logits) > 0.5).sum(dim=-1)

    def probabilities_above(self, logits: Tensor) -> Tensor:
        """Return P(level > k) from `logits`, for k = 0 … K − 2; shape (examples, K − 1)."""
        return torch.sigmoid(self._log_odds(logits))

    def _log_odds(self, logits: Tensor) -> Tensor:
        return logits

    def _unchecked_loss(self, logits: Tensor, levels: Tensor, weights: Tensor | None) -> Tensor:
        """Return `loss` without checking the levels, which would make a GPU wait at every step."""
        return self._task_losses(logits, levels, weights).sum() / len(levels)

    def _task_losses(self, logits: Tensor, levels: Tensor, weights: Tensor | None) -> Tensor:
        log_odds = self._log_odds(logits)
        above = levels[:, None] > self._tasks(logits)
        losses = functional.binary_cross_entropy_with_logits(
            log_odds, above.to(log_odds.dtype), reduction="none"
        )
        return losses if weights is None else losses * weights[:, None]

    def _tasks(self, logits: Tensor) -> Tensor:
        return torch.arange(self.n_levels - 1, device=logits.device)

    def _check_batch(self, logits: Tensor, levels: Tensor, weights: Tensor | None) -> None:
        shape = (self.n_levels - 1, *self._logits_per_task)
        if tuple(logits.shape[1:]) != shape or len(logits) == 0:
            raise InputError(
                f"logits has shape {tuple(logits.shape)}, but must be "
                f"(examples, {', '.join(map(str, shape))}). Pass this head's output."
            )
        for argument, values in (("levels", levels), ("weights", weights)):
            if values is not None and tuple(values.shape) != (len(logits),):
                raise InputError(
                    f"{argument} has shape {tuple(values.shape)}, but must be ({len(logits)},): "
                    "one value an example."
                )
        wrong = (levels < 0) | (levels >= self.n_levels) | (levels != levels.long())
        if wrong.any():
            raise InputError(
                f"levels holds {levels[wrong][0].item()}, but must hold whole numbers from 0 to "
                f"{self.n_levels - 1}. Number the levels from 0."
            )


class NiuHead(Head):
    """Niu et al. (2016): two logits a task, "not above" and "above", shaped (examples, K − 1, 2).

    The loss is their cross-entropy, summed over tasks and averaged over the batch.

    Args:
        in_features: the width of the layer before the head.
        n_levels: K, the number of levels.
        dtype: the parameters' type. By default it is torch's.

    Example:
        >>> head = NiuHead(in_features=8, n_levels=4)
        >>> logits = head(torch.zeros(5, 8))
        >>> tuple(logits.shape)
        (5, 3, 2)
        >>> head.loss(logits, torch.tensor([0, 1, 2, 3, 3])).backward()
        >>> tuple(head.levels(logits).shape), tuple(head.probabilities_above(logits).shape)
        ((5,), (5, 3))
    """

    _logits_per_task = (2,)

    def __init__(
        self, in_features: int, n_levels: int, *, dtype: torch.dtype | None = None
    ) -> None:
        super().__init__(in_features, n_levels)
        self.linear = nn.Linear(in_features, 2 * (n_levels - 1), dtype=dtype)

    def forward(self, features: Tensor) -> Tensor:
        """Return the logits of `features`, which are shaped (examples, in_features)."""
        return self.linear(features).unflatten(-1, (self.n_levels - 1, 2))

    def _log_odds(self, logits: Tensor) -> Tensor:
        # A softmax over two logits is the sigmoid of their difference.
        return logits[..., 1] - logits[..., 0]


class CoralHead(Head):
    """CORAL (Cao et al., 2020): one weight vector and K − 1 biases, shaped (examples, K − 1).

    The loss is the binary cross-entropy, summed over tasks and averaged over the batch.

    Args:
        in_features: the width of the layer before the head.
        n_levels: K, the number of levels.
        dtype: the parameters' type. By default it is torch's.

    Example:
        >>> head = CoralHead(in_features=8, n_levels=4)
        >>> logits = head(torch.zeros(5, 8))
        >>> tuple(logits.shape)
        (5, 3)
        >>> head.loss(logits, torch.tensor([0, 1, 2, 3, 3])).backward()
        >>> tuple(head.levels(logits).shape), tuple(head.probabilities_above(logits).shape)
        ((5,), (5, 3))
    """

    def __init__(
        self, in_features: int, n_levels: int, *, dtype: torch.dtype | None = None
    ) -> None:
        super().__init__(in_features, n_levels)
        self.linear = nn.Linear(in_features, 1, bias=False, dtype=dtype)
        # The biases alone separate the levels, and move slowly, so they start well apart.
        tasks = torch.arange(n_levels - 1, dtype=self.linear.weight.dtype)
        self.biases = nn.Parameter(min(4.0, 40 / n_levels) * ((n_levels - 2) / 2 - tasks))

    def forward(self, features: Tensor) -> Tensor:
        """Return the logits of `features`, which are shaped (examples, in_features)."""
        return self.linear(features) + self.biases


class CornHead(Head):
    """CORN (Shi et al., 2021): logit k is for P(level > k | level ≥ k), shaped (examples, K − 1).

    Task k sees only the examples at level k or above; the loss is the mean over those pairs.

    Args:
        in_features: the width of the layer before the head.
        n_levels: K, the number of levels.
        dtype: the parameters' type. By default it is torch's.

    Example:
        >>> head = CornHead(in_features=8, n_levels=4)
        >>> logits = head(torch.zeros(5, 8))
        >>> tuple(logits.shape)
        (5, 3)
        >>> head.loss(logits, torch.tensor([0, 1, 2, 3, 3])).backward()
        >>> tuple(head.levels(logits).shape), tuple(head.probabilities_above(logits).shape)
        ((5,), (5, 3))
    """

    def __init__(
        self, in_features: int, n_levels: int, *, dtype: torch.dtype | None = None
    ) -> None:
        super().__init__(in_features, n_levels)
        self.linear = nn.Linear(in_features, n_levels - 1, dtype=dtype)

    def forward(self, features: Tensor) -> Tensor:
        """Return the logits of `features`, which are shaped (examples, in_features)."""
        return self.linear(features)

    def probabilities_above(self, logits: Tensor) -> Tensor:
        """Return P(level > k) from `logits`: the product of the conditional probabilities."""
        return torch.sigmoid(logits).cumprod(dim=-1)

    def _unchecked_loss(self, logits: Tensor, levels: Tensor, weights: Tensor | None) -> Tensor:
        reached = levels[:, None] >= self._tasks(logits)
        losses = self._task_losses(logits, levels, weights)
        return torch.where(reached, losses, 0).sum() / reached.sum()


HEADS: dict[str, Callable[..., Head]] = {"niu": NiuHead, "coral": CoralHead, "corn": CornHead}


@dataclass(frozen=True)
class Architecture:
    """The shape of an ensemble. A model file stores it, and so outlives a change of recipe."""

    layer: str  # "silu" or "classic"
    width: int  # of each hidden layer
    depth: int  # the number of hidden layers
    members: int  # the number of networks


class StackedLinear(nn.Module):
    """One `nn.Linear` a member, initialised as torch initialises it."""

    def __init__(self, members: int, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__()
        bound = inputs**-0.5

        def uniform(rows: int) -> nn.Parameter:
            return nn.Parameter(
                torch.empty(members, rows, outputs, dtype=torch.float32).uniform_(-bound, bound)
            )

        self.weight = uniform(inputs)
        self.bias = uniform(1) if bias else None

    def forward(self, inputs: Tensor) -> Tensor:
        if self.bias is None:
            return torch.bmm(inputs, self.weight)
        return torch.baddbmm(self.bias, inputs, self.weight)


class _SingleBatchNorm(nn.BatchNorm1d):
    """BatchNorm for an ensemble of one."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.squeeze(0)).unsqueeze(0)


def _classic_layer(members: int, inputs: int, width: int) -> list[nn.Module]:
    if members != 1:
        raise ValueError("a classic network has one member")
    linear = StackedLinear(1, inputs, width, bias=False)
    return [linear, nn.LeakyReLU(), nn.Dropout(0.2), _SingleBatchNorm(width)]


def _silu_layer(members: int, inputs: int, width: int) -> list[nn.Module]:
    return [StackedLinear(members, inputs, width), nn.SiLU()]


_LAYERS = {"classic": _classic_layer, "silu": _silu_layer}


class Ensemble(nn.Module):
    """Multilayer perceptrons that each end in a head, computed side by side.

    Every parameter and activation has the members on its first axis. On small tables a step's cost
    is mostly overhead, so one batched product for all members is far quicker than one each.
    """

    def __init__(
        self, shape: Architecture, method: OrdinalMethod, n_inputs: int, n_levels: int
    ) -> None:
        super().__init__()
        self.architecture = shape
        self.method = method
        layers: list[nn.Module] = []
        for inputs in [n_inputs] + [shape.width] * (shape.depth - 1):
            layers += _LAYERS[shape.layer](shape.members, inputs, shape.width)
        self.body = nn.Sequential(*layers)
        # Under another default type, the same seed would draw other numbers.
        self.head = HEADS[method](shape.width, n_levels, dtype=torch.float32)
        _stack(self.head, shape.members)
        self.float()

    def forward(self, inputs: Tensor) -> Tensor:
        """Return each member's logits, from inputs shaped (members, rows, inputs)."""
        return self.head(self.body(inputs))

    def probabilities_above(self, inputs: Tensor) -> Tensor:
        """Return P(level > k), averaged over the members, from inputs shaped (rows, inputs)."""
        logits = self(inputs.expand(self.architecture.members, -1, -1))
        # In float32, confident rows would all round to 1, and tie when ranked.
        return self.head.probabilities_above(logits.double()).mean(dim=0)


def _stack(head: nn.Module, members: int) -> None:
    """Give each member its own copy of the head's parameters."""
    for name, values in list(head.named_parameters(recurse=False)):
        setattr(head, name, nn.Parameter(values.detach().repeat(members, 1, 1)))
    for name, linear in list(head.named_children()):
        assert isinstance(linear, nn.Linear)
        has_bias = linear.bias is not None
        stacked = StackedLinear(members, linear.in_features, linear.out_features, bias=has_bias)
        setattr(head, name, stacked)
