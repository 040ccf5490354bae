import importlib
import sys

import pytest

from lintrans.sweeps.plumbing import execution


@pytest.fixture
def computed(monkeypatch):
    """The jobs that were run in this process, and not taken from a store."""
    jobs, run_group = [], execution.run_group
    monkeypatch.setattr(execution, "run_group", lambda new: jobs.extend(new) or run_group(new))
    return jobs


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """Write a user's module and import it, or edit and reload it."""
    folder, names = tmp_path / "site-packages", set()  # a name must not make it pass for installed
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(name, source):
        (folder / f"{name}.py").write_text(source)
        importlib.invalidate_caches()
        if name in names:
            return importlib.reload(sys.modules[name])
        names.add(name)
        monkeypatch.delitem(sys.modules, name, raising=False)
        return importlib.import_module(name)

    yield write
    for name in names:
        del sys.modules[name]
