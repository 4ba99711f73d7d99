"""Every metric."""

from dataclasses import replace

from .average_precision import average_precision, graded_average_precision
from .counts import precision, recall
from .definition import Definition, Variant
from .gain import discounted_gain, normalised_gain
from .ranks import first_rank, hit, inverse_negative_penalty, reciprocal_rank

_AP_OPTIONS = {"norm": ("R", "min", "hits"), "rule": ("step", "trapezoid")}
_AP_VARIANTS = {
    ("norm", "hits"): Variant(averages_ties=False),
    ("rule", "trapezoid"): Variant(averages_ties=False, stands_alone=True),
}
_GAINS = {"gain": ("linear", "exp")}

_MEAN_RANK = Definition(
    "mean_rank", first_rank, "refused", looks_to="first", is_fraction=False, is_rank=True
)

_ALL = (
    Definition(
        "graded_mAP",
        graded_average_precision,
        "refused",
        graded=True,
        looks_to="grade 1",
        finds="relevant item of grade 1",
    ),
    Definition("mAP", average_precision, options=_AP_OPTIONS, variants=_AP_VARIANTS),
    Definition("DCG", discounted_gain, options=_GAINS, graded=True, is_fraction=False),
    Definition("nDCG", normalised_gain, options=_GAINS, graded=True),
    Definition("P", precision, "required"),
    Definition("recall", recall, "required", options={"norm": ("R", "min")}),
    Definition("hit", hit, "required"),
    Definition("MRR", reciprocal_rank, looks_to="first"),
    _MEAN_RANK,
    replace(_MEAN_RANK, name="median_rank", median=True, averages_ties=False),
    Definition("mINP", inverse_negative_penalty, "refused", averages_ties=False),
)

DEFINITIONS = {definition.name: definition for definition in _ALL}
