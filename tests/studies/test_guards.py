"""The shipped results are those of today's code, and the guard that says so can fail."""

import functools

import pytest

import lintrans as lt
from book.studies import shared_iterates
from lintrans import studies
from tools import guards


def faults(name):
    return guards.faults(name, *guards.toy_run(name))


@pytest.mark.slow
@pytest.mark.parametrize("name", studies.names())
def test_a_study_at_toy_size_is_as_recorded(name):
    if name == "real_models":
        pytest.importorskip("transformers")
    try:
        assert faults(name) == [], "see python -m tools.guards --help"
    except FileNotFoundError as missing_data:
        pytest.skip(str(missing_data))


@pytest.mark.slow
def test_the_guard_fails_when_a_measurement_is_off(monkeypatch):
    sound = lt.smoothness_along

    def off_by_a_little(*arguments, **options):
        found = sound(*arguments, **options)
        return found.assign(secant=1.02 * found["secant"])

    monkeypatch.setattr(lt, "smoothness_along", off_by_a_little)
    [fault] = faults("paths")
    assert "secant differs" in fault


@pytest.mark.slow
def test_the_guard_fails_when_adams_second_beta_changes(monkeypatch):
    changed = functools.partial(lt.adam, betas=(0.9, 0.95))
    monkeypatch.setitem(shared_iterates.OPTIMIZERS, "Adam", changed)
    assert any("smoothness differs" in fault for fault in faults("shared_iterates"))


def test_a_first_record_finds_no_fault(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(guards, "RECORDED", tmp_path)
    monkeypatch.setattr("sys.argv", ["guards", "--record", "gradient_noise"])
    assert guards.main() == 0
    [line] = capsys.readouterr().out.splitlines()
    assert line.startswith("gradient_noise: recorded")


def test_the_guard_fails_when_only_the_full_size_changes(monkeypatch):
    size, sweep = studies.Lab.size, studies.Lab.sweep
    monkeypatch.setattr(studies.Lab, "size", lambda lab, name, full, toy: size(lab, name, 7, toy))
    monkeypatch.setattr(studies.Lab, "sweep", lambda *a, **k: sweep(*a, **k | {"seeds": range(3)}))
    found = faults("gradient_noise")
    assert found[0] == "full size: draws is 7, not 10000"
    assert len(found) == 4 and all("seeds is [0, 1, 2], not" in fault for fault in found[1:])
