"""Run the benchmarks, write their page and chart, and print the targets."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from . import report
from .workloads import WORKLOADS

_ROOT = Path(__file__).parents[1]
_GROUPS = list(dict.fromkeys(workload.group for workload in WORKLOADS))


def _measure(group, measured, failed):
    """One group, in its own process so that no other's memory or threads linger."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "measured.json")
        pytest = [sys.executable, "-m", "pytest", "benchmarks", "-q", "--benchmark-quiet"]
        options = [
            f"--only={group}",
            f"--benchmark-json={output}",
            "--disable-warnings",
            "--tb=short",
        ]
        if subprocess.run([*pytest, *options], cwd=_ROOT).returncode:
            failed.append(group)
        found = json.loads(output.read_text() or "{}") if output.exists() else {}
    for entry in found.get("benchmarks", []):
        info = entry["extra_info"] | {"seconds": entry["stats"]["min"]}
        measured.setdefault(entry["group"], {})[info.pop("contender")] = info
    return found.get("machine_info", {}).get("cpu")


@click.command(help=__doc__)
@click.option(
    "--only", multiple=True, type=click.Choice(_GROUPS), help="Run this group; repeatable."
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to write to. Default: docs after a whole run; with --only, just print.",
)
def main(only, out):
    groups, measured, failed = only or _GROUPS, {}, []
    cpus = [_measure(group, measured, failed) for group in groups]
    workloads = [workload for workload in WORKLOADS if workload.group in groups]
    hardware = report.machine(next(filter(None, cpus), {}))
    out = None if failed else out or (None if only else _ROOT / "docs")
    if out:
        out.mkdir(parents=True, exist_ok=True)
    has_chart = bool(out) and report.chart(measured, workloads, out / "benchmarks.png")
    page = report.page(measured, workloads, hardware, has_chart)
    if out:
        (out / "benchmarks.md").write_text(page, encoding="utf-8")
    click.echo(page)
    click.echo(report.targets_table(measured))
    if failed:
        raise click.ClickException(
            f"Nothing was written, because these failed: {', '.join(failed)}."
        )


main()
