"""Rewrite the measurements of docs/benchmarks.md, and its chart, from the runs saved in FOLDER.

FOLDER is build/benchmarks by default. A newer run's measurements replace an older one's.
"""

from pathlib import Path

import click

from . import report
from .results import DEFAULT_FOLDER, ROOT, load_runs

_PAGE = ROOT / "docs" / "benchmarks.md"
_MARK = "<!-- `python -m benchmarks.publish` writes the rest of this page. -->"


@click.command(help=__doc__)
@click.argument(
    "folder", type=click.Path(exists=True, file_okay=False, path_type=Path), default=DEFAULT_FOLDER
)
def main(folder):
    runs = [run for run in load_runs(folder) if run.scale == 1 and run.measured]
    if not runs:
        raise click.UsageError(f"{folder} holds no run at full scale.")

    method = _PAGE.read_text(encoding="utf-8").partition(_MARK)[0]
    machines = dict.fromkeys(run.machine for run in runs)
    parts = [
        method + _MARK,
        "## Hardware",
        *machines,
        "## Workloads",
        "![retreval's lead over the quickest other contender](benchmarks.png)",
        report.workloads_table(runs),
        "## Targets",
        report.targets_table(runs, with_unmeasured=True),
    ]
    report.draw_chart(runs, _PAGE.with_suffix(".png"))
    _PAGE.write_text("\n\n".join(parts) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
