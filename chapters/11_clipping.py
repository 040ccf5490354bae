# ---
# jupyter:
#   jupytext:
#     cell_metadata_filter: tags,-all
#     formats: ipynb,py:percent
#     notebook_metadata_filter: -jupytext.text_representation.jupytext_version
#     text_representation:
#       extension: .py
#       format_name: percent
#       format_version: '1.3'
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---
# %% [markdown]
# # What training minimises
#
# **Question.** The training curves fall, but does the loss averaged over *all* prompts fall with
# them?
#
# **Answer.** Often it does not. From three layers on, training can fit the prompts that it usually
# meets and leave enormous errors on rare ones: in one of the paper's settings, it takes the
# average loss from 5 up to about $10^{9}$ in 10,000 steps. There, gradient clipping makes this
# worse, because it gives a batch that holds a disaster no more say than any other. Rescaling each
# prompt removed the trouble where we tried it, but that changes the model.
#
# **Prerequisites.** [Chapter 2](02_what_it_learns.ipynb) and [Chapter 3](03_adam_vs_sgd.ipynb).
# **Run time.** About 20 seconds.

# %% tags=["remove-cell"]
import numpy as np
import pandas as pd
import torch
from scipy import special
from torch.nn.utils import vector_to_parameters

import lintrans as lt
from lintrans import plots, studies, theory
from lintrans.exercises import Claims, check, close, quoted

plots.use_style()

study = studies.load("clipping")
runs, paths, optima, fixed = (
    study[name].assign(expected=10 ** study[name]["log10_expected"])
    for name in ("runs", "paths", "optima", "fixed_sets")
)
ONE, TWO, THREE, DEEP = "L = 3, n = 20", "L = 3, n = 5", "Gamma", "L = 4, n = 20"


def median(case, name="expected", optimizer="Adam"):
    return runs[name].sel(case=case, optimizer=optimizer).median("seed").item()


# %% tags=["hide-input", "fig-three-losses"]
fig, axes = plots.panels(2, height=3.4)
LINES = {
    "expected": ("expected loss", "C2", "-"),
    "mean_loss": ("sample mean", "C1", "--"),
    "typical_loss": ("typical loss", "C0", ":"),
}
titles = {ONE: "Setting 1: 20 examples a prompt", "long": "Setting 2: 5 examples a prompt"}
for ax, (case, title) in zip(axes, titles.items(), strict=True):
    path = paths.sel(case=case, snapshot=slice(0, 10_000))
    for name, (label, color, style) in LINES.items():
        plots.band(ax, path[name], label=label, ls=style, color=color)
    ax.set(title=title, xlabel="step", yscale="log", xticks=[0, 5000, 10_000])
axes[0].set_ylabel("loss")
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
plots.show(
    fig,
    caption="One model, three losses, under Adam with the paper's recipe. The typical loss is the "
    "median over 100,000 held-out prompts, and the sample mean is their average. The expected loss "
    "is the average over all prompts. It rises again in Setting 1, and explodes in Setting 2.",
    alt="In Setting 1 the expected loss falls and then rises, while the other two stay low. In Setting 2 the "
    "typical loss falls, the sample mean climbs, and the expected loss climbs much further.",
    source="stored",
)

# %% [markdown]
# The expected loss is the objective that we wrote down in Chapter 1, the one that every gradient
# step is meant to lower. We usually trust a large test set to measure it. Yet in Setting 1 the
# sample mean says 0.001, and the expected loss is 0.09. In Setting 2 the trained model is better
# than the untrained one on most prompts, and on average it is hopeless.
#
# How can a test set be so wrong, and why would training walk uphill? A model with one weight
# answers both.
#
# ## The wall, with one weight
#
# Let the covariates be single numbers. The sample covariance of a prompt is then one number too,
# $s$, the mean of its $x_i^2$, and it is its own eigenvalue. Let each of $L$ layers take a step of
# gradient descent on the prompt, all with the same step size $a$. That is our one weight. A step
# multiplies the error by $1 - as$, so on average over $w$ and the query the loss is
#
# $$
# (1 - as)^{2L} .
# $$
#
# Take $a = \frac12$ and ten layers, and try three prompts.
#
# - An ordinary one has $s = 1$. Each layer halves the error, and the loss is $2^{-20}$, a
#   millionth.
# - At $s = 4$, each step overshoots by exactly the error that it set out to remove. The loss is 1,
#   the same as for answering 0.
# - At $s = 10$, each layer multiplies the error by $-4$. The loss is $4^{20}$, a million million.
#
# We call the place where the model becomes worse than answering 0 the **wall**. Here it stands at
# $s = 2/a$. Depth makes the valley before it deeper, and the wall itself steeper.
#
# Now suppose that one prompt in a million has $s = 10$. That alone puts the expected loss at a
# million, and nine in ten test sets of 100,000 prompts will not hold such a prompt. Gaussian
# covariates do worse than this. With two examples in a prompt, $s$ has the density $e^{-s}$, and
# for a long way the loss climbs faster than the density falls.

# %% tags=["hide-input", "fig-one-weight"]
fig, (left, right) = plots.panels(2)
for depth, shade in zip([1, 3, 10], plots.shades(3), strict=True):
    near, far = np.linspace(0, 10, 600), np.linspace(0, 50, 1500)
    label = "1 layer" if depth == 1 else f"{depth} layers"
    left.plot(near, (1 - near / 2) ** (2 * depth), color=shade, label=label)
    right.plot(far, (1 - far / 2) ** (2 * depth) * np.exp(-far), color=shade)
left.plot([1, 4, 10], [2.0**-20, 1, 4.0**20], "ko", label="the three prompts")
left.axvline(4, color="0.5", lw=1)
left.text(4.15, 1e-8, "the wall", color="0.3")
left.set(xlabel="eigenvalue $s$", ylabel="loss", yscale="log", ylim=(1e-9, 1e13))
right.axvspan(0, np.log(1e5), color="0.92", lw=0)
right.set(xlabel="eigenvalue $s$", ylabel="loss × density", yscale="log", ylim=(1e-9, 1e13))
fig.legend(loc="outside lower center", ncols=4)
plots.show(
    fig,
    caption="One weight, $a = 1/2$. Left: deeper is better before the wall, and worse past it. "
    "Right: what each eigenvalue adds to the expected loss. The grey band holds all but one prompt "
    "in 100,000. At ten layers, nearly all of the expected loss lies outside it.",
    alt="Left: three valleys that cross at an eigenvalue of 4, the deepest climbing the most "
    "steeply after it. Right: the curve for ten layers peaks near 22, far beyond a grey band.",
    source="exact",
)

# %% [markdown]
# **The prompts that carry the expected loss can be too rare ever to be drawn.** So we draw them on
# purpose, from a much wider law, and weight each by how much too often it was drawn. This is
# importance sampling.

# %% tags=["fig-weighted-draws"]
from scipy.integrate import quad


def loss(s):
    return (1 - s / 2) ** 20


rng = np.random.default_rng(0)
usual = rng.exponential(1, size=100_000)  # s, as a test set has it
wide = rng.exponential(20, size=100_000)  # s, twenty times too large
weight = np.exp(-wide) / (np.exp(-wide / 20) / 20)  # ratio of densities

estimates = {
    "sample mean": np.mean(loss(usual)),
    "weighted draws": np.mean(weight * loss(wide)),
    "exact": quad(lambda s: loss(s) * np.exp(-s), 0, 200)[0],
}
plots.table(
    pd.Series(estimates).to_frame("expected loss"),
    caption="Ten layers with one weight: two estimates, and the integral.",
)

# %% tags=["remove-cell"]
quoted(median(TWO), "10^{9}", "from 5 up to about ${}$")
quoted(paths["expected"].sel(case="long", snapshot=0).median(), "5", "average loss from {} up")
quoted(median(ONE, "mean_loss"), "0.001", "the sample mean says {}")
quoted(median(ONE), "0.09", "and the expected loss is {}.")
start = paths["typical_loss"].sel(case="long", snapshot=0).median()
assert median(TWO, "typical_loss") < start / 2
assert round(10 * (1 - 1e-6) ** 100_000) == 9
assert np.isclose(estimates["exact"], special.factorial(20) / 2**20 * np.exp(-2))
assert abs(estimates["weighted draws"] / estimates["exact"] - 1) < 0.02
assert estimates["sample mean"] < estimates["exact"] / 10

# %% [markdown]
# ## A trained Transformer has a wall too
#
# Three trained layers in five dimensions behave much like this.
# [Chapter 2](02_what_it_learns.ipynb#fig-whitening) found that they treat each eigenvalue $s$ of a
# prompt's sample covariance $S$ separately, and leave a share $\rho(s)$ of the error along it. The
# loss of the prompt is the sum of $\rho(s)^2$ over its five eigenvalues. In place of $(1 - as)^3$
# we have a polynomial of degree 13, as high as thirteen steps of descent would give. Move the
# slider to watch Adam build it.

# %% tags=["hide-input", "fig-wall"]
short = lt.setting(2).problem
eigenvalues, log_weights = theory.weighted_spectra(short, 50_000)
chances = np.broadcast_to(np.exp(log_weights)[:, None], eigenvalues.shape)
density, edges = np.histogram(eigenvalues, 100, (0, 25), weights=chances / 0.25)
order = np.argsort(-eigenvalues[:, 0])
seen = eigenvalues[order, 0][np.searchsorted(np.exp(log_weights[order]).cumsum(), 1e-5)]


def stored_model(step):
    model = short.init(torch.Generator())
    weights = paths["weights"].sel(case="long", snapshot=step).values
    vector_to_parameters(torch.tensor(weights), model.parameters())
    return model


def five_numbers(model):
    return [np.trace(blocks, axis1=1, axis2=2) / 5 for blocks in theory.blocks(model)]


def draw(step):
    a, c = five_numbers(stored_model(step))
    s, middles = np.linspace(0, 25, 2000), edges[1:] - 0.125
    share = chances * theory.error_factor(eigenvalues, a, c) ** 2
    product = np.histogram(eigenvalues, 100, (0, 25), weights=share / 0.25)[0]
    fig, ax = plots.panels()
    ax.plot(s, theory.error_factor(s, a, c) ** 2, "C1", label=r"loss, $\rho(s)^2$")
    ax.plot(middles, density, "C0--", label="density of eigenvalues")
    ax.plot(middles, product, "C2", label="loss × density")
    ax.axvspan(0, seen, color="0.92", lw=0)
    ax.set(xlabel="eigenvalue $s$", yscale="log", xlim=(0, 25), ylim=(1e-16, 1e24))
    ax.set_ylabel("loss, density or product")
    ax.legend(loc="upper left")
    return fig


plots.slider(
    draw,
    [300, 1000, 2000, 3000, 5000, 10_000],
    label="Training step",
    start=-1,
    format="{:,}",
    caption="Adam builds a wall in Setting 2, and moves it towards the common eigenvalues. The "
    "expected loss is the integral of loss × density. As before, all but one prompt in 100,000 lie "
    "in the grey band.",
    alt="The density of eigenvalues falls steadily. The loss is small up to about 7 and then "
    "climbs steeply. Their product peaks to the right of the band that a sample covers.",
    source="mixed",
)

# %% [markdown]
# `lt.expected_loss` does the importance sampling for a real model, and says whether its answer can
# be trusted. Here it is on a model trained now, beside a test set. The run is short, and its
# learning rate decays, so its wall has had little time to move in.

# %% tags=["parameters"]
BATCH_SIZE = 300
STEPS = 4000
CLIP = 1.0  # on the norm of the gradient; None turns clipping off

# %% tags=["remove-cell"]
claim = Claims(globals(), BATCH_SIZE=300, STEPS=4000, CLIP=1.0)

# %% tags=["fig-live-losses"]
problem = lt.Regression(layers=3, dim=5, context=5)  # Setting 2
recipe = {"steps": STEPS, "batch_size": BATCH_SIZE, "clip": CLIP}
recipe["schedule"] = lt.Schedule(STEPS)  # the learning rate decays to 0
model = lt.train(problem, lt.adam, 0.005, **recipe, progress=False).model

sample = lt.evaluate(problem, model, progress=False)
found = lt.expected_loss(problem, model)

losses = {
    "typical loss": sample.median,
    "sample mean": sample.mean,
    "expected loss": found.value,
}
trust = "reliable" if found.reliable else "not reliable"
plots.table(
    pd.Series(losses).to_frame("loss"),
    caption=f"One trained model. The expected loss is {trust}.",
)

# %% [markdown] tags=["details"]
# **Details: how `expected_loss` finds the rare prompts.** It averages over $w$ and the query
# exactly, which leaves a polynomial in $S$. For its wide laws it multiplies the true law of a
# prompt by $(v^\top S v)^k$, for a random direction $v$ and a range of powers $k$. Some of these
# laws sit where the loss does. Each can be drawn from exactly, and its density is known. A few
# trial rounds learn which powers and directions matter, and are then thrown away.
#
# It works in logarithms, and calls its answer reliable only if many draws share the weight and two
# independent searches agree. It is tested against exact moments, and against exact quadrature over
# small prompts.
#
# The slider used a shortcut: it replaced each trained matrix by the nearest multiple of the
# identity, which leaves five numbers, and applied Theorem 8 of [Chapter 10](10_theory.ipynb). Here
# is that shortcut for the live model. Every other expected loss in this chapter uses all the
# weights.

# %% tags=["details", "fig-five-numbers"]
from lintrans import theory

a, c = (np.trace(m, axis1=1, axis2=2) / 5 for m in theory.blocks(model))
s, log_weights = theory.weighted_spectra(problem)  # (size, 5), (size,)
by_prompt = np.sum(theory.error_factor(s, a, c) ** 2, axis=1)
shortcut = np.exp(log_weights) @ by_prompt

both = {"five numbers": shortcut, "all the weights": found.value}
plots.table(
    pd.Series(both).to_frame("expected loss"),
    caption="The live model's expected loss, computed in two ways.",
)

# %% tags=["remove-cell"]
claim(found.reliable and found.value > 500, "the expected loss is huge")
claim(sample.median < 5 and sample.mean < found.value / 10, "a sample misses most of it")
claim(abs(np.log10(shortcut) - found.log10) < 1, "five numbers give its order of magnitude")
grid = np.linspace(0.5, 25, 500)
factors = [theory.error_factor(grid, *five_numbers(stored_model(t))) for t in (1000, 10_000)]
early, late = (grid[abs(factor) < 1].max() for factor in factors)
assert late < early

# %% [markdown]
# ## Good weights exist, and training does not find them
#
# Perhaps a deep model has no choice, and must buy its accuracy on common prompts with disasters on
# rare ones? We can ask. With weighted prompts in hand, we minimise the expected loss directly, over
# weights that are multiples of the identity. The search is local, so the true minimum can only be
# lower than what it finds.

# %% tags=["hide-input", "fig-depth", "shows-11a"]
fig, axes = plots.panels(2, height=3.4)
for ax, n in zip(axes, (5, 20), strict=True):
    cases = [f"L = {k}, n = {n}" for k in (2, 3, 4)]
    for name, shift in [("SGD", -0.05), ("Adam", 0.05)]:
        values = runs["expected"].sel(case=cases, optimizer=name).transpose("case", "seed").values
        places = np.array([2, 3, 4]) + shift
        ax.plot(places, np.median(values, axis=1), color=plots.color(name), label=name)
        ax.plot(places, values, "o", color=plots.color(name), ms=4, alpha=0.6)
    ax.plot([2, 3, 4], optima["expected"].sel(case=cases), "C0D-", label="direct minimum", ms=4)
    ax.axhline(5, color="0.4", ls="--", lw=1, label="answering 0")
    ax.set(title=f"{n} examples a prompt", xlabel="layers", xticks=[2, 3, 4], yscale="log")
axes[0].set_ylabel("expected loss")
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
plots.show(
    fig,
    caption="Depth lowers the best expected loss, and raises the one that training finds. Dots are "
    "five seeds after 10,000 steps at the paper's learning rates, and lines join their medians. "
    "At three layers the panels are Settings 2 and 1. At four layers on the "
    "left, overflow ended 3 of SGD's runs and 3 of Adam's; they count as infinite and have no dot.",
    alt="In both panels the direct minimum falls with depth, below a dashed line. The trained "
    "models start beside it at two layers and end many powers of ten above the line at four.",
    source="stored",
)

# %% [markdown]
# At two layers, training comes close to the direct minimum. After that they part. At four layers
# with 20 examples, Adam's expected loss is near $10^{19}$, while its sample mean is
# $2 \times 10^{-5}$. SGD has the higher typical loss there and the lower expected loss, so *the two
# losses rank the optimizers in opposite orders*. Short prompts make it all worse, because their
# eigenvalues stray further, and so do the heavy tails of Setting 3. With 80 examples, nothing
# explodes up to four layers.
#
# There is little to trade. In that four-layer case, the direct minimum beats Adam on the typical
# loss as well. In Setting 2 the direct minimum's typical loss is 16% higher than Adam's, for an
# expected loss of 0.77. **The fault lies with training, not with what the model can express.**

# %% [markdown] tags=["details"]
# **Details: every depth and context.** The learning rates are the paper's for Setting 2 at $n = 5$,
# and for Setting 1 elsewhere. They were not tuned for either loss. Training is in float32.

# %% tags=["details", "hide-input", "fig-depth-table"]
rows = {f"$n = {n}$, $L = {k}$": f"L = {k}, n = {n}" for n in (5, 20, 80) for k in (2, 3, 4)}
rows["Setting 3"] = THREE
table = {
    label: {
        "SGD": median(case, optimizer="SGD"),
        "Adam": median(case),
        "direct": optima["expected"].sel(case=case).item(),
    }
    for label, case in rows.items()
}
plots.table(
    pd.DataFrame(table).T,
    caption="The expected loss after training (median of five seeds) and after direct "
    "minimisation, with $n$ examples and $L$ layers. Answering 0 scores 5, or 1 in Setting 3.",
    source="stored",
    formats=lambda value: "overflowed" if np.isinf(value) else plots.number(value, 2),
)

# %% tags=["remove-cell"]
lost = runs["diverged_at"].sel(case=list(rows.values())).count("seed")
quoted(lost.sel(case="L = 4, n = 5", optimizer="SGD"), "3", "ended {} of SGD's runs")
quoted(lost.sel(case="L = 4, n = 5", optimizer="Adam"), "3", "and {} of Adam's")
assert lost.sum() == 6
assert runs["reliable"].fillna(1).all() and optima["reliable"].all()
best = optima[["expected", "typical_loss"]].to_pandas()
for n in (5, 20, 80):
    assert best["expected"][[f"L = {k}, n = {n}" for k in (2, 3, 4)]].is_monotonic_decreasing
    assert median(f"L = 2, n = {n}") < 2 * best["expected"][f"L = 2, n = {n}"]
quoted(median(DEEP), "10^{19}", "expected loss is near ${}$")
quoted(median(DEEP, "mean_loss"), r"2 \times 10^{-5}", "while its sample mean is ${}$")
assert median(DEEP, "typical_loss", "SGD") > 10 * median(DEEP, "typical_loss")
assert median(DEEP) > 100 * median(DEEP, optimizer="SGD")
assert (
    runs["expected"].sel(case=[f"L = {k}, n = 80" for k in (2, 3, 4)]).median("seed").max() < 0.01
)
assert median(THREE) > 1000 and median(TWO) > median(ONE) > median("L = 3, n = 80")
assert best["typical_loss"][DEEP] < median(DEEP, "typical_loss")
quoted(best["typical_loss"][TWO] / median(TWO, "typical_loss") - 1, "16%", "loss is {} higher")
quoted(best["expected"][TWO], "0.77", "for an expected loss of {}")

# %% [markdown]
# ## Who decides where the wall stands?
#
# A natural guess is that the wall stands where the data run out. Training cannot fear a prompt that
# it has never met, so after $N$ prompts about one in $N$ should lie beyond the wall. If that were
# all, a longer run would push the wall back.
#
# Go back to the one weight, and watch a batch of $B$ prompts decide what to do with it. If they all
# lie well before the wall, the gradient is small and says "raise $a$", which fits them better and
# brings the wall closer. If just one lies past the wall, the gradient is enormous and says
# "lower $a$". In the true average, a rare enormous gradient outweighs many small ones. But clip
# them to the same length, and **each batch has one vote**.
#
# The weight comes to rest when the vote is tied, with a prompt past the wall in half of the
# batches. Call the share $p$ of such prompts the **failure rate**. A tie means
# $(1 - p)^B = \frac12$, or
#
# $$
# p \approx \frac{\ln 2}{B} .
# $$
#
# That is about 0.7 failures in every batch, for ever. The length of the run has dropped out. This
# is the known bias of clipped SGD ([Koloskova et al., 2023](https://arxiv.org/abs/2305.01588)) at
# its most extreme. For one weight we can prove it, and find that $\ln 2 / B$ is a ceiling,
# because a prompt just short of the wall can already swing the vote.
#
# **Theorem 12.** In the one-weight model with Gaussian covariates, let $L \to \infty$. Write
# $s_{\min}$ and $s_{\max}$ for the least and greatest eigenvalue in a set of prompts.
#
# (a) If $a$ minimises the mean loss on a fixed set of $N \ge 2$ prompts, the wall tends to
# $s_{\min} + s_{\max}$: just past the data.
#
# (b) Let each gradient, on a fresh batch of $B \ge 2$ prompts, be clipped so tightly that only its
# sign is left. At the $a$ where the mean update vanishes, the wall tends to the median of
# $s_{\min} + s_{\max}$ over batches. The failure rate there is at most $\ln 2 / B$.
#
# (c) If $a$ minimises the expected loss, the wall tends to infinity.

# %% [markdown] tags=["details"]
# **Details: the proof, and the vote simulated.** Prompt $i$ has the loss $m_i (1 - a s_i)^{2L}$,
# where $m_i = (w x_q)^2$ is positive, has mean 1 and is independent of $s_i$. So a set of prompts
# has a loss that is convex in $a$, with a slope proportional to
#
# $$
# \sum_i m_i s_i (a s_i - 1)^{2L - 1} .
# $$
#
# For large $L$ this has the sign of the term with the largest $|a s_i - 1|$. If
# $s_{\min} + s_{\max} > 2/a$, that term belongs to $s_{\max}$ and is positive. If the inequality is
# reversed, it belongs to $s_{\min}$ and is negative. With convexity, this proves (a).
#
# (b) By convexity again, the mean sign never falls as $a$ grows. By bounded convergence it tends to
# $2 \Pr(s_{\min} + s_{\max} > 2/a) - 1$. The sum has a positive density, so this limit changes sign
# only where $2/a$ is its median, and the point of rest tends there. At least half of the batches
# then have $s_{\max}$ before the wall, so $(1 - p)^B \ge \frac12$, and $p \le \ln 2 / B$. The bound
# is nearly met when $s_{\min}$ is near 0, as it is for short prompts.
#
# (c) The expected loss is convex in $a$, and is 1 at $a = 0$ whatever the depth. At any fixed
# $a > 0$ it is at least $4^L \Pr(s > 3/a)$, which grows without bound. So its minimiser, which is
# positive, falls below every $a > 0$. $\square$
#
# Part (b) says where the update vanishes, not that training gets there. So let us hold the vote,
# with 100 layers and two examples in a prompt.

# %% tags=["details"]
rng, a, walls = np.random.default_rng(0), 0.5, []
for _ in range(4000):
    s = rng.exponential(size=BATCH_SIZE)
    m = rng.chisquare(1, (2, BATCH_SIZE)).prod(axis=0)
    miss = a * s - 1
    slope = np.sum(m * s * (miss / abs(miss).max()) ** 199)
    a *= np.exp(-0.003 * np.sign(slope))
    walls.append(2 / a)

per_batch = BATCH_SIZE * np.exp(-np.median(walls[2000:]))
print(f"Failures in a batch: {per_batch:.2f}; ln 2 = {np.log(2):.2f}")

# %% [markdown]
# For a real Transformer this is a **conjecture**, and we can test it against the first guess. A
# real wall is not sheer, so say that a prompt *fails* if its loss is over ten times that of
# answering 0.

# %% tags=["hide-input", "fig-failure-rate", "shows-11d", "shows-11e"]
fig, (left, right) = plots.panels(2, sharey=True, height=3.5)
batches = runs.sel(case=["batch 30", "batch 100", "batch 300", TWO, "batch 3000"])
by_batch = batches.set_coords("batch_size").swap_dims(case="batch_size")
for name in ("SGD", "Adam"):
    failing = by_batch["failure_rate"].sel(optimizer=name).dropna("batch_size", how="all")
    plots.band(left, failing, label=name, marker="o")
sizes = np.array([20, 5000])
left.plot(sizes, np.log(2) / sizes, "k--", lw=1, label=r"the vote, $\ln 2 \,/\, B$")
left.set(xscale="log", yscale="log", xlabel="batch size $B$", ylabel="failure rate")
left.legend(loc="lower left")

for case, label, style in [("long", "Adam", "-"), ("long, clip None", "Adam, unclipped", ":")]:
    failing = paths["failure_rate"].sel(case=case, snapshot=slice(3000, None))
    failing = failing.assign_coords(snapshot=1000 * failing["snapshot"])
    plots.band(right, failing, label=label, ls=style, color=plots.color("Adam"))
plots.band(right, fixed["failure_rate"], label="fixed set", color="C1", marker="o")
sizes = np.array([50, 5e7])
right.plot(sizes, 1 / sizes, "k--", lw=1, label="the guess, $1 / N$")
right.set(xscale="log", xlabel="prompts seen, $N$", ylim=(1e-8, 0.1))
right.legend(loc="lower left")
plots.show(
    fig,
    caption="Setting 2, at the paper's learning rates. Left: after 10,000 clipped steps, the "
    "failure rate follows the batch size. Right: more steps, on batches of 1000, do not lower it. "
    "More data help only when we minimise the mean loss of a fixed set directly, with no clipping.",
    alt="Left: the failure rates of SGD and Adam fall along a dashed line of slope minus one. "
    "Right: that of a fixed set falls with its size, while those of Adam stay level.",
    source="stored",
)

# %% [markdown]
# **The vote predicts it well.** Adam ends with 0.6 failures in a batch of 1000. Over a hundredfold
# range of batch sizes that count stays between 0.2 and 0.7, and tripling the run leaves it where it
# was. On a training curve each such batch is a spike, which smoothing hides.
#
# **The data do not run out.** In a long run, Adam meets thousands of prompts that fail, and does
# not learn from them. Without clipping it still meets hundreds, for Adam limits its own steps: one
# spike moves a weight by about six learning rates, however large the spike is (Exercise 2). That is
# several votes, but not votes in proportion to the loss. The first guess suits only a fixed set,
# and that roughly.
#
# **The vote is only a ceiling.** In Setting 1, failures are thousands of times rarer than one in a
# batch. The theorem suggests why: longer prompts have no tiny eigenvalues to pull the wall in.
# There the expected loss is high for a plainer reason: the prompts that carry it almost never come
# up. Clipping is not to blame, and a far tighter clip even lowers Adam's expected loss. In
# Setting 2, too, a smaller learning rate stays well under the ceiling for the length of our runs.

# %% [markdown] tags=["details"]
# **Details: does it matter what counts as failing?** Little, because the wall is steep.
# `theory.failure_rate` takes the threshold as an argument.

# %% tags=["details", "hide-input", "fig-failure-threshold"]
trained = stored_model(10_000)
counts = {k: 1000 * theory.failure_rate(short, trained, k, 10_000) for k in (2, 10, 100)}
plots.table(
    pd.Series(counts).rename_axis("times the loss of answering 0").to_frame("failures in a batch"),
    caption="Adam's first seed in Setting 2, after 10,000 steps on batches of 1000.",
    source="mixed",
    formats="{:.2f}",
)

# %% tags=["remove-cell"]
claim(0.5 < per_batch < 0.9, "the vote ends near ln 2 failures a batch")
quoted(np.log(2), "0.7", "That is about {} failures")
in_a_batch = runs["failure_rate"] * runs["batch_size"]
by_size = in_a_batch.sel(case=batches["case"].values, optimizer="Adam").median("seed")
quoted(by_size.sel(case=TWO), "0.6", "Adam ends with {} failures")
quoted(by_size.min(), "0.2", "stays between {} and")
quoted(by_size.max(), "0.7", "between 0.2 and {}, and")
assert 0.7 < median("long", "failure_rate") / median(TWO, "failure_rate") < 1.4
assert 2000 < 3e7 * median("long", "failure_rate") < 30_000
assert 100 < 3e7 * median("long, clip None", "failure_rate") < 1000
assert (in_a_batch.sel(case=ONE).median("seed") < 5e-4).all()
assert median("n = 20, clip 0.001") < median(ONE) / 10
assert counts[2] < 2 * counts[100]

# %% [markdown]
# ## What helps
#
# If clipping does the damage, can we tune our way out? Each row below changes Adam's recipe in
# Setting 2.

# %% tags=["hide-input", "fig-remedies", "shows-11b", "shows-11c"]
CHANGES = {
    "the paper's recipe": TWO,
    "3 times the steps": "long",
    "learning rate × 4": "learning rate x 4",
    "learning rate × 0.2": "learning rate x 0.2",
    "clip at 0.01": "clip 0.01",
    "clip at 30": "clip 30.0",
    "no clip, 3 times the steps": "long, clip None",
    "batch of 3000": "batch 3000",
    "weight decay of 0.1": "weight decay",
    "normalised prompts": "normalised, L = 3, n = 5",
}
fig, axes = plots.panels(2, height=3.9, sharey=True, width_ratios=[1, 1.6])
for ax, name in zip(axes, ["typical_loss", "expected"], strict=True):
    for place, case in enumerate(CHANGES.values()):
        values = runs[name].sel(case=case, optimizer="Adam")
        ax.plot(values, [place] * len(values), "o", color=plots.color("Adam"), alpha=0.6)
    ax.plot(optima[name].sel(case=TWO), len(CHANGES), "D", color="C0")
axes[0].set(xlabel="typical loss", xlim=(0, None))
axes[0].set_yticks(range(len(CHANGES) + 1), [*CHANGES, "direct minimum"])
axes[0].invert_yaxis()
axes[1].set(xlabel="expected loss", xscale="log")
axes[1].axvline(5, color="0.4", ls="--", lw=1)
plots.show(
    fig,
    caption="Only the last two rows have a lower expected loss than answering 0, the dashed line. "
    "Each dot is one of five seeds, and the diamond is the direct minimum.",
    alt="Typical losses are all of one order. Expected losses range over ten powers of ten, and "
    "only those of normalised prompts and direct minimisation are left of the dashed line.",
    source="stored",
)

# %% [markdown]
# **No setting of the optimizer that we tried is a cure.** A looser clip or none, a larger batch, a
# smaller learning rate and weight decay all lower the expected loss, and all leave it far above
# that of answering 0. Some only hide the trouble better: with weight decay the sample mean is 0.80,
# which looks like success, and the expected loss is about $2 \times 10^{3}$. SGD cannot do without
# clipping at all. At the paper's learning rate it then diverges on every seed.
#
# **Normalising each prompt is a cure, and it changes the model.** Rare prompts do harm through a
# large eigenvalue, so take the large eigenvalues away. Before the first layer, scale the examples'
# covariates and labels alike, so that the eigenvalues of $S$ average 1. For the Gram matrix of
# Chapter 1, that is
#
# $$
# G \leftarrow \frac{d}{\operatorname{tr} S}\, G .
# $$
#
# The right answer stays as it was, and no eigenvalue can pass $d$. Adam's expected loss is then 1.9
# in Setting 2, 0.1 in Setting 3, and $7 \times 10^{-6}$ at four layers in Setting 1. The typical
# loss falls in all three. But the model is no longer a polynomial in its prompt, and no longer the
# paper's. It has taken a first step towards the normalisation layers of a real Transformer.
#
# ## What does not hold, and what is not known
#
# - **Normalising bounds the eigenvalues; it does not remove the wall.** In Setting 2 it still ends
#   above the direct minimum of the plain model. We have not tried it past four layers, or with
#   label noise, where the scale of the examples matters.
# - **Theorem 12 is about one weight and many layers.** For Transformers the rule of the vote is
#   measured, not proved. We have not looked for a wall with softmax attention, or in a language
#   model.
# - **The other chapters' typical losses are not wrong.** They describe the prompts that a model
#   will nearly always meet. They are just not the objective that was written down.

# %% tags=["remove-cell"]
NORMALISED = [f"normalised, {case}" for case in (TWO, THREE, DEEP)]
for case in ["clip 30.0", "long, clip None", "batch 3000", "learning rate x 0.2", "weight decay"]:
    assert 100 < median(case) < median(TWO) / 3
assert all(median(case) > 100 for case in list(CHANGES.values())[:-1])
assert median("learning rate x 0.2", "failure_rate") < median(TWO, "failure_rate") / 5
quoted(median("weight decay", "mean_loss"), "0.80", "with weight decay the sample mean is {}")
quoted(median("weight decay"), r"2 \times 10^{3}", "and the expected loss is about ${}$")
assert runs["diverged_at"].sel(case="clip None", optimizer="SGD").notnull().all()
quoted(median(NORMALISED[0]), "1.9", "expected loss is then {} in")
quoted(median(NORMALISED[1]), "0.1", "in Setting 2, {} in Setting 3")
quoted(median(NORMALISED[2]), r"7 \times 10^{-6}", "and ${}$ at four layers")
for case, plain in zip(NORMALISED, (TWO, THREE, DEEP), strict=True):
    assert median(case, "typical_loss") < median(plain, "typical_loss")
assert median(NORMALISED[0]) > best["expected"][TWO]
assert studies.claim("11c").verdict("expected loss") == "holds"

# %% [markdown]
# ## Exercises
#
# ### Exercise 1: One batch, one vote
#
# `gradients` has one batch's gradient in each row. Return the average direction that SGD follows
# when it clips each gradient's norm at `clip`. Try it with `clip=1` on 99 rows of $-0.5$ and one
# of $1000$.


# %% tags=["starter"]
def clipped_average(gradients, clip):
    raise NotImplementedError


# %% [markdown] tags=["solution"]
# The true mean is about $+9.5$ and the clipped one about $-0.5$, so clipped SGD climbs the expected
# loss. Making the rare gradient larger changes nothing; only making it commoner does.


# %% tags=["solution"]
def clipped_average(gradients, clip):
    norms = np.linalg.norm(gradients, axis=1, keepdims=True)
    return np.mean(gradients * clip / np.maximum(norms, clip), axis=0)


# %% tags=["check"]
with check("Exercise 1"):
    gradients = np.array([[-0.6, 0.0], [-0.6, 0.8], [300.0, 400.0]])
    hint = "Shorten each row that is longer than the clip, then average."
    close(clipped_average(gradients, 2.0), [0, 0.8], hint)
    close(clipped_average(gradients, 0.5), [-0.5 / 3, 0.8 / 3], hint)
    close(clipped_average(gradients[:2], 5.0), [-0.6, 0.4], hint)

# %% [markdown]
# ### Exercise 2: How far a spike moves Adam
#
# Unclipped Adam, with $\beta_1 = \beta_2 = \beta$, meets one gradient so large that all the others
# and $\epsilon$ are negligible beside it. Ignoring bias correction, how far does each weight move
# in all, in units of the learning rate?


# %% tags=["starter"]
def spike_distance(beta):
    raise NotImplementedError


# %% [markdown] tags=["solution"]
# After $k$ more steps $m = (1 - \beta) \beta^k g$ and $s = (1 - \beta) \beta^k g^2$, so the step
# has size $\sqrt{1 - \beta}\, \beta^{k/2}$. The geometric series sums to about 6 at $\beta = 0.9$,
# whatever the size of $g$. SGD's total is $g / (1 - \beta)$, which has no bound.


# %% tags=["solution"]
def spike_distance(beta):
    return (1 - beta) ** 0.5 / (1 - beta**0.5)


# %% tags=["check"]
with check("Exercise 2"):
    for beta in (0.3, 0.6, 0.8):
        moved = torch.zeros(1, dtype=torch.float64, requires_grad=True)
        optimizer = lt.adam([moved], lr=1.0, betas=(beta, beta))
        for gradient in [0.0] * 60 + [-1e12] + [0.0] * 120:
            moved.grad = torch.full_like(moved, gradient)
            optimizer.step()
        hint = "Add up the later steps too, as both averages decay."
        close(spike_distance(beta), moved.item(), hint)

# %% [markdown]
# ### Exercise 3: Normalise a prompt
#
# Normalise a batch of Gram matrices of shape `(batch, d + 1, d + 1)`, as above. Why must
# the labels' entry stay out of the trace, and why is the query left alone?


# %% tags=["starter"]
def normalise(gram):
    raise NotImplementedError


# %% [markdown] tags=["solution"]
# With the labels in the trace, the scale would depend on $w$, and the prediction would no longer be
# linear in the labels. The model estimates $w$ from $G$ and multiplies it by the query, so scaling
# the query would scale the answer.


# %% tags=["solution"]
def normalise(gram):
    S = gram[:, :-1, :-1]
    scale = S.diagonal(dim1=1, dim2=2).mean(dim=1)
    return gram / scale[:, None, None]


# %% tags=["check"]
with check("Exercise 3"):
    hint = "Divide each prompt by the mean of the diagonal of its own S."
    for dim in (1, 2, 4):
        vectors = torch.arange(1.0, 3 * dim + 4).reshape(3, dim + 1)
        gram = vectors[:, :, None] * vectors[:, None, :]
        scale = vectors[:, :-1].square().mean(dim=1)
        close(normalise(gram.clone()), gram / scale[:, None, None], hint)

# %% [markdown]
# ### Exercise 4: A looser clip
#
# Suppose that a batch with a failing prompt has a huge gradient, and that every other batch has a
# gradient of size `g` in the opposite direction. SGD clips at `clip`. Return the number of failures
# in a batch, $pB$, at which the mean update vanishes. Take $B$ to be large, so that
# $(1 - p)^B = e^{-pB}$. What happens as the clip is loosened?


# %% tags=["starter"]
def failures_at_rest(g, clip):
    raise NotImplementedError


# %% [markdown] tags=["solution"]
# Write $c$ for the clip. A batch is clean with chance $q = e^{-pB}$, and the pulls balance when
# $q \min(g, c) = (1 - q)\, c$. Any clip below $g$ gives $\ln 2$, so tightening it further changes
# nothing. Past $g$, the count falls as $g / c$.


# %% tags=["solution"]
def failures_at_rest(g, clip):
    return np.log(1 + min(g / clip, 1))


# %% tags=["check"]
with check("Exercise 4"):
    for g, clip in [(1.0, 0.1), (1.0, 2.0), (0.3, 30.0)]:
        clean = np.exp(-failures_at_rest(g, clip))
        hint = "Balance the two pulls. A gradient under the clip is not cut."
        close(clean * min(g, clip), (1 - clean) * clip, hint, rtol=1e-3)

# %% [markdown]
# ## What to remember
#
# - A deep linear Transformer has a wall: past some eigenvalue, its error grows enormously.
# - Prompts too rare to sample can carry the expected loss. A test set may show that it has
#   exploded, but not how far, and never that it is low. `lt.expected_loss` computes it.
# - Weights with a low expected loss exist. From three layers on, training often ends far from them.
# - Clipping gives each batch one vote. With the paper's recipe in Setting 2, that leaves a little
#   under one failing prompt in a batch, and a longer run does not help.
# - Normalising each prompt cured the expected loss in the three cases tried, but it changes the
#   model.
