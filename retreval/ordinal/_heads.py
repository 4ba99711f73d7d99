"""Output layers that turn K levels into K − 1 tasks: "is the level above k?"."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..errors import InputError


class Head(nn.Module):
    """What the three methods share. Levels are numbered from 0."""

    _logits_per_task: tuple[int, ...] = ()

    def __init__(self, in_features: int, n_levels: int) -> None:
        super().__init__()
        for argument, value, least in (("in_features", in_features, 1), ("n_levels", n_levels, 2)):
            if not isinstance(value, Integral) or value < least:
                raise InputError(
                    f"{argument} is {value!r}, but must be an integer from {least} up."
                )
        self.n_levels = int(n_levels)

    def loss(self, logits: Tensor, levels: Tensor, weights: Tensor | None = None) -> Tensor:
        """The batch's loss. `weights` multiplies each example's share of it."""
        self._check_batch(logits, levels, weights)
        return self._unchecked_loss(logits, levels, weights)

    def levels(self, logits: Tensor) -> Tensor:
        """The predicted level: the number of tasks whose probability exceeds 0.5."""
        return (self.probabilities_above(logits) > 0.5).sum(dim=-1)

    def probabilities_above(self, logits: Tensor) -> Tensor:
        """P(level > k) for k = 0 … K − 2."""
        return torch.sigmoid(self._log_odds(logits))

    def _log_odds(self, logits: Tensor) -> Tensor:
        return logits

    def _unchecked_loss(self, logits: Tensor, levels: Tensor, weights: Tensor | None) -> Tensor:
        """`loss` for the trainer: checking the levels would make a GPU wait at every step."""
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
    """

    _logits_per_task = (2,)

    def __init__(
        self, in_features: int, n_levels: int, *, dtype: torch.dtype | None = None
    ) -> None:
        super().__init__(in_features, n_levels)
        self.linear = nn.Linear(in_features, 2 * (n_levels - 1), dtype=dtype)

    def forward(self, features: Tensor) -> Tensor:
        return self.linear(features).unflatten(-1, (self.n_levels - 1, 2))

    def _log_odds(self, logits: Tensor) -> Tensor:
        # A softmax over two logits is the sigmoid of their difference.
        return logits[..., 1] - logits[..., 0]


class CoralHead(Head):
    """CORAL (Cao et al., 2020): one weight vector and K − 1 biases, shaped (examples, K − 1).

    The loss is the binary cross-entropy, summed over tasks and averaged over the batch.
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
        return self.linear(features) + self.biases


class CornHead(Head):
    """CORN (Shi et al., 2021): logit k is for P(level > k | level ≥ k), shaped (examples, K − 1).

    Task k sees only the examples at level k or above; the loss is the mean over those pairs.
    """

    def __init__(
        self, in_features: int, n_levels: int, *, dtype: torch.dtype | None = None
    ) -> None:
        super().__init__(in_features, n_levels)
        self.linear = nn.Linear(in_features, n_levels - 1, dtype=dtype)

    def forward(self, features: Tensor) -> Tensor:
        return self.linear(features)

    def probabilities_above(self, logits: Tensor) -> Tensor:
        """P(level > k) for k = 0 … K − 2: the product of the conditional probabilities."""
        return torch.sigmoid(logits).cumprod(dim=-1)

    def _unchecked_loss(self, logits: Tensor, levels: Tensor, weights: Tensor | None) -> Tensor:
        reached = levels[:, None] >= self._tasks(logits)
        losses = self._task_losses(logits, levels, weights)
        return torch.where(reached, losses, 0).sum() / reached.sum()


HEADS: dict[str, Callable[..., Head]] = {"niu": NiuHead, "coral": CoralHead, "corn": CornHead}
