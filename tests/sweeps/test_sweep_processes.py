"""Real processes: interrupted, killed, sharing a store, and as a Dask cluster."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from multiprocessing import forkserver
from pathlib import Path

import joblib
import psutil
import pytest
import xarray as xr
from toys import QUICK, Jittery, Network

import lintrans as lt

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")

# Runs of the second rate wait while a file exists, which the store must not take for an input.
GATED = """
import os, sys, time
from toys import QUICK, Jittery, Network
import lintrans as lt

class Gated(Jittery):
    words = {"a", "set", "has", "another", "order", "in", "each", "process"}

    def direction(self, p):
        while self.param_groups[0]["lr"] == 0.2 and os.access(sys.argv[-1] + '.gate', os.F_OK):
            time.sleep(0.01)
        return super().direction(p)

def sweep(store, workers=1):
    options = QUICK | {"store": store, "workers": workers}
    return lt.sweep(Network(), {"gated": Gated}, [0.1, 0.2], range(6), **options)
"""


@contextmanager
def halfway(module, store, gate, workers=1, then=""):
    """Another process, which has stored half of the sweep and is in the middle of a run."""
    gate.with_suffix(".gate").touch()
    folders = [str(Path(module.__file__).parent), str(Path(__file__).parent), *sys.path]
    process = subprocess.Popen(
        [
            sys.executable,
            "-c",
            f"import gated; r = gated.sweep({str(store)!r}, {workers}); {then}",
            gate,
        ],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(folders)},
        stderr=subprocess.PIPE,
        start_new_session=True,
        # A job in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        deadline = time.monotonic() + 300
        while len(list(store.glob("*.nc"))) < 6:
            assert process.poll() is None, process.stderr.read().decode()
            assert time.monotonic() < deadline
            time.sleep(0.05)
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


@pytest.mark.slow
def test_ctrl_c_stops_the_workers_and_the_sweep_resumes(write_module, tmp_path, computed):
    module, store = write_module("gated", GATED), tmp_path / "store"
    with halfway(module, store, tmp_path / "gate", workers=2) as process:
        os.killpg(process.pid, signal.SIGINT)  # as a terminal sends it
        assert process.wait(120) != 0
    resumed = module.sweep(store)
    assert [job.lr for job in computed] == [0.2] * 6
    xr.testing.assert_identical(resumed, module.sweep(None))


@pytest.mark.slow
def test_workers_end_with_a_caller_that_is_killed(write_module, tmp_path):
    module = write_module("gated", GATED)
    with halfway(module, tmp_path / "store", tmp_path / "gate", workers=2) as process:
        children = psutil.Process(process.pid).children(recursive=True)
        assert len(children) >= 2
        process.kill()
        process.communicate(timeout=120)  # each of them holds its stderr open until it ends


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
def test_two_processes_share_a_store(write_module, tmp_path, computed):
    module, store, gate = write_module("gated", GATED), tmp_path / "store", tmp_path / "gate"
    saved = tmp_path / "theirs.nc"
    with halfway(module, store, gate, then=f"r.to_netcdf({str(saved)!r})") as process:
        left_by_a_kill = shutil.copytree(store, tmp_path / "copy")
        gate.with_suffix(".gate").unlink()
        ours = module.sweep(store)
        assert process.wait(120) == 0
    xr.testing.assert_identical(ours, module.sweep(None))
    xr.testing.assert_equal(xr.load_dataset(saved), ours)
    assert len(list(store.iterdir())) == len(lt.load_runs(store)) == 12
    computed.clear()
    xr.testing.assert_identical(module.sweep(left_by_a_kill), ours)
    assert len(computed) == 6


DOOMED = """
import os
from toys import Jittery

class Doomed(Jittery):
    def direction(self, p):
        if self.param_groups[0]["lr"] == 0.2:
            os._exit(9)
        return super().direction(p)
"""


def assert_only_the_killer_is_lost(optimizer, **options):
    """In the kernel, a seed's runs go to a worker together."""
    arguments = lt.Regression(), {"Jittery": Jittery, "mine": optimizer}
    with pytest.raises(lt.SweepError, match=r"1 of 6.*'mine', lr=0.2.*WorkerDied") as error:
        lt.sweep(*arguments, [0.05, 0.1, 0.2], [0], **QUICK | options)
    assert len(lt.load_runs(options["store"])) == 5
    with joblib.parallel_config(backend="sequential"):
        expected = lt.sweep(*arguments, [0.05, 0.1], [0], **QUICK)
    assert error.value.partial["loss"].sel(lr=[0.05, 0.1]).equals(expected["loss"])


@pytest.mark.slow
def test_a_run_that_kills_its_worker_costs_one_run(write_module, tmp_path):
    doomed = write_module("doomed", DOOMED).Doomed
    assert_only_the_killer_is_lost(doomed, workers=2, store=tmp_path / "store")


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_numbers_and_outlives_a_killer(
    write_module, tmp_path, monkeypatch, computed
):
    dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")
    module = write_module("doomed", DOOMED)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    # Each dead worker's successor is forked with the slow imports done.
    forkserver.set_forkserver_preload(["distributed", "lintrans", "torch._dynamo"])
    forkserver.ensure_running()
    config = {"scheduler.allowed-failures": 0, "worker.multiprocessing-method": "forkserver"}
    with (
        dask.config.set({f"distributed.{name}": value for name, value in config.items()}),
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        # The workers have neither the module nor, as its path is relative, the store.
        Path(module.__file__).unlink()
        monkeypatch.chdir(tmp_path)
        arguments = Network(), {"mine": module.Doomed}, [0.1], range(8)
        remote = lt.sweep(*arguments, **QUICK | {"workers": None})
        assert not computed
        assert_only_the_killer_is_lost(module.Doomed, workers=None, store="store")
    xr.testing.assert_identical(remote, lt.sweep(*arguments, **QUICK))


@pytest.mark.slow
def test_a_worker_that_grows_is_replaced_without_a_word(recwarn):
    def measure(problem, run):
        from joblib.externals.loky import process_executor as loky

        loky._MAX_MEMORY_LEAK_SIZE, loky._MEMORY_LEAK_CHECK_DELAY = -(2**40), 0  # any is too much
        return {"worker": os.getpid()}

    options = QUICK | {"workers": 2, "measure": measure}
    try:
        grid = lt.sweep(Network(), {"GD": Jittery}, [0.1], range(5), **options)
    finally:
        joblib.externals.loky.get_reusable_executor().shutdown()
    assert len({*grid["worker"].values.flat}) > 2
    assert not [found for found in recwarn if "worker" in str(found.message)]
