"""Everything that training produces and prediction needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ..choices import OrdinalRecipe
from ._features import Encoded, Feature
from ._network import Ensemble
from ._scaler import Scaler

_BLOCK_ROWS = 4096


@dataclass
class Fitted:
    network: Ensemble
    scaler: Scaler
    recipe: OrdinalRecipe
    levels: np.ndarray
    columns: list[str] | None
    target: str | None
    features: Sequence[Feature] = ()  # none in a model of format 1, which reads only numbers

    @property
    def readings(self) -> Sequence[Feature]:
        return self.features or [Feature()] * len(self.scaler.mean)

    def probabilities_above(self, encoded: Encoded) -> np.ndarray:
        """P(level > k) for k = 0 … K − 2, never rising with k."""
        device = next(self.network.parameters()).device
        blocks = []
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            for start in range(0, len(encoded.numbers), _BLOCK_ROWS):
                inputs = self.scaler.transform(encoded.rows(slice(start, start + _BLOCK_ROWS)))
                above = self.network.probabilities_above(torch.as_tensor(inputs, device=device))
                blocks.append(above.cpu().numpy())
        # Independent tasks can contradict each other. Sorting mends that, and changes neither
        # how many exceed 0.5 nor their sum, so the prediction and the expected level stand.
        return np.sort(np.concatenate(blocks), axis=1)[:, ::-1]
