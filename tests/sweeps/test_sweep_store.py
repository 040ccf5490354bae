import errno
import json
import os
import pickle
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr
from toys import ONE_SEARCH, QUICK, Bowl, Descent

import lintrans as lt
from lintrans.sweeps.plumbing import read_table, write_table

DATA = Path(__file__).parents[1] / "data"


def sweep(store, seeds=(0, 1), **options):
    return lt.sweep(Bowl(), {"Abstieg ü 降": Descent}, [0.1], seeds, store=store, **QUICK | options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_stored_run_comes_back_identical_and_only_new_runs_are_made(tmp_path, computed):
    def measure(problem, run):
        return {"count": 3, "flag": True, "word": "é", "part": ("k", np.ones(2, np.float32))}

    options = {"snapshots": [0, 3], "measure": measure}
    sweep(tmp_path, [0, 1], **options)
    resumed = sweep(tmp_path, [0, 1, 2], **options)
    assert [job.seed for job in computed] == [0, 1, 2]
    unbroken = sweep(None, [0, 1, 2], **options)
    xr.testing.assert_identical(resumed, unbroken)
    assert resumed.dtypes == unbroken.dtypes


def odd_values(*ignored):
    return {
        "σ max/min": 1.5,
        "with space": np.float32(0.1),
        " ": 2,
        7: "seven",
        "int64": 6_000_000_000,
        "beyond a float": 2**53 + 1,
        "lowest": np.int64(-(2**63)),
        "uint64": np.uint64(2**64 - 1),
        "uint8": np.uint8(255),
        "beyond int64": 10**30 + 1,
        "half": np.float16(0.1),
        "long": np.longdouble(1) / 3,
        "complex": complex(0.1, np.inf),
        "complex64": np.complex64(0.1 - 3j),
        "nothing": None,
        "blank": "",
        "bytes": b"\xff",
        "time": np.timedelta64(2**60 + 1, "ns"),
        "empty": (("two", "none"), np.zeros((2, 0), int)),
        "units": xr.Variable((), 3, {"units": "µs", "scale_factor": 2, "shape": [2**40]}),
        "by layer": xr.DataArray(
            [True, False], {"层/ℓ": ["α", ""], "its size": ("层/ℓ", [2**62 + 1, 1])}, "层/ℓ"
        ),
    }


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_store_keeps_any_name_and_value_of_a_measure(tmp_path, computed):
    first, again = (sweep(tmp_path, measure=odd_values) for _ in range(2))
    assert again.identical(first) and again.dtypes == first.dtypes and len(computed) == 2
    expected = xr.Dataset(odd_values())
    found = lt.load_runs(tmp_path)[0][[*expected]].drop_attrs(deep=False)
    assert found.identical(expected) and found.dtypes == expected.dtypes
    plain = xr.load_dataset(next(tmp_path.iterdir()))
    assert (plain["with space"], plain["int64"]) == (np.float32(0.1), 6e9)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_measure_may_return_tensors_fractions_and_a_step_of_the_history(tmp_path, computed):
    def measure(problem, run):
        return {
            "in a graph": problem.loss(run.model, None),
            "bfloat16": torch.tensor(1.5).bfloat16(),
            "listed": ("k", [weight / weight for weight in run.model[0]]),
            "fraction": Fraction(1, 3),
            "decimals": ("k", np.array([Decimal("0.1"), Decimal(2)])),
            "last": run.history["loss"][-1],
        }

    grid, _ = (sweep(tmp_path, [0], measure=measure).squeeze() for _ in range(2))
    assert len(computed) == 1
    for run in (grid, *lt.load_runs(tmp_path)):
        assert run["in a graph"].item() == pytest.approx(run["mean_loss"].item())
        assert (run["bfloat16"], run["fraction"], run["last"]) == (1.5, 1 / 3, run["loss"][-1])
        assert [run[name].values.tolist() for name in ("listed", "decimals")] == [[1, 1], [0.1, 2]]


@pytest.mark.parametrize("name", ["step", "snapshot", "loss", "seed"])
def test_a_measure_that_returns_a_sweeps_own_name_is_told_so(name):
    with pytest.raises(RuntimeError, match=f"'{name}'., which a sweep uses itself"):
        sweep(None, [0], snapshots=[1], measure=lambda *_: {name: 1})


def test_a_table_keeps_the_name_of_a_setting(tmp_path):
    grid = sweep(None, axes={"gain": [0.5, 1.0]}).rename(gain="β₁").assign_coords({"ε 2": 1e-8})
    write_table(tmp_path / "table.nc", grid)
    xr.testing.assert_identical(
        read_table(tmp_path / "table.nc"), grid.assign_attrs(format_version=1)
    )


def test_a_comparison_resumes(tmp_path, computed):
    options = ONE_SEARCH | {"lrs": [0.1, 0.2], "store": tmp_path}
    first = lt.compare(Bowl(), {"GD": Descent}, **options)
    next(tmp_path.iterdir()).unlink()
    computed.clear()
    assert lt.compare(Bowl(), {"GD": Descent}, **options).to_pandas().equals(first.to_pandas())
    assert len(computed) == 1


def test_a_file_is_plain_netcdf_with_its_settings_and_versions(tmp_path):
    grid = sweep(tmp_path, [5])
    (path,) = tmp_path.iterdir()
    run = xr.load_dataset(path)
    assert (path.suffix, run.format_version, run.seed, run.lr) == (".nc", 1, 5, 0.1)
    assert run.optimizer == "Abstieg ü 降"
    assert json.loads(run.settings)["problem"] == "Bowl(curvature=1.0, offset=0.0)"
    assert json.loads(run.versions)["torch"] == torch.__version__
    np.testing.assert_array_equal(run["loss"], grid["loss"].squeeze())


@pytest.mark.parametrize(
    "change",
    [{"steps": 7}, {"batch_size": 9}, {"clip": 2.0}, {"eval_samples": 51}, {"snapshots": [1]}],
    ids=str,
)
def test_other_settings_are_another_run(change, tmp_path, computed):
    sweep(tmp_path, [0])
    sweep(tmp_path, [0], **change)
    assert len(computed) == 2


DAMAGE = {
    "empty": lambda content, other: b"",
    "cut short": lambda content, other: content[:-9],
    "one bit": lambda content, other: content[:-5] + bytes([content[-5] ^ 1]) + content[-4:],
    "another run": lambda content, other: other,
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_is_reported_and_made_again(damage, tmp_path, computed):
    whole = sweep(tmp_path)
    path, other = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes(), other.read_bytes()))
    with pytest.warns(UserWarning, match=f"{path.name} is damaged"):
        xr.testing.assert_identical(sweep(tmp_path), whole)
    sweep(tmp_path)
    assert len(computed) == 3


def test_loading_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    sweep(tmp_path)
    next(tmp_path.iterdir()).write_bytes(pickle.dumps(Trap()))
    with pytest.warns(UserWarning, match="damaged"):
        assert len(lt.load_runs(tmp_path)) == 1
    with pytest.warns(UserWarning, match="damaged"):
        sweep(tmp_path)
    assert not (tmp_path / "sprung").exists()


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    sweep(tmp_path)
    path = next(tmp_path.iterdir())
    xr.load_dataset(path).assign_attrs(format_version=2).to_netcdf(path, engine="scipy")
    before = contents(tmp_path)
    for action in (sweep, lt.load_runs):
        with pytest.raises(ValueError, match=r"newer format.*upgrade lintrans"):
            action(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("place", ["file", "file/below"])
def test_a_store_that_is_not_a_folder_is_refused_before_the_work(place, tmp_path, computed):
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match=r"store .* cannot be written"):
        sweep(tmp_path / place)
    assert not computed


def test_a_read_only_store_serves_what_it_has_and_refuses_more(tmp_path, monkeypatch, computed):
    whole, real_open = sweep(tmp_path), Path.open

    def read_only(path, mode="r", *rest, **options):  # permissions would not stop root
        if "w" in mode:
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return real_open(path, mode, *rest, **options)

    monkeypatch.setattr(Path, "open", read_only)
    xr.testing.assert_identical(sweep(tmp_path), whole)
    with pytest.raises(ValueError, match="cannot be written: Read-only"):
        sweep(tmp_path, [0, 1, 2])
    assert len(computed) == 2


def test_a_disk_that_fills_harms_nothing_and_costs_no_result(tmp_path, monkeypatch, computed):
    options = ONE_SEARCH | {"lrs": [0.1, 0.2]}
    expected = lt.compare(Bowl(), {"GD": Descent}, **options)
    sweep(tmp_path)
    before = contents(tmp_path)
    computed.clear()

    def fill_up(descriptor):
        if computed:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fill_up)
    with pytest.warns(UserWarning, match="could not keep a run.*No space"):
        result = lt.compare(Bowl(), {"GD": Descent}, store=tmp_path, **options)
    xr.testing.assert_identical(result.runs, expected.runs)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("release", ["396b934", "266f99a"])
def test_a_store_of_each_release_opens_whole(release):
    """Never make the samples again: they stand for the files that users already have."""
    finished, diverged = lt.load_runs(DATA / f"store_{release}")
    assert (finished.optimizer, finished.lr, finished.seed) == ("GD", 0.5, 3)
    loss = finished["loss"].values
    np.testing.assert_allclose(loss[1:] / loss[:-1], [0.25] * 5)
    assert finished["mean_loss_at"].sel(snapshot=2) == pytest.approx(loss[2])
    assert json.loads(finished.settings)["steps"] == 6
    plain = xr.load_dataset(DATA / f"store_{release}" / f"{finished.key}.nc")
    xr.testing.assert_equal(finished, plain)
    assert [finished[name].item() for name in ("count", "flag", "word")] == [3, True, "é"]
    assert (diverged["diverged_at"], diverged["typical_loss"]) == (2, np.inf)
    np.testing.assert_allclose(diverged["loss"], loss[0] * np.array([1, 1e200, *[np.inf] * 4]))
