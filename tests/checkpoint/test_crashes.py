"""Checkpoints under real processes that die, collide and run out of disk."""

import multiprocessing
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

import pytest
from joblib.externals.loky.process_executor import TerminatedWorkerError

pytest.importorskip("resource", reason="needs POSIX signals and limits")

from crashing_search import N_FITS, search

pytestmark = pytest.mark.slow


def new_processes(count):
    """Return fresh processes, forked from one that has only imported the package."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["sknested"])
    return ProcessPoolExecutor(count, context)


def run(folder, *fault, **options):
    with new_processes(1) as process:
        return process.submit(search, folder, *fault, **options).result(200)


def n_fits(folder):
    return (folder / "fits.log").stat().st_size


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    scores, warned = run(tmp_path_factory.mktemp("undisturbed"))
    assert not warned
    return scores, warned


def test_killed_again_and_again(tmp_path, expected):
    faults = {1: "SIGKILL", 12: "SIGKILL", 20: "SIGINT", 33: "SIGKILL", 43: "SIGKILL"}
    for at, fault in faults.items():
        with pytest.raises(KeyboardInterrupt if fault == "SIGINT" else BrokenExecutor):
            run(tmp_path, fault, at)
    assert run(tmp_path) == expected
    # A task is the three candidates of one training set, which share a step.
    assert n_fits(tmp_path) <= N_FITS + 3 * len(faults)


def test_worker_dies(tmp_path, expected):
    with pytest.raises(TerminatedWorkerError):
        run(tmp_path, "SIGKILL", 25, n_jobs=2)
    # How many finished tasks are lost with the pool depends on the machine's load.
    assert run(tmp_path) == expected and n_fits(tmp_path) < N_FITS + 25


def test_two_runs_share_a_folder(tmp_path, expected):
    with new_processes(2) as processes:
        assert list(processes.map(search, [tmp_path] * 2)) == [expected] * 2


def test_disk_fills_up(tmp_path, expected):
    scores, (warning,) = run(tmp_path, "full_disk", 19)
    assert scores == expected[0] and "The search goes on" in warning
    assert run(tmp_path) == expected and n_fits(tmp_path) == N_FITS + (N_FITS - 18)
