"""Edited code never gets an old result, in this process or in workers that are used again."""

import shutil
import sys
import threading
import types
from pathlib import Path

import numpy as np
import pytest
import torch
from toys import QUICK, Bowl, Descent, Network

import lintrans as lt
from lintrans.sweeps.plumbing import fingerprint, transport

HEADER = (
    "import functools, importlib, re, numpy as np, torch, config\nfrom toys import Bowl, Descent\n"
)
USES = "def optimizer(params, lr): return Descent(params, lr, {})\n"
# In each, @ is the number that is edited. The optimizer's rate is multiplied by it.
EDITS = {
    "body": USES.format("@"),
    "default": "def optimizer(params, lr, gain=@): return Descent(params, lr, gain)",
    "global": "GAIN = @\n" + USES.format("GAIN"),
    "array": "GAINS = np.full(5000, 1.0); GAINS[2500] = @\n" + USES.format("GAINS[2500]"),
    "tensor": "GAIN = torch.tensor(@)\n" + USES.format("float(GAIN)"),
    "pattern": "P = re.compile('@')\n" + USES.format("float(P.pattern)"),
    "ufunc": "from numpy import fabs\n" + USES.format("fabs(@)"),
    "helper": "def inner(): return @\ndef outer(): return inner()\n" + USES.format("outer()"),
    "cached helper": "gain = functools.cache(lambda: @)\n" + USES.format("gain()"),
    "function attribute": "def f(): pass\nf.gain = @\n" + USES.format("f.gain"),
    "closure": "optimizer = (lambda gain: lambda params, lr: Descent(params, lr, gain))(@)",
    "partial": "optimizer = functools.partial(Descent, gain=@)",
    "named partial": "optimizer = functools.wraps(Descent)(functools.partial(Descent, gain=@))",
    "base class": "class Base(Descent):\n"
    "    def direction(self, p): return @ * p.grad\n"
    "class optimizer(Base): pass",
    "decorated step": "class optimizer(Descent):\n"
    "    step = torch.no_grad()(lambda self: [p.sub_(0.1 * @ * p.grad)\n"
    "        for p in self.param_groups[0]['params']])",
    "class attribute": "class Options: gain = @\n" + USES.format("Options.gain"),
    "imported module": USES.format("config.GAIN"),
    "module handed on": USES.format("getattr(config, 'GAIN')"),
    "module in a closure": "def make(c, name='GAIN'):\n"
    "    return lambda params, lr: Descent(params, lr, getattr(c, name))\n"
    "optimizer = make(config)",
    "module's dict": "NAME = 'GAIN'\n" + USES.format("config.__dict__[NAME]"),
    "import handed on": "NAME = 'GAIN'\n"
    "def gain():\n    import config\n    return getattr(config, NAME)\n" + USES.format("gain()"),
    "overwritten cached property": "class C: gain = functools.cached_property(lambda self: 0)\n"
    "c = C(); c.gain = @\n" + USES.format("c.gain"),
    "text in memory": "import io; F = io.StringIO('@')\n" + USES.format("float(F.getvalue())"),
    "import in a function": "def gain():\n    from config import GAIN\n    return GAIN\n"
    + USES.format("gain()"),
    "import by name": USES.format("importlib.import_module('config').GAIN"),
    "weight's attribute": "W = torch.nn.Parameter(torch.ones(1)); W.gain = @\n"
    + USES.format("W.gain"),
    "tied weights": "A = torch.ones(1); B = A.clone() if @ == 1 else A.view(1)\n"
    + USES.format("1 + (A.data_ptr() == B.data_ptr())"),
    "problem's method": "class Mine(Bowl):\n"
    "    def loss(self, model, batch): return @ * Bowl.loss(self, model, batch)\n"
    "problem = Mine()",
    "problem's field": "problem = Bowl(@)",
}


def gain_seen(module, **options):
    problem, optimizer = getattr(module, "problem", Bowl()), getattr(module, "optimizer", Descent)
    grid = lt.sweep(problem, {"mine": optimizer}, [0.1], range(2), clip=None, **QUICK | options)
    return (1 - np.sqrt(grid["loss"].sel(step=1) / grid["loss"].sel(step=0))).values / 0.1


@pytest.mark.parametrize("place", ["file", "notebook"])
@pytest.mark.parametrize("source", EDITS.values(), ids=EDITS)
def test_an_edit_is_seen_and_undoing_it_finds_the_old_runs(
    source, place, write_module, tmp_path, monkeypatch
):
    store = tmp_path / "store"
    for gain, files in [(1.0, 2), (2.0, 4), (1.0, 4)]:
        write_module("config", f"GAIN = {gain if 'config' in source else 0}")
        edited = HEADER + source.replace("@", str(gain))
        if place == "file":
            module = write_module("mine", edited)
        else:
            module = types.ModuleType("__main__")
            monkeypatch.setitem(sys.modules, "__main__", module)
            exec(edited, vars(module))
        np.testing.assert_allclose(gain_seen(module, store=store, workers=2), gain)
        assert len(list(store.iterdir())) == files


def test_a_module_named_like_one_of_the_standard_library_is_followed(write_module, tmp_path):
    for gain in (1, 2):
        module = write_module("sched", "from toys import Descent\n" + USES.format(gain))
        np.testing.assert_allclose(gain_seen(module, store=tmp_path / "store"), gain)


def test_a_file_that_is_already_open_counts_by_its_contents(tmp_path):
    path, store = tmp_path / "gain.txt", tmp_path / "store"
    path.touch()
    with path.open("rb", buffering=0) as file:
        module = types.SimpleNamespace(
            optimizer=lambda params, lr: Descent(params, lr, file.seek(0) or float(file.read()))
        )
        for gain, files in [(1, 2), (2, 4), (1, 4)]:
            path.write_text(str(gain))
            np.testing.assert_allclose(gain_seen(module, store=store), gain)
            assert len(list(store.iterdir())) == files


def test_comments_docstrings_layout_and_use_do_not_discard_runs(write_module, tmp_path, computed):
    source = "from toys import Descent\nclass optimizer(Descent):\n    {0}\n"
    source += "    def direction(self, p):\n        {0}\n        return {1} * p.grad\n"
    for prose, number in [("", "2.0"), ("# A comment", "( 2. )"), ("'Doc.'", "2.0")]:
        gain_seen(write_module("mine", source.format(prose, number)), store=tmp_path / "store")
    assert len(computed) == 2


def test_the_packages_code_counts_and_its_prose_does_not(tmp_path, monkeypatch):
    package = Path(lt.__file__).parent
    copy = Path(shutil.copy(package / "models.py", tmp_path))
    stand_in = tmp_path / Path(fingerprint.__file__).relative_to(package)
    monkeypatch.setattr(fingerprint, "__file__", str(stand_in))
    monkeypatch.setattr(fingerprint, "ENGINE", ["models"])
    source, digests = copy.read_text("utf-8"), []
    for text in (source, source.replace('"""', '"""Reworded. ', 1), source + "LIMIT = 1\n"):
        copy.write_text(text, "utf-8")
        digests.append(fingerprint.engine_digest.__wrapped__())
    assert digests[0] == digests[1] != digests[2]


def test_an_installers_record_tells_a_package_from_the_users_files_beside_it(tmp_path):
    (tmp_path / "theirs-1.dist-info").mkdir()
    (tmp_path / "theirs-1.dist-info" / "RECORD").write_text("theirs.py,,\n")
    for name in ("theirs", "mine"):
        (tmp_path / f"{name}.py").touch()
        assert transport._is_installed(name, str(tmp_path / f"{name}.py")) == (name == "theirs")
    assert transport._is_installed("torch.optim", torch.optim.__file__)


def test_the_default_dtype_reaches_the_workers_and_the_store(tmp_path):
    def losses(**options):
        return lt.sweep(Network(), {"GD": Descent}, [0.1], [0, 1], **QUICK | options)["loss"]

    single = losses(store=tmp_path)
    torch.set_default_dtype(torch.float64)
    try:
        double = losses()
        assert losses(store=tmp_path, workers=2).equals(double)
    finally:
        torch.set_default_dtype(torch.float32)
    assert not double.equals(single)


def test_what_cannot_be_pickled_runs_here_and_is_refused_elsewhere(tmp_path):
    problem = Network()
    problem.stream, problem.lock = (n for n in range(3)), threading.Lock()
    module = types.SimpleNamespace(problem=problem)
    assert np.isfinite(gain_seen(module)).all()
    with pytest.raises(TypeError, match="pass workers=1"):
        gain_seen(module, workers=2)
    with pytest.raises(TypeError, match="store cannot tell when a generator"):
        gain_seen(module, store=tmp_path)


@pytest.mark.slow
def test_a_model_from_transformers_can_be_stored(tmp_path, computed):
    transformers = pytest.importorskip("transformers")
    config, model = transformers.GPT2Config, transformers.GPT2LMHeadModel

    class Text:
        def init(self, generator):
            return model(config(vocab_size=11, n_embd=8, n_head=2, n_layer=1))

        def sample(self, size, generator):
            return torch.randint(11, (size, 5), generator=generator)

        def loss(self, model, ids):
            return model(ids, labels=ids).loss

    for _ in range(2):
        lt.sweep(Text(), {"GD": Descent}, [0.1], [0], store=tmp_path, **QUICK)
    assert len(computed) == 1
