"""Every metric."""

from dataclasses import replace

from .average_precision import average_precision, graded_average_precision
from .counts import f1, precision, recall
from .definition import Definition, Parameter, Variant
from .gain import discounted_gain, normalised_gain
from .judged import binary_preference, inferred_average_precision, judged_share
from .ranks import area_under_roc, first_rank, hit, inverse_negative_penalty, reciprocal_rank
from .user_models import expected_reciprocal_rank, rank_biased_precision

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
    Definition(
        "P",
        precision,
        "required",
        options={"norm": ("k", "last")},
        variants={("norm", "last"): Variant(averages_ties=False)},
    ),
    Definition("recall", recall, "required", options={"norm": ("R", "min")}),
    Definition("F1", f1, "required"),
    Definition("hit", hit, "required"),
    Definition("MRR", reciprocal_rank, looks_to="first"),
    _MEAN_RANK,
    replace(_MEAN_RANK, name="median_rank", median=True, averages_ties=False),
    Definition("mINP", inverse_negative_penalty, "refused", averages_ties=False),
    Definition(
        "AUC",
        area_under_roc,
        "refused",
        reads_every_item=True,
        finds="pair of a relevant and another item",
    ),
    Definition("RBP", rank_biased_precision, parameters={"p": Parameter(0.8, 0, 1)}),
    Definition(
        "ERR",
        expected_reciprocal_rank,
        parameters={"max": Parameter(4, 0, 1000)},
        graded=True,
        averages_ties=False,
    ),
    Definition(
        "bpref",
        binary_preference,
        "refused",
        reads_judgments=True,
        sees_judged_only=True,
        averages_ties=False,
    ),
    Definition(
        "infAP", inferred_average_precision, "refused", reads_judgments=True, averages_ties=False
    ),
    Definition("judged", judged_share, reads_judgments=True, is_of_relevance=False),
)

DEFINITIONS = {definition.name: definition for definition in _ALL}
