"""Chapter 2's restricted model and measure, and the diagrams of chapter 1."""

from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import lintrans as lt
from book.studies.what_it_learns import DescentOnly, anisotropy
from lintrans import theory
from lintrans.plots import diagrams


def test_descent_only_trains_a_and_leaves_c_at_zero():
    run = lt.train(DescentOnly(), lt.adam, 0.02, steps=30, batch_size=100, progress=False)
    A, C = theory.blocks(run.model)
    assert not C.any()
    assert (np.trace(A, axis1=1, axis2=2) > 1).all()


def test_anisotropy_is_that_of_the_worst_layer():
    run = SimpleNamespace(model=theory.block_model([3 * np.eye(2), np.diag([2.0, 0.0])]))
    assert anisotropy(lt.Regression(2, 2), run)["anisotropy"] == pytest.approx(0.5**0.5)


@pytest.mark.parametrize("draw", [diagrams.prompt, diagrams.layer, diagrams.gram_form])
def test_no_part_of_a_diagram_is_cut_off(draw):
    figure = draw()
    FigureCanvasAgg(figure).draw()
    (ax,) = figure.axes
    for part in [*ax.patches, *(text for text in ax.texts if text.get_text())]:
        assert all(figure.bbox.contains(*corner) for corner in part.get_window_extent().corners())
