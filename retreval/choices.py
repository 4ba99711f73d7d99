"""The values that arguments take. Editors complete them; the checks and the flags read them."""

from collections.abc import Iterable
from typing import Literal, TypeAlias, get_args

ProtocolName: TypeAlias = Literal[
    "epic",
    "image-text",
    "metric-learning",
    "reid",
    "oxford",
    "trec",
    "beir",
    "msmarco",
    "link-prediction",
]
Side: TypeAlias = Literal["rows", "columns"]
Directions: TypeAlias = Literal["rows", "columns", "both"]
TieRule: TypeAlias = Literal["average", "first", "last", "best", "worst", "middle"]
EmptyRule: TypeAlias = Literal["skip", "zero", "one", "error"]
MissingRule: TypeAlias = Literal["zero", "skip"]
Similarity: TypeAlias = Literal["cosine", "dot", "euclidean", "hamming", "maxsim"]
BackendName: TypeAlias = Literal["auto", "numpy", "torch", "cupy"]
KernelName: TypeAlias = Literal["auto", "count", "sort"]
OutputFormat: TypeAlias = Literal["table", "json", "csv", "markdown", "latex"]
PairedTest: TypeAlias = Literal["t", "permutation"]
OxfordSetting: TypeAlias = Literal["easy", "medium", "hard"]
EpicTerm: TypeAlias = Literal["verbs", "nouns"]
RepeatRule: TypeAlias = Literal["best", "keep"]
FusionMethod: TypeAlias = Literal["rrf", "sum"]
FileKind: TypeAlias = Literal["run", "qrels", "result"]
OrdinalMethod: TypeAlias = Literal["niu", "coral", "corn"]
OrdinalRecipe: TypeAlias = Literal["default", "classic"]
CheckName: TypeAlias = Literal[
    "column-order",
    "compressed",
    "different-queries",
    "item-numbers",
    "negative-scores",
    "no-cameras",
    "no-label",
    "no-non-relevant",
    "no-shared-items",
    "own-ids",
    "padding",
    "row-numbers",
    "similar-ids",
    "similar-labels",
    "zero-grades",
]
Accept: TypeAlias = CheckName | Iterable[CheckName] | None

PROTOCOL_NAMES: tuple[ProtocolName, ...] = get_args(ProtocolName)
SIDES: tuple[Side, ...] = get_args(Side)
DIRECTIONS: tuple[Directions, ...] = get_args(Directions)
TIE_RULES: tuple[TieRule, ...] = get_args(TieRule)
EMPTY_RULES: tuple[EmptyRule, ...] = get_args(EmptyRule)
MISSING_RULES: tuple[MissingRule, ...] = get_args(MissingRule)
SIMILARITIES: tuple[Similarity, ...] = get_args(Similarity)
BACKENDS: tuple[BackendName, ...] = get_args(BackendName)
KERNELS: tuple[KernelName, ...] = get_args(KernelName)
FORMATS: tuple[OutputFormat, ...] = get_args(OutputFormat)
TESTS: tuple[PairedTest, ...] = get_args(PairedTest)
OXFORD_SETTINGS: tuple[OxfordSetting, ...] = get_args(OxfordSetting)
EPIC_TERMS: tuple[EpicTerm, ...] = get_args(EpicTerm)
REPEAT_RULES: tuple[RepeatRule, ...] = get_args(RepeatRule)
FUSION_METHODS: tuple[FusionMethod, ...] = get_args(FusionMethod)
FILE_KINDS: tuple[FileKind, ...] = get_args(FileKind)
CHECK_NAMES: tuple[CheckName, ...] = get_args(CheckName)
ORDINAL_METHODS: tuple[OrdinalMethod, ...] = get_args(OrdinalMethod)
ORDINAL_RECIPES: tuple[OrdinalRecipe, ...] = get_args(OrdinalRecipe)
