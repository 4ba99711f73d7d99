import json
import os
import shlex
import warnings
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from retreval.cli import main
from retreval.errors import InputWarning


class Shell:
    """Runs command lines in this process, in an empty folder."""

    def run(self, line):
        with warnings.catch_warnings():
            warnings.simplefilter("default", InputWarning)
            return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)

    def succeeds(self, line):
        done = self.run(line)
        assert done.exit_code == 0, done.stderr
        return done

    def json(self, line, warns=""):
        """What it prints, with no warning but the one that holds the text `warns`."""
        done = self.succeeds(f"{line} --format json")
        assert done.stderr.count("Warning") == bool(warns), done.stderr
        assert warns in done.stderr
        return json.loads(done.stdout)

    def figure(self, line, warns=""):
        (found,) = self.json(line, warns)["metrics"].values()
        return found["mean"]

    def refuses(self, line):
        """The one message."""
        done = self.run(line)
        assert (done.exit_code, done.stdout, done.stderr.count("Error:")) == (2, "", 1), done.output
        return done.stderr

    def save(self, **arrays):
        for name, values in arrays.items():
            np.save(f"{name}.npy", values)

    def write(self, name, *lines):
        Path(name).write_text("\n".join(lines) + "\n", encoding="utf-8")


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """With scores.npy and relevance.npy, whose rows have reciprocal ranks 1, 1/3 and 1/2."""
    monkeypatch.chdir(tmp_path)
    # So that a child process runs this checkout too.
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).resolve().parents[2]), prepend=os.pathsep)
    shell = Shell()
    shell.save(scores=[[9, 5, 1], [8, 2, 4], [7, 3, 6]], relevance=np.eye(3))
    return shell
