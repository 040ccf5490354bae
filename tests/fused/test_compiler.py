import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import lintrans
from lintrans._jit import jit

TRAIN = (
    "import lintrans as lt; print(lt.__file__);"
    "print(lt.train(lt.Regression(dim=2), lt.adam, 0.01, steps=3).history['loss'].values)"
)


@pytest.mark.slow
def test_a_read_only_install_compiles_once_says_so_and_needs_no_cache_at_all(tmp_path):
    # A file in the place of each __pycache__ stops even root from writing there.
    package = tmp_path / "lintrans"
    skipped = shutil.ignore_patterns("__pycache__", "results")
    shutil.copytree(Path(lintrans.__file__).parent, package, ignore=skipped)
    for folder in [package, package / "fused"]:
        (folder / "__pycache__").touch()

    def train(home):
        homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"], str(home))
        env = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | homes
        command = [sys.executable, "-c", TRAIN]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert str(package) in done.stdout
        return done

    first, second = train(tmp_path / "home"), train(tmp_path / "home")
    assert "compiling the kernel for dim=2" in first.stderr
    assert "compiling" not in second.stderr
    homeless = train(package / "__pycache__")
    assert "NUMBA_CACHE_DIR" in homeless.stderr
    assert first.stdout == second.stdout == homeless.stdout


def test_a_full_disk_or_a_damaged_cache_costs_only_a_compilation(tmp_path, monkeypatch):
    def double(x):
        return 2 * x

    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(numba.core.caching.IndexDataCacheFile, "_open_for_write", full)
        assert jit(double)(2) == 4
    assert not list(tmp_path.rglob("*.nb?"))
    jit(double)(2)
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    assert jit(double)(2) == 4
    assert index.stat().st_size > 0
