"""An ensemble of multilayer perceptrons that end in an ordinal head, computed side by side.

Every parameter and activation has the members on its first axis. On small tables a step's cost is
mostly overhead, so one batched product for all members is several times quicker than one each.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..choices import OrdinalMethod
from ._heads import HEADS


@dataclass(frozen=True)
class Architecture:
    """A model file stores this, so that old files outlive a change of recipe."""

    layer: str
    width: int
    depth: int
    members: int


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
    def __init__(
        self, shape: Architecture, method: OrdinalMethod, n_inputs: int, n_levels: int
    ) -> None:
        super().__init__()
        self.architecture = shape
        self.method = method
        layers: list[nn.Module] = []
        for inputs in [n_inputs] + [shape.width] * (shape.depth - 1):
            layers += _LAYERS[shape.layer](shape.members, inputs, shape.width)
        # Under another default type, the same seed would draw other numbers.
        self.body = nn.Sequential(*layers)
        self.head = HEADS[method](shape.width, n_levels, dtype=torch.float32)
        _stack(self.head, shape.members)
        self.float()

    def forward(self, inputs: Tensor) -> Tensor:
        """Each member's logits, from inputs shaped (members, rows, inputs)."""
        return self.head(self.body(inputs))

    def probabilities_above(self, inputs: Tensor) -> Tensor:
        """P(level > k), averaged over the members, from inputs shaped (rows, inputs)."""
        logits = self(inputs.expand(self.architecture.members, -1, -1))
        # In float32, confident rows would all round to 1, and tie when ranked.
        return self.head.probabilities_above(logits.double()).mean(dim=0)


def _stack(head: nn.Module, members: int) -> None:
    """Give each member its own copy of the head's parameters."""
    for name, values in list(head.named_parameters(recurse=False)):
        setattr(head, name, nn.Parameter(values.detach().repeat(members, 1, 1)))
    for name, linear in list(head.named_children()):
        assert isinstance(linear, nn.Linear)
        sizes = linear.in_features, linear.out_features
        setattr(head, name, StackedLinear(members, *sizes, bias=linear.bias is not None))
