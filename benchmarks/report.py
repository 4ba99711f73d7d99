"""The measurements as a Markdown page and a chart."""

import os
import platform
from importlib import metadata
from importlib.util import find_spec
from itertools import groupby
from operator import ge

from retreval import __version__
from retreval.backends.devices import gpu_count

from .targets import targets
from .workloads import RETREVAL

_PACKAGES = [
    *("numpy", "numba", "torch", "cupy-cuda12x", "cupy-cuda13x", "scikit-learn", "torchmetrics"),
    *("ranx", "pytrec_eval-terrier", "pytorch-metric-learning", "faiss-cpu", "irspack"),
]
_NOT_RUN = "not run"


def machine(cpu):
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    vectors = next((name for name in ("avx512f", "avx2") if name in cpu.get("flags", ())), None)
    card = "no GPU"
    if find_spec("torch") and gpu_count("torch"):
        import torch

        card = torch.cuda.get_device_name()
    versions = [f"Python {platform.python_version()}", f"retreval {__version__}"]
    for package in _PACKAGES:
        versions += [f"{package} {found.version}" for found in metadata.distributions(name=package)]
    processor = cpu.get("brand_raw", platform.machine()) + (f" ({vectors})" if vectors else "")
    return f"{processor}, {cores} cores, {card}, {platform.system()}. {', '.join(versions)}."


def page(measured, workloads, hardware, has_chart):
    parts = [
        "# Benchmarks",
        "`python -m benchmarks` wrote this page; [Performance](performance.md) gives the method.",
        hardware,
        *["![Time of each contender, as a multiple of retreval's](benchmarks.png)"] * has_chart,
    ]
    for title, group in groupby(workloads, lambda workload: workload.title):
        cases = list(group)
        parts += [
            f"## {title}",
            _sweep(measured, cases) if cases[0].case else _single(measured, *cases),
        ]
    return "\n\n".join(parts) + "\n"


def targets_table(measured):
    """Those that this run measured."""
    rows = [_target(*row) for row in targets(measured) if row[1] is not None]
    return _table(["target", "bound", "measured", "met"], rows)


def _target(what, figure, holds, bound, unit):
    limit = f"{'≥' if holds is ge else '≤'} {bound:,}{unit}"
    return [what, limit, _number(figure) + unit, "yes" if holds(figure, bound) else "**no**"]


def _single(measured, workload):
    found = measured.get(workload.name, {})
    first = found.get(next(iter(workload.contenders)))
    rows = []
    for name in workload.contenders:
        entry = found.get(name)
        if entry is None:
            rows.append([name, _NOT_RUN, "", "", ""])
            continue
        seconds = entry["seconds"]
        relative = _number(seconds / first["seconds"]) if first else ""
        reads = _number(seconds / entry["read"]) if entry["read"] else ""
        rows.append([name, _time(seconds), relative, reads, _megabytes(entry)])
    return _table(["contender", "time", "× the first", "reads", "peak memory"], rows)


def _sweep(measured, cases):
    def cell(entry):
        if entry is None:
            return _NOT_RUN
        reads = entry["read"] and f"{_number(entry['seconds'] / entry['read'])} reads"
        return f"{_time(entry['seconds'])} ({', '.join(filter(None, [reads, _megabytes(entry)]))})"

    names = list(cases[0].contenders)
    rows = [[w.case, *(cell(measured.get(w.name, {}).get(name)) for name in names)] for w in cases]
    return _table(["", *names], rows)


def _number(value):
    return f"{value:,.{0 if value >= 20 else 1 if value >= 2 else 2}f}"


def _time(seconds):
    return f"{_number(seconds)} s" if seconds >= 1 else f"{_number(1000 * seconds)} ms"


def _megabytes(entry):
    return "" if entry["bytes"] is None else f"{entry['bytes'] / 1e6:,.0f} MB"


def _table(header, rows):
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def chart(measured, workloads, path):
    """Draws the workloads in which a peer ran, and says whether there were any."""
    bars = []
    for workload in workloads:
        found = measured.get(workload.name, {})
        others = [name for name in found if not name.startswith((RETREVAL, "the matrix"))]
        if others and not workload.case:
            first = next(iter(found))
            bars += [
                (
                    f"{workload.group}: {name}",
                    found[name]["seconds"],
                    found[first]["seconds"],
                    name == first,
                )
                for name in [first, *others]
            ]
    if not bars or not find_spec("matplotlib"):
        return False
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 0.8 + 0.27 * len(bars)), layout="constrained")
    axes = figure.subplots()
    labels, seconds, ours, is_ours = zip(*bars, strict=True)
    multiples = [own / first for own, first in zip(seconds, ours, strict=True)]
    drawn = axes.barh(labels, multiples, color=["#0b6fb8" if own else "#b5bcc4" for own in is_ours])
    axes.bar_label(drawn, list(map(_time, seconds)), padding=3, fontsize=8)
    axes.set(xscale="log", xlim=(0.5, 3 * max(multiples)), ylim=(len(bars) - 0.3, -0.7))
    axes.set_xlabel("time, as a multiple of retreval's on the same workload")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)
    return True
