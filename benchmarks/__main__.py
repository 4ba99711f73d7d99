"""Run the benchmarks, save the measurements, and print them with the targets.

`python -m benchmarks.publish` then rewrites docs/benchmarks.md from what was saved.
"""

from pathlib import Path

import click

from . import report
from .results import DEFAULT_FOLDER, Run, describe_machine
from .runner import Runner
from .workloads import WORKLOADS

_FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)


def _choose_workloads(names):
    if not names:
        return [workload for workload in WORKLOADS if not workload.only_by_name]
    for name in names:
        if not any(name in (workload.group, workload.name) for workload in WORKLOADS):
            groups = ", ".join(dict.fromkeys(workload.group for workload in WORKLOADS))
            raise click.UsageError(f"No workload is named {name!r}. The groups are: {groups}.")
    return [workload for workload in WORKLOADS if {workload.group, workload.name} & set(names)]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option(
    "--only", multiple=True, metavar="NAME", help="A group or a workload to run; repeatable."
)
@click.option("--ours", is_flag=True, help="Leave out the peers and the hand-written baselines.")
@click.option("--beside", type=_FOLDER, help="Another checkout, whose retreval is timed too.")
@click.option("--epic", type=_FOLDER, help="EPIC-KITCHENS-100's annotations, for `retreval score`.")
@click.option(
    "--seconds",
    type=click.FloatRange(0),
    default=0.3,
    help="How long to repeat each call, in each round.",
)
@click.option(
    "--rounds",
    type=click.IntRange(1),
    default=3,
    help="How many turns each contender gets. More is steadier.",
)
@click.option(
    "--scale",
    type=click.FloatRange(0.02, 1),
    default=1.0,
    help="Shrink each side of the inputs, to try the suite. Such a run is never published.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=DEFAULT_FOLDER,
    show_default="build/benchmarks",
    help="The folder in which each run saves a file.",
)
def main(only, ours, beside, epic, seconds, rounds, scale, out):
    workloads = _choose_workloads(only)
    if beside and not (beside / "retreval" / "__init__.py").exists():
        raise click.UsageError(f"{beside} is not a checkout of retreval.")

    run = Run(machine=describe_machine(), scale=scale)
    with Runner(run, beside, only_ours=ours, epic=epic, seconds=seconds, rounds=rounds) as runner:
        for workload in workloads:
            runner.measure(workload)
            run.save(out)

    click.echo(f"\n{run.machine}\n\n{report.targets_table([run])}")
    if runner.failures:
        raise click.ClickException("These failed:\n" + "\n".join(runner.failures))


if __name__ == "__main__":
    main()
