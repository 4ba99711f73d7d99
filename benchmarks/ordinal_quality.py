"""Test MAE of the ordinal recipes and of gradient boosting, over stratified 80/20 splits.

Usage: python benchmarks/ordinal_quality.py FOLDER, where each CSV file in FOLDER has its label in
the column `response`.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
import sklearn
import torch
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split

from retreval.ordinal import OrdinalRegressor

CONTENDERS: dict[str, Callable[[int], Any]] = {
    "classic": lambda seed: OrdinalRegressor(recipe="classic", random_state=seed, progress=False),
    "default": lambda seed: OrdinalRegressor(random_state=seed, progress=False),
    "boosting": lambda seed: HistGradientBoostingRegressor(random_state=seed),
}


def as_it_comes(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Two columns become text, named at random after their sextiles; a tenth of the cells go."""
    random, table = np.random.default_rng(seed), table.astype(float)
    for name in random.choice(table.columns, 2, replace=False):
        parts = np.unique(table[name].quantile(np.arange(1, 6) / 6)).searchsorted(table[name])
        table[name] = random.permutation(list("abcdef"))[parts]
    return table.mask(random.random(table.shape) < 0.1)


def measure(model: Any, x: pd.DataFrame, y: np.ndarray, seed: int) -> tuple[float, float, float]:
    """The test MAE, the test MSE and the seconds that the fit took, on one split."""
    if isinstance(model, HistGradientBoostingRegressor):  # which handles both, if it is told
        x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
    x_train, x_test, y_train, y_test = train_test_split(
        x, y, test_size=0.2, stratify=y, random_state=seed
    )
    start = time.perf_counter()
    model.fit(x_train, y_train)
    seconds = time.perf_counter() - start
    errors = model.predict(x_test).round().clip(y_train.min(), y_train.max()) - y_test
    return np.abs(errors).mean(), np.square(errors).mean(), seconds


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--splits", type=click.IntRange(2), default=10, show_default=True)
@click.option("--first-seed", default=0, show_default=True, help="Tune from 100, report from 0.")
@click.option("--messy", is_flag=True, help="With text categories and missing values.")
def main(folder: Path, splits: int, first_seed: int, messy: bool) -> None:
    paths = sorted(folder.glob("*.csv"))
    if not paths:
        raise click.UsageError(f"{folder} holds no CSV file.")
    seeds = range(first_seed, first_seed + splits)
    click.echo(
        f"Seeds {seeds[0]} to {seeds[-1]}, mean ± standard deviation; torch {torch.__version__}, "
        f"threads: {torch.get_num_threads()}; scikit-learn {sklearn.__version__}\n"
    )
    click.echo("| table | model | MAE | MSE | seconds a fit |\n| --- | --- | --- | --- | --- |")
    for path in paths:
        table = pd.read_csv(path)
        y = table.pop("response").to_numpy()
        tables = {seed: as_it_comes(table, seed) if messy else table for seed in seeds}
        for name, build in CONTENDERS.items():
            runs = np.array([measure(build(seed), tables[seed], y, seed) for seed in seeds])
            means, spreads = runs.mean(axis=0), runs.std(axis=0, ddof=1)
            errors = " | ".join(f"{means[at]:.3f} ± {spreads[at]:.3f}" for at in (0, 1))
            click.echo(f"| {path.stem} | {name} | {errors} | {means[2]:.1f} |")


if __name__ == "__main__":
    main()
