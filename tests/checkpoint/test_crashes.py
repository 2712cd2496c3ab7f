"""Checkpoints under real processes that die, collide and run out of disk."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("resource", reason="needs POSIX signals and limits")

import crashing_search
from crashing_search import N_FITS

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FIT_LOG", str(tmp_path_factory.mktemp("log") / "fits.log"))
        return crashing_search.search()


class Runner:
    def __init__(self, folder):
        self.folder = folder

    def start(self, *arguments):
        script = Path(crashing_search.__file__)
        command = [
            sys.executable,
            script,
            self.folder / "checkpoint",
            *map(str, arguments),
        ]
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )

    def __call__(self, *arguments):
        output, self.errors = self.start(*arguments).communicate(timeout=200)
        return json.loads(output) if output else None

    @property
    def n_fits(self):
        return os.path.getsize(self.folder / "fits.log")


@pytest.fixture
def run(tmp_path):
    return Runner(tmp_path)


def test_killed_again_and_again(run, expected):
    faults = [
        ("SIGKILL", 1),
        ("SIGKILL", 12),
        ("SIGINT", 20),
        ("SIGKILL", 33),
        ("SIGKILL", 43),
    ]
    for fault in faults:
        assert run(1, *fault) is None
        assert (fault[0] == "SIGINT") == ("KeyboardInterrupt" in run.errors)
    assert run(1) == expected
    # A task is the three candidates of one training set, which share a step.
    assert run.n_fits <= N_FITS + 3 * len(faults)


def test_worker_dies(run, expected):
    assert run(2, "worker_dies", 25) is None and "TerminatedWorkerError" in run.errors
    # How many finished tasks are lost with the pool depends on the machine's load.
    assert run(1) == expected and run.n_fits < N_FITS + 25


def test_two_runs_share_a_folder(run, expected):
    for process in [run.start(1), run.start(1)]:
        output, errors = process.communicate(timeout=200)
        assert json.loads(output) == expected and not errors


def test_disk_fills_up(run, expected):
    assert run(1, "full_disk", 19) == expected
    assert run.errors.count("The search goes on") == 1
    assert run(1) == expected and run.n_fits == N_FITS + (N_FITS - 18)
