"""What a comparison says, held against descent on a bowl."""

import io
import itertools
import math
import pickle
import shutil
import subprocess
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from toys import QUICK, Bowl, Descent

import lintrans as lt
from lintrans._style import color, distinct_colors

SMALL = QUICK | {"searches": 1, "clip": None, "tuning_seeds": [100], "seeds": [0, 1]}
FIXED = SMALL | {"refine": 0, "widen": 0}
NAMES = ["[a]_b & 5% #1 $x$ {y}", r"*\input ~^ <|> a--b", "Adam β₂=0.9 é", "two\n\nlines"]


class Nats(Bowl):
    loss_unit = "nats"


@pytest.fixture(scope="module")
def named():
    return lt.compare(Bowl(), dict.fromkeys(NAMES, Descent), lrs=[0.8, 0.9], **FIXED)


def test_the_report_says_what_each_name_stands_for():
    result = lt.compare(Bowl(), {"slow": partial(Descent, gain=0.5)}, lrs=[0.01, 0.2], **FIXED)
    assert "slow is toys.Descent(gain=0.5)" in " ".join(repr(result).split())


def test_a_loss_with_a_unit_is_compared_by_its_difference():
    optimizers = {"slow": partial(Descent, gain=0.1), "fast": Descent}
    result = lt.compare(Nats(offset=3), optimizers, lrs=[0.1, 1], **FIXED)
    gap = 3 - result.runs["mean_loss"].sel(optimizer="slow").median()
    assert result.to_pandas().loc["fast", "difference"] == pytest.approx(gap.item())
    assert "difference (nats)" in repr(result)
    assert "ratio" not in repr(result)


@pytest.mark.parametrize(("problem", "lowest"), [(Bowl(offset=9), 0.1), (Nats(offset=9), 0.5)])
def test_a_learning_rate_that_learns_nothing_does_not_work(problem, lowest):
    """Above this floor every loss is within a factor of 2. At 0.1, 72% of the fall is made."""
    optimizers = {"GD": Descent, "idle": partial(Descent, gain=1e-6)}
    result = lt.compare(problem, optimizers, lrs=[1e-6, 0.01, 0.1, 0.5, 1, 2], **FIXED)
    working = result.to_pandas()[["lowest_working_lr", "highest_working_lr"]]
    assert working.loc["GD"].tolist() == [lowest, 1]
    assert working.loc["idle"].isna().all()
    assert "of idle is no better than untrained" in " ".join(repr(result).split())


def test_a_joint_search_reports_its_choices_edges_and_progress():
    spaces = {"GD": {"lr": (0.01, 0.1), "gain": [1.0, 2.0, 3.0]}, "plain": {"lr": (0.1, 1.9)}}
    result = lt.compare(Bowl(), dict.fromkeys(spaces, Descent), spaces=spaces, trials=8, **SMALL)
    row, scores = result.to_pandas().loc["GD"], result.tuning["score"].sel(optimizer="GD")
    assert (row["gain"], row["at_edge"]) == (3, True)
    assert row["best_score"] == pytest.approx(scores.min().item())
    assert row["unlucky_score"] > row["best_score"]
    _, chosen, progress = (part.splitlines()[1] for part in repr(result).split("\n\n")[:3])
    assert "3 (edge)" in chosen
    assert progress.split()[1:5] == [f"{scores[:n].min().item():.3g}" for n in (2, 4, 6, 8)]
    (ax,) = (ax for ax in result.plot().axes if ax.get_xlabel() == "trials")
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.minimum.accumulate(scores.values[:, 0]))


@pytest.mark.parametrize("name", ["β", "two words, highest", "ratio", "loss", "step", "round"])
def test_a_setting_may_have_any_name(name):
    def descent(params, lr, **settings):
        return Descent(params, lr, settings[name])

    gains, rates = [1.0, 3.0], [0.01, 0.05, 0.1]
    grid = FIXED | {"lrs": rates, "axes": {name: gains}}
    joint = SMALL | {"spaces": {"GD": {"lr": rates, name: gains}}, "trials": 6}
    for search in (grid, joint):
        result = lt.compare(Bowl(), {"GD": descent}, **search)
        assert result.chosen == {"GD": {"lr": 0.1, name: 3}}
        row = result.to_pandas().loc["GD"]
        assert (row.iloc[1], row["ratio"], row["diverged"]) == (3, 1, 0)
        assert repr(result).split("\n\n")[1].split("\n")[1].split()[1:4] == ["0.1", "(edge)", "3"]


def test_a_result_survives_pickling_under_a_schedule_of_the_users():
    result = lt.compare(Bowl(), {"GD": Descent}, lrs=[0.1, 1], schedule=lambda step: 1, **FIXED)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_names_stay_text_in_latex(named):
    latex = named.to_latex()
    assert r"{[a]\_b \& 5\% \#1 \$x\$ \{y\}} &" in latex
    assert r"{*\textbackslash{}input \textasciitilde{}\textasciicircum{} $<$$|$$>$ a-{}-b}" in latex
    assert r"{\times}10^{-12}$" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdfLaTeX")
def test_the_latex_compiles(named, tmp_path):
    table = replace(named, notes=NAMES).to_latex()
    page = (
        r"\documentclass{article}\usepackage{booktabs}\begin{document}" + table + r"\end{document}"
    )
    (tmp_path / "page.tex").write_text(page, "utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "page"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout[-1000:]


def test_the_saved_figure_has_truetype_fonts_and_labels_that_do_not_touch(named):
    figure, pdf = named.plot(), io.BytesIO()
    figure.savefig(pdf, format="pdf")
    assert b"/FontFile2" in pdf.getvalue()
    assert b"/Type3" not in pdf.getvalue()
    figure.draw_without_rendering()
    for ax in figure.axes:
        low, high = ax.get_xlim()
        labels = [text for text in ax.get_xticklabels() if low <= text.get_position()[0] <= high]
        assert len(labels) >= 2
        boxes = [text.get_window_extent() for text in labels]
        assert not any(left.overlaps(right) for left, right in itertools.pairwise(boxes))


@pytest.mark.parametrize(("count", "apart"), [(12, 0.25), (40, 0.05)])
def test_many_optimizers_get_distinct_colours(count, apart):
    colors = distinct_colors(["Adam 2", "Adam", *(f"mine {i}" for i in range(count - 3)), "SGD"])
    assert (colors[1], colors[-1]) == (color("Adam"), color("SGD"))
    pairs = itertools.combinations(map(to_rgb, colors), 2)
    assert min(itertools.starmap(math.dist, pairs)) > apart
