"""The API page's names are there, with the signatures that they had."""

import re

import lintrans as lt
from lintrans import studies
from tools import surface
from tools.notebooks import ROOT


def test_names_and_signatures_are_the_pinned_ones():
    """After a change that is meant, run `python -m tools.surface`."""
    assert surface.surface() == surface.PINNED.read_text(encoding="utf-8").splitlines()


def test_the_api_page_has_every_name_that_the_package_exports():
    exported = [f"{m.__name__}.{name}" for m in (lt, studies) for name in m.__all__]
    assert set(exported) - set(surface.documented()) == set()


def test_the_training_page_runs():
    page = (ROOT / "book" / "training.md").read_text(encoding="utf-8")
    _, *examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = {}
    for example in examples:
        exec(example.replace("steps=50", "steps=50, batch_size=100"), names)
        losses = names["run"].history["loss"]
        assert names["run"].form == "tokens" and losses[-10:].mean() < 0.9 * losses[:3].mean()
