"""The estimator. It follows scikit-learn's conventions without depending on scikit-learn."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ..backends import choose_backend
from ..choices import ORDINAL_METHODS, ORDINAL_RECIPES, Accept, OrdinalMethod, OrdinalRecipe
from ..errors import InputError, accepted_checks, check_choice, some, warn
from .columns import Column, column_names, read_columns
from .features import (
    Scaler,
    copy_groups,
    describe_unseen,
    encode,
    flag_counts,
    learn_feature,
    refuse_row_numbers,
)
from .labels import (
    align_rows,
    declared_order,
    find_levels,
    label_vector,
    level_numbers,
    sample_weights,
    sorting_order,
    with_class_weight,
)
from .model_file import Fitted, Predictions, read_model, write_model
from .train import choose_recipe, train


class OrdinalRegressor:
    """A neural network that predicts an ordered label from a table.

    Features are numbers, booleans or categories, and may be missing.

    Args:
        method: "niu" (the default), "coral" or "corn".
        recipe: "default", an ensemble of small networks, or "classic", one larger network.
        device: "cpu", "cuda" or such as "cuda:1". By default it trains where `x` lives.
        random_state: a seed or a numpy generator. On one CPU, a seed gives the same model.
        levels: the labels, lowest first. By default they take the order of an ordered pandas
            Categorical, or of their numbers. Words such as "low" and "high" need an order.
        class_weight: "balanced", or {label: weight}. By default every level weighs 1.
        epochs: passes over the rows. By default the recipe's.
        batch_size: rows in a step. By default the recipe's.
        learning_rate: the peak rate. By default the recipe's.
        progress: whether to draw a bar. By default it is drawn on a terminal, for long work.
        accept: "row-numbers" allows a feature that looks like an id which the labels follow.

    Attributes:
        levels_: the levels, lowest first.
        classes_: the levels, sorted as scikit-learn expects. `predict_proba` has this order.
        n_features_in_: the number of features.
        feature_names_in_: their names, if `x` had any.

    Example:
        >>> x = [[1.0], [5.0], [9.0]] * 20
        >>> y = ["low", "medium", "high"] * 20
        >>> model = OrdinalRegressor(levels=["low", "medium", "high"], epochs=40, random_state=0)
        >>> model.fit(x, y).predict([[9.0], [1.0]]).tolist()
        ['high', 'low']
        >>> model.classes_.tolist()
        ['high', 'low', 'medium']
        >>> model.predict_proba([[9.0]]).round().tolist()
        [[1.0, 0.0, 0.0]]
        >>> model.expected_level([[9.0]]).round().tolist()
        [2.0]
        >>> model.save("model.safetensors")
        >>> OrdinalRegressor.load("model.safetensors").score(x, y)
        1.0
    """

    _estimator_type = "classifier"  # scikit-learn before 1.6 reads this instead of the tags

    def __init__(
        self,
        method: OrdinalMethod = "niu",
        recipe: OrdinalRecipe = "default",
        device: str | torch.device | None = None,
        random_state: int | np.random.Generator | np.random.RandomState | None = None,
        *,
        levels: Sequence[Any] | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        progress: bool | None = None,
        accept: Accept = None,
    ) -> None:
        self.method = method
        self.recipe = recipe
        self.device = device
        self.random_state = random_state
        self.levels = levels
        self.class_weight = class_weight
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.progress = progress
        self.accept = accept

    def fit(self, x: Any, y: Any, sample_weight: Any = None) -> OrdinalRegressor:
        """Train the model, and return it.

        Args:
            x: a data frame, an array, a tensor or nested lists; shape (rows, features).
            y: one label a row. A pandas Series is matched to a data frame by its index.
            sample_weight: one weight a row, matched likewise. A row of weight 0 is left out.
        """
        device = choose_backend(x, "torch", self.device).device
        names = column_names(x)
        columns = read_columns(x, names)
        n_rows = columns[0].n_rows
        labels = label_vector(align_rows("y", y, x), n_rows)
        levels = find_levels(labels, declared_order(y) if self.levels is None else self.levels)
        target = getattr(y, "name", None)
        fitted = fit_columns(
            self,
            columns,
            numbers=level_numbers(labels, levels),
            weights=sample_weights(align_rows("sample_weight", sample_weight, x), n_rows),
            levels=levels,
            names=names,
            target=target if isinstance(target, str) else None,
            device=device,
        )
        return self._adopt(fitted)

    def predict(self, x: Any) -> np.ndarray:
        """Return each row's label, which is its median level; shape (rows,).

        A data frame's columns are matched by name, and any other `x` by position.
        """
        numbers = self._predictions(x).numbers
        return self.levels_[numbers]

    def predict_proba(self, x: Any) -> np.ndarray:
        """Return each level's probability for each row of `x`, in the order of `classes_`."""
        return self._predictions(x).probabilities[:, sorting_order(self.levels_)]

    def expected_level(self, x: Any) -> np.ndarray:
        """Return the mean level of each row of `x`, from 0 to K − 1: a score to rank by."""
        return self._predictions(x).expected_levels

    def score(self, x: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the rows that are predicted exactly.

        `x`, `y` and `sample_weight` are as in `fit`.
        """
        predicted = self.predict(x)
        labels = label_vector(align_rows("y", y, x), len(predicted))
        weights = sample_weights(align_rows("sample_weight", sample_weight, x), len(predicted))
        is_right = predicted == labels
        # Labels of another type or spelling would score 0, whatever the model predicts.
        if not is_right.any() and set(self.levels_).isdisjoint(labels):
            raise InputError(
                f"y holds {some(dict.fromkeys(labels))}, but none of the model's levels, "
                f"{some(self.levels_)}. Give the labels the type and spelling used in training."
            )
        return float(np.average(is_right, weights=weights))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to `path` as one safetensors file, whole or not at all."""
        write_model(path, self._require_fitted())

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], device: str | torch.device | None = None
    ) -> OrdinalRegressor:
        """Return the model that `save` wrote to `path`, on `device`. By default that is the CPU."""
        fitted = load_fitted(path, device)
        model = cls(fitted.network.method, fitted.recipe, device, levels=fitted.levels.tolist())
        return model._adopt(fitted)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments, by name."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> OrdinalRegressor:
        """Change some of the constructor's arguments, and return the model."""
        known = self.get_params()
        if unknown := [name for name in params if name not in known]:
            raise InputError(f"There is no parameter {unknown[0]!r}; there are {some(known, 20)}.")
        for name, value in params.items():
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        changed = [
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(defaults[name].default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        # As a classifier it gets stratified folds, so that every fold sees the rare levels.
        return Tags(
            "classifier",
            TargetTags(required=True),
            classifier_tags=ClassifierTags(),
            input_tags=InputTags(allow_nan=True, string=True),
        )

    def _adopt(self, fitted: Fitted) -> OrdinalRegressor:
        self._fitted = fitted
        self.levels_ = fitted.levels
        self.classes_ = fitted.levels[sorting_order(fitted.levels)]
        self.n_features_in_ = len(fitted.features)
        vars(self).pop("feature_names_in_", None)
        if fitted.columns is not None:
            self.feature_names_in_ = np.array(fitted.columns, dtype=object)
        return self

    def _predictions(self, x: Any) -> Predictions:
        fitted = self._require_fitted()
        columns = read_columns(x, fitted.columns, [feature.kind for feature in fitted.features])
        if unseen := describe_unseen(columns, fitted.features):
            warn(unseen)
        return fitted.predict(columns)

    def _require_fitted(self) -> Fitted:
        if hasattr(self, "_fitted"):
            return self._fitted
        # Where scikit-learn is in use, the error is its NotFittedError as well.
        error: type[Exception] = InputError
        if (exceptions := sys.modules.get("sklearn.exceptions")) is not None:
            error = type("NotFittedError", (InputError, exceptions.NotFittedError), {})
        raise error("This model is not fitted. Call fit, or use OrdinalRegressor.load.")


def fit_columns(
    settings: OrdinalRegressor,
    columns: Sequence[Column],
    *,
    numbers: np.ndarray,
    weights: np.ndarray,
    levels: np.ndarray,
    names: list[str] | None,
    target: str | None,
    device: torch.device,
) -> Fitted:
    """Return a model trained on columns that are already read. `fit` and the command both call it.

    `numbers` gives each row's position among `levels`, and `weights` its sample weight.
    """
    method = check_choice("method", settings.method, ORDINAL_METHODS)
    recipe_name = check_choice("recipe", settings.recipe, ORDINAL_RECIPES)
    random = _random_generator(settings.random_state)
    if "row-numbers" not in accepted_checks(settings.accept):
        refuse_row_numbers(columns, numbers, copy_groups(columns))

    # A row without weight must not reach the scaler or BatchNorm either.
    weights = with_class_weight(weights, settings.class_weight, numbers, levels)
    is_used = weights > 0
    columns = [column.take(is_used) for column in columns]
    numbers = numbers[is_used]
    if len(present := levels[np.unique(numbers)]) < 2:
        raise InputError(
            f"The labels have a single level to learn from ({some(present)}), but ordinal "
            "regression needs at least two. Check the label column and any weights."
        )
    features = [learn_feature(column, numbers) for column in columns]
    if all(feature.kind == "empty" for feature in features):
        raise InputError("Every feature is missing in every training row. Check the table.")

    encoded = encode(columns, features)
    recipe = choose_recipe(
        recipe_name,
        shape=(len(numbers), max(encoded.numbers.shape[1], 1)),
        epochs=settings.epochs,
        batch_size=settings.batch_size,
        learning_rate=settings.learning_rate,
    )
    scaler = Scaler.fit(
        encoded, flag_counts(features), knots=recipe.quantile_knots, ramps=recipe.quantile_ramps
    )
    network = train(
        encoded,
        scaler,
        levels=numbers,
        weights=weights[is_used],
        groups=copy_groups(columns),
        n_levels=len(levels),
        method=method,
        recipe=recipe,
        device=device,
        random=random,
        progress=settings.progress,
    )
    return Fitted(network, scaler, recipe_name, levels, features, columns=names, target=target)


def load_fitted(path: str | os.PathLike[str], device: str | torch.device | None) -> Fitted:
    """Return the model in a file, on that device or else the CPU."""
    fitted = read_model(path)
    fitted.network.to(choose_backend(None, "torch", device).device)
    return fitted


def _random_generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"random_state is {random_state!r}, but must be None, an integer from 0 up, "
            "or a numpy generator."
        ) from error
