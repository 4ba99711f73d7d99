"""Taking each workload's contenders in turn: check their values, and record their time."""

import math
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor

import click

from . import worker
from .report import describe_measurement
from .results import ROOT
from .workloads import is_ours

# Peers sum in float32, and order the few tied scores as they like.
_TOLERANCE = 5e-5
# A call that takes longer outlasts the machine's swings, and is not timed in further rounds.
_MOST_SECONDS_REPEATED = 10
# A library's idle threads spin for a moment, and would slow the next contender.
_SECONDS_TO_SETTLE = 0.1


class Runner:
    """Fills a `Run`, from one worker process for this checkout and one for the checkout beside."""

    def __init__(self, run, beside, only_ours, epic, seconds, rounds):
        self.run = run
        self.only_ours = only_ours
        self.epic = epic
        self.seconds = seconds
        self.rounds = rounds
        self.failures = []

        # Every contender gets every core, and retreval compiles in the warm-up.
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
            os.environ.pop(name, None)
        os.environ["RETREVAL_COMPILE_AFTER"] = "0"

        spawn = multiprocessing.get_context("spawn")
        self.here = ProcessPoolExecutor(1, spawn)
        self.there = ProcessPoolExecutor(1, spawn) if beside else None
        started_here = self.here.submit(worker.start, ROOT)
        if beside:
            run.beside_version = self.there.submit(worker.start, beside).result()
        started_here.result()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in (self.here, self.there):
            if process:
                process.submit(worker.drop_inputs)
                process.shutdown()

    def measure(self, workload):
        """Measure a workload's contenders, and print a line for each."""
        click.echo(workload.name)
        arguments = (worker.make_inputs, workload.name, self.run.scale, self.epic)
        made_here = self.here.submit(*arguments)
        runs_there = self.there is not None and not self.there.submit(*arguments).exception()
        if error := made_here.exception():
            self._note(workload, "its inputs", error)
            return

        agreed, timed = {}, []
        for contender in workload.contenders:
            if self.only_ours and not is_ours(contender):
                continue
            try:
                timed += self._measure_contender(workload, contender, agreed, runs_there)
            except Exception as error:
                self._note(workload, contender, error)

        # A shared machine's speed swings within seconds, so every contender gets several turns.
        for _ in range(self.rounds - 1):
            for process, contender, measurement in timed:
                if measurement["seconds"] < _MOST_SECONDS_REPEATED:
                    again = self._in_turn(process, worker.time_again, contender)
                    measurement["seconds"] = min(measurement["seconds"], again)
        self._print(workload)

    def _measure_contender(self, workload, contender, agreed, runs_there):
        """Record a contender's first round. Returns each process, with the contender and record."""
        values, here = self._in_turn(self.here, worker.measure, contender)
        _check_values(values, agreed, may_add=is_ours(contender))
        there = None
        if runs_there and is_ours(contender):
            there = self._measure_beside(contender, agreed)

        self.run.measured.setdefault(workload.name, {})[contender] = here
        if there is None:
            return [(self.here, contender, here)]
        self.run.beside.setdefault(workload.name, {})[contender] = there
        return [(self.here, contender, here), (self.there, contender, there)]

    def _print(self, workload):
        for contender, here in self.run.measured.get(workload.name, {}).items():
            line = f"  {contender:<46} {describe_measurement(here):<20}"
            if there := self.run.beside.get(workload.name, {}).get(contender):
                ratio = here["seconds"] / there["seconds"]
                line += f" {ratio:.2f} × {describe_measurement(there)} beside"
            click.echo(line.rstrip())

    def _measure_beside(self, contender, agreed):
        """The other checkout's measurement, or None if it cannot run this contender."""
        try:
            values, measurement = self._in_turn(self.there, worker.measure, contender)
        except Exception as error:
            click.echo(f"  (not beside: {error!r:.90})")
            return None
        _check_values(values, agreed, may_add=False)
        return measurement

    def _in_turn(self, process, function, *arguments):
        time.sleep(_SECONDS_TO_SETTLE)
        return process.submit(function, *arguments, self.seconds).result()

    def _note(self, workload, what, error):
        if isinstance(error, worker.Unavailable):
            click.echo(f"  {what:<46} not run: {error}")
            return
        click.echo(f"  {what:<46} FAILED: {error!r}")
        self.failures.append(f"{workload.name}, {what}: {error!r}")


def _check_values(values, agreed, may_add):
    """Raise unless these equal the workload's earlier values of the same names."""
    for key, value in values.items():
        expected = agreed.setdefault(key, value) if may_add else agreed.get(key, math.nan)
        if not math.isclose(value, expected, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE):
            raise ValueError(f"{key} is {value}, but retreval gave {expected}")
