"""Re-scoring that never holds the score matrix, and the fusion of runs.

`dual_softmax`, `csls` and `k_reciprocal` give scores for `evaluate`, `top_k` and `explain`. Each
uses the other test queries, so a result's signature names it.
"""

from .fusion import fuse
from .hubness import csls, dual_softmax
from .reciprocal import k_reciprocal

__all__ = ["csls", "dual_softmax", "fuse", "k_reciprocal"]
