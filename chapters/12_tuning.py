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
# # How much of Adam's lead is tuning?
#
# **Question.** If SGD and Adam each get their best recipe, and not just their best learning rate,
# is Adam still faster?
#
# **Answer.** Usually, but by no one factor. In the paper's settings the lead grows with the length
# of the run, from about none at 30 steps to between two and five at 1000. What SGD needs most is to
# have its gradients cut down to one length, so that its steps do not shrink as the loss does. If
# only a block of each attention matrix is trained, a scale for each matrix closes the rest. If all
# of it is, that is not enough. Adam is not always ahead: not at two layers, nor with noisy labels
# if the learning rate decays.
#
# **Prerequisites.** [Chapter 3](03_adam_vs_sgd.ipynb). **Run time.** About 25 seconds on two cores.

# %% tags=["remove-cell"]
import numpy as np
import pandas as pd

import lintrans as lt
from lintrans import plots, studies
from lintrans.exercises import Claims, check, close, quoted
from lintrans.statistics import across_searches, interval
from lintrans.studies import gap

plots.use_style()

# %% tags=["hide-input", "fig-joint-speed-up", "shows-12c"]
joint = studies.load("joint_tuning")
decayed = joint["runs"].sel(schedule="decay")
usual = decayed.sel(steps=1000)
CASES = [f"Setting {n}" for n in (1, 2, 3)] + [f"{L} layers" for L in (2, 4, 6, 8)]
CASES += ["noisy labels"]
NAMES = ["SGD", "Adam", "Normalised"]

leads = {case: interval(usual["speed_up"].sel(case=case, optimizer="SGD")) for case in CASES}
constant = joint["runs"].sel(schedule="constant", steps=1000, optimizer="SGD")
steady = {case: interval(constant["training_speed_up"].sel(case=case)) for case in CASES}
fig, axes = plots.panels(2, height=3.3, sharey=True)
for ax, found, title in zip(axes, [leads, steady], ["Decaying", "Constant"], strict=True):
    plots.intervals(ax, {case.capitalize(): found[case] for case in CASES}, [0.5, 1, 2, 3, 5])
    ax.set(title=f"{title} learning rate", xlabel="speed-up: SGD's steps over Adam's")
plots.show(
    fig,
    caption="Adam's speed-up over SGD in runs of up to 1000 steps, with the learning rate, clip and "
    "momentum of each tuned together. Right of the line at 1, Adam is faster. The lower five tasks "
    "vary Setting 1; the noisy one has four layers. Medians of 10 paired seeds, with 95% intervals.",
    alt="Two panels of eight intervals. With decay, the three settings, four layers and six layers "
    "lie between 2 and 4, eight layers is near 1, and two layers and noisy labels are below 1. At a "
    "constant learning rate the leads are smaller, but noisy labels is near 3.",
    source="stored",
)

# %% [markdown]
# A comparison of optimizers is always a comparison of recipes. The usual courtesy is to tune each
# one's learning rate, as [Chapter 3](03_adam_vs_sgd.ipynb) did. But the rest of the recipe was
# chosen by someone too, and it may suit one optimizer far better than the other. Here it does.
#
# ## The clip is part of the optimizer
#
# Clipping at $c$ shortens any gradient $g$ that is longer than $c$. Leaving momentum aside, the
# length of SGD's step is then
#
# $$
# \eta \min(\|g\|, c).
# $$
#
# Suppose that the gradient's length starts at 1 and falls to 0.001 as the model learns. With the
# paper's clip of 1 and $\eta = 0.1$, the step falls from 0.1 to 0.0001, and SGD stalls. A higher
# learning rate would wreck the first steps.
#
# Now take $c = 0.001$ and $\eta = 100$. The first step is 0.1, as before. So is the last. A clip
# that tight is no longer a safety net. It throws away every gradient's length and keeps only its
# direction, which is called **normalised descent**. It gives SGD one of Adam's
# [two abilities](03_adam_vs_sgd.ipynb#fig-two-weights): its steps no longer shrink over time. They
# must still shrink at the very end, to settle, so we let the learning rate **decay**: it warms up
# over the first twentieth of the run, and falls along a cosine to zero.
#
# Let us try it, on a grid of learning rates and clips.

# %% tags=["parameters"]
LAYERS = 4
STEPS = 300
NOISE = 0.0  # in the labels; try 0.5

# %% tags=["remove-cell"]
claim = Claims(globals(), LAYERS=4, STEPS=300, NOISE=0.0)

# %%
problem = lt.Regression(layers=LAYERS, noise=NOISE)
recipe = {
    "steps": STEPS,
    "schedule": lt.Schedule(STEPS, warmup=STEPS // 20),
    "nonfinite": "skip",
    "workers": 1,
    "progress": False,
}
grid = lt.sweep(
    problem,
    {"SGD": lt.sgd},
    lrs=np.logspace(-1.5, 3, 10),
    axes={"clip": [1.0, 0.1, 0.001]},
    seeds=[1000],
    **recipe,
)

# %% tags=["hide-input", "fig-clip-and-learning-rate"]
ends = grid["typical_loss"].squeeze(drop=True)
fig, ax = plots.panels(height=3.3)
for clip, shade in zip(ends["clip"].values, plots.shades(3), strict=True):
    loss = ends.sel(clip=clip)
    ax.plot(loss["lr"], loss.where(loss < 10), "o-", color=shade, label=f"clip {clip:g}")
    ax.plot(loss["lr"][loss >= 10], np.full(int((loss >= 10).sum()), 10), "x", color=shade)
    ax.plot(loss.idxmin(), min(loss.min(), 10), "*", color=shade, ms=14)
ax.set(xscale="log", yscale="log", xlabel="learning rate", ylabel="typical loss at the end")
fig.legend(loc="outside upper center", ncols=3)
plots.show(
    fig,
    caption="SGD on one seed. A star marks each clip's best learning rate, and a cross a run that "
    "blew up." + claim.says("A tighter clip moves the valley to the right, and makes it deeper."),
    alt="Three curves of final loss against learning rate, one for each clip.",
)

# %% tags=["remove-cell"]
loose, tight = ends.sel(clip=1.0), ends.sel(clip=0.001)
claim(tight.min() < loose.min() / 2, "the tightest clip ends much lower than the loosest")
claim(tight.idxmin() > 30 * loose.idxmin(), "it needs a far higher learning rate")

# %% [markdown]
# A search over one of the two would never find this. Tighten the clip alone and SGD merely slows
# down; raise the learning rate alone and it blows up. **Settings that interact must be tuned
# together.**
#
# ## Tune everything at once
#
# `lt.compare` takes a space of settings for each optimizer. A tuple is a range on a log scale, and
# a list is a set of choices. For SGD we search over the product $\eta c$, the length of a clipped
# step, because that is what stays fixed from one valley to the next. Every optimizer gets the same
# number of trials, on two tuning seeds, and its winner is run again on fresh ones.

# %%
result = lt.compare(
    problem,
    {"SGD": lt.sgd, "Adam": lt.adam},
    spaces={
        "SGD": {"lr*clip": (0.01, 1), "clip": (1e-4, 1)},
        "Adam": {"lr": (0.003, 0.3), "clip": (1e-4, 1)},
    },
    trials=8,
    tuning_seeds=[1000, 1001],
    seeds=range(3),
    searches=1,  # for time; the default of five gives intervals
    **recipe,
)
for name, chosen in result.chosen.items():
    loss = result.runs["typical_loss"].sel(optimizer=name).median()
    print(f"{name}: {chosen}, typical loss {loss:.6f}")

# %% tags=["remove-cell"]
claim(result.chosen["SGD"]["clip"] < 0.3, "SGD chooses a tighter clip than the paper's")
claim(gap(result.runs["typical_loss"]).estimate > 1, "Adam still ends lower")

# %% [markdown]
# The first figure comes from a larger version of this search. It has 20 trials for each optimizer,
# adds the momentum or Adam's betas, and reports on ten seeds. Normalised descent takes part as a
# third optimizer.
#
# A speed-up needs extra care under decay. Much of the fall in loss comes when the schedule says so,
# so two training curves tend to arrive together, however good the optimizers are. The fair question
# is how short a run we could have *planned*. So we tune afresh for runs of several lengths, join
# their final losses, and read the speed-up off those lines (Exercise 3). At a constant learning
# rate we read it off the training curves, as Chapter 3 did. That is rougher: the learning rate was
# tuned for the whole run, and an optimizer that stalls early can look fast.

# %% tags=["hide-input", "fig-loss-by-length"]
fig, axes = plots.panels(3, height=3.2)
for ax, case in zip(axes, ["Setting 1", "4 layers", "noisy labels"], strict=True):
    for name in NAMES:
        loss = decayed["typical_loss"].sel(case=case, optimizer=name).dropna("steps", how="all")
        plots.band(ax, loss, label=name, spread="quartiles", marker="o")
    ax.set(xscale="log", xlabel="steps in the run", title=case.capitalize())
axes[0].set(yscale="log", ylabel="typical loss at the end")
axes[1].set(yscale="log")
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
plots.show(
    fig,
    caption="Each dot is a separate run, tuned for its length. In Setting 1, Adam gets in 300 steps "
    "about as far as the others do in 1000, and then they pass it. At four layers it stays ahead. "
    "With noisy labels, all three are near the floor within 100 steps.",
    alt="Left: Adam's line falls first, and flattens above the other two. Middle: Adam's line is "
    "the lowest throughout. Right: three lines that level off together.",
    source="stored",
)

# %% [markdown]
# ## What is left of the lead
#
# **With decay and 1000 steps, Adam is faster in five of the eight tasks,** by a factor between 2.7 and 3.8.
# That includes all three of the paper's settings. In each of the five, SGD's search chose a clip
# that shortens most of its gradients, and so turned SGD into something close to normalised descent.
# Allow 10,000 steps, and at four layers it grows to 8.9.
#
# **With a floor, the lead can go.** Two layers cannot do better than a certain loss, and nor can
# any model when the labels are noisy (here with a standard deviation of 0.5). Plan a short run with
# decay, and all three optimizers get there in about 100 steps, SGD a little the sooner. Adam keeps
# a lead on noisy labels only at a constant learning rate that was tuned for a run ten times as long.
#
# **At eight layers we cannot tell.** Deep runs sometimes diverge, and two tuning seeds are too few to
# see which settings are safe. The intervals cover the ten reported seeds, and not the luck of the
# search. [Chapter 8](08_depth.ipynb) has more on depth.
#
# All of this is speed on ordinary prompts. In the paper's three settings these same runs leave Adam
# with the [higher expected loss](03_adam_vs_sgd.ipynb#fig-three-losses).
#
# ## The lead is a curve
#
# So far each optimizer had one search, and every model had **block weights**: of a layer's two
# matrices $P$ and $Q$ ([Chapter 1](01_linear_attention.ipynb)), it trains only the entries that join
# inputs to inputs, as the paper's code does. The paper's text trains the label's entries too:
# **full weights**. And a real Transformer splits $Q$ into **separate** key and query matrices, as we
# can split the block. We now try all three. We also make each search five times, with other trials and other seeds, so that an interval
# covers the luck of tuning. Given `spaces` like those above, one call measures a point of the next
# figure:
#
# ```python
# lt.compare(
#     lt.Regression(weights="full"), {"SGD": lt.sgd, "Adam": lt.adam},
#     spaces=spaces, steps=300, lengths=[10, 30, 100],
#     schedule=lt.Schedule(300, warmup=15),
# )
# ```

# %% tags=["hide-input", "fig-lead-by-length", "shows-12e"]
repeated = studies.load("lead")["searches"]
WEIGHTS = {"block": ("C0", "o"), "full": ("C1", "s"), "separate": ("C2", "^")}


def lead(weights, steps, setting=1, batch_size=1000, optimizer="SGD"):
    task = repeated.sel(weights=weights, setting=setting, batch_size=batch_size)
    values = task["speed_up"].sel(optimizer=optimizer, steps=steps)
    return None if values.isnull().any() else across_searches(values)


fig, axes = plots.panels(3, height=3.2, sharey=True)
for ax, number in zip(axes, (1, 2, 3), strict=True):
    for shift, (weights, (color, marker)) in zip([0.9, 1, 1.1], WEIGHTS.items(), strict=True):
        points = {n: found for n in (30, 100, 300, 1000) if (found := lead(weights, n, number))}
        x, (middle, low, high) = shift * np.array([*points]), np.array([*points.values()]).T
        ax.plot(x, middle, marker=marker, color=color, label=f"{weights} weights")
        ax.vlines(x, low, high, color=color, lw=1.2)
    ax.axhline(1, color="0.5", lw=1)
    ax.set(xscale="log", yscale="log", xlabel="steps allowed", title=f"Setting {number}")
    ax.set_xticks([30, 100, 300, 1000], ["30", "100", "300", "1000"])
    ax.set_yticks([0.5, 1, 2, 5, 10], ["0.5", "1", "2", "5", "10"])
    ax.minorticks_off()
axes[0].set_ylabel("SGD's steps over Adam's")
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
plots.show(
    fig,
    caption="Adam's speed-up against the length of the run, with both sides tuned afresh for each "
    "length. Above the line at 1, Adam is faster. Bars are 95% intervals over five independent "
    "searches. Setting 3 has no point for block weights at 30 steps: in two searches, one side's "
    "shortest run was already as good as the other's longest.",
    alt="Three panels of lines that start near 1 and rise to between 2 and 5. The line for separate "
    "weights rises less, and in Setting 1 it stays at 1.",
    source="stored",
)

# %% [markdown]
# **A speed-up belongs to a length of run.** In Setting 1 with block weights, SGD is the faster over
# 30 steps. Over 100 it needs 1.4 times Adam's steps, and over 1000 it needs 3.3 times: a little
# more than the first figure's single, narrower search found. That last figure counts the steps to Adam's floor;
# given longer, SGD goes slightly below it. Full weights give a rising curve too.
# With a batch of 64 in place of 1000, the lead at 1000 steps is 2.7 with block weights and 3.4 with
# full ones.
#
# **Split $Q$ into key and query, and the lead shrinks.** At 1000 steps it is only 2.7 in Setting 2
# and 1.7 in Setting 3. In Setting 1 it is too small for these searches to show, and by 300 steps
# both optimizers are at the floor of the loss, where a speed-up says little.
# The model computes the same family of functions as before, but its $Q$ also starts
# smaller, and we have not told those two causes apart.

# %% tags=["remove-cell"]
assert lead("block", 30).high < 1
quoted(lead("block", 100).estimate, "1.4", "Over 100 it needs {} times")
quoted(lead("block", 1000).estimate, "3.3", "over 1000 it needs {} times")
quoted(lead("block", 1000, batch_size=64).estimate, "2.7", "is {} with block weights")
quoted(lead("full", 1000, batch_size=64).estimate, "3.4", "block weights and {} with")
quoted(lead("separate", 1000, 2).estimate, "2.7", "is only {} in")
quoted(lead("separate", 1000, 3).estimate, "1.7", "and {} in Setting 3")
assert lead("separate", 1000).low < 1 < lead("separate", 1000).high
ends = repeated["typical_loss"].sel(setting=1, batch_size=1000, weights="separate").median("search")
assert (ends.sel(steps=300) < 1.1 * ends.sel(steps=1000)).all()
for number in (1, 2, 3):
    assert all(2 < lead(weights, 1000, number).estimate < 5 for weights in ("block", "full"))
    assert max(filter(None, (lead(weights, 30, number) for weights in WEIGHTS))).estimate < 1.25
assert studies.claim("12e").verdict() == "holds with conditions"

# %% [markdown]
# ## One scale for each matrix
#
# What does Adam still have that normalised descent lacks? Normalised descent divides the whole
# gradient by one number, and Adam divides each weight's by its own. So try something between the
# two: Adam with **one scale for each matrix**, which within a matrix points just where SGD would.
# It is `lt.SharedAdam(params, lr, share="matrix")`, and we gave it Adam's search.

# %% tags=["hide-input", "fig-by-matrix", "shows-12d", "shows-12f"]
SCALES = {"one scale in all": "Normalised", "one for each matrix": "Adam by matrix"}
behind = {}
for place, (label, name) in enumerate(SCALES.items()):
    behind[label.capitalize()] = None
    for case in ["Setting 1", "Setting 2", "Setting 3", "4 layers"]:
        behind[" " * place + case] = interval(usual["speed_up"].sel(case=case, optimizer=name))
by_layout = {}
for place, batch_size in enumerate([1000, 64]):
    by_layout[f"Batch {batch_size}"] = None
    for weights in WEIGHTS:
        by_layout[" " * place + weights] = lead(weights, 1000, 1, batch_size, "Adam by matrix")
fig, axes = plots.panels(2, height=3.4)
titles = ["Block weights", "Setting 1, one for each matrix"]
for ax, rows, title in zip(axes, [behind, by_layout], titles, strict=True):
    plots.intervals(ax, rows, [0.5, 1, 2, 4, 8])
    ax.set(title=title, xlabel="steps, as a multiple of Adam's")
plots.show(
    fig,
    caption="How finely must steps be scaled, in runs of up to 1000 steps? Left: with one scale for "
    "all the weights, which is normalised descent, Adam is about three times faster. With one for "
    "each matrix, its lead is gone. Right: but not with full weights. Bars are 95% intervals, over "
    "10 paired seeds of one search on the left, and over five searches on the right.",
    alt="Left: four intervals between 2.5 and 4.5, and four between 0.7 and 1.1. Right: block and "
    "separate weights lie at 1, and full weights at 2 or 3, with wide intervals.",
    source="stored",
)

# %% [markdown]
# With block weights, a handful of scales do the work of Adam's one for every weight.
# [Chapter 13](13_why_adam.ipynb) shows why, and that it matters that the input's coordinates are
# alike in size. **With full weights they do not.** A matrix then also
# holds the weights that read and write the label, and one scale for each matrix needs 3.2 times
# Adam's steps. That figure is rough, since the five searches differ widely, but the loss of speed
# shows at both batch sizes.

# %% tags=["remove-cell"]
quoted(by_layout["full"].estimate, "3.2", "each matrix needs {} times")
assert repeated["diverged"].sum() == 1
for name, found in by_layout.items():
    assert found is None or (found.low > 1.1 if "full" in name else found.low < 1 < found.high)

# %% [markdown] tags=["details"]
# **Details: the single search, what it chose, and its luck.** Half of the trials cover the space evenly,
# and the rest gather round the best so far. A trial's score is the geometric mean of its final
# typical loss on the two tuning seeds. Steps that overflow are skipped.
#
# - SGD: $\eta c$ from 0.001 to 1, $c$ from $10^{-6}$ to 1, and a momentum of 0.7, 0.9 or 0.97.
# - Adam: $\eta$ from 0.0003 to 0.3, the same clips, and betas of (0.9, 0.9), (0.9, 0.99) or
#   (0.97, 0.9). Its $\epsilon$ is $10^{-12}$, to stay below the clipped gradients.
# - Normalised descent: $\eta$ from 0.001 to 1, and the same momenta.
#
# The five searches have wider spaces, with momenta down to 0.5 for the short runs: see the
# [study](../book/studies.md) `lead`. One of their reported runs diverged.
#
# A dagger marks a choice at an edge of its space, where a wider space might do better. A momentum
# of 0.7 or 0.97 counts as one.


# %% tags=["hide-input", "details", "fig-chosen-settings"]
def by_case(columns, runs):
    """A table with a row for each task and optimizer, from functions of that row's runs."""
    rows = {
        (case.capitalize(), name): [
            cell(runs.sel(case=case, optimizer=name)) for cell in columns.values()
        ]
        for case in CASES
        for name in NAMES
    }
    index = pd.MultiIndex.from_tuples(rows, names=["task", "optimizer"])
    return pd.DataFrame(rows.values(), index, list(columns))


def momenta(row):
    values = [f"{row[key]:.2g}" for key in ("momentum", "beta2") if row[key].notnull()]
    return ", ".join(values) + (" †" if row["at_edge"] else "")


SETTINGS = {
    "learning rate": lambda row: plots.number(row["lr"], 2),
    "clip": lambda row: plots.number(row["clip"], 2) if np.isfinite(row["clip"]) else "none",
    "momentum or betas": momenta,
    "steps clipped": lambda row: f"{row['clipped_share'].median():.0%}",
}
plots.table(
    by_case(SETTINGS, usual),
    caption="What the search chose for 1000 steps with decay. The dagger is for the whole row.",
    source="stored",
)

# %% [markdown] tags=["details"]
# To gauge **luck**, we resample each search's trials and tuning seeds, and see how much worse its
# winner is one time in ten. An infinite value means that such a winner diverged on a tuning seed.
# This cannot see a good region that no trial visited.

# %% tags=["hide-input", "details", "fig-outcomes"]
OUTCOMES = {
    "typical loss": lambda row: plots.number(row["typical_loss"].median(), 2),
    "sample mean": lambda row: plots.number(row["mean_loss"].median(), 2),
    "diverged": lambda row: int(row["diverged"].sum()),
    "unlucky over best": lambda row: plots.number(row["unlucky"] / row["best"], 2),
}
plots.table(
    by_case(OUTCOMES, usual),
    caption="The same runs. Losses are medians over 10 seeds, with a diverged run counted as "
    "infinite. The sample mean, on 20,000 prompts, is not the expected loss.",
    source="stored",
)


# %% tags=["hide-input", "details", "fig-trials"]
def draw_trials(case):
    fig, ax = plots.panels(height=3)
    for name in NAMES:
        best = usual["best_so_far"].sel(case=case, optimizer=name)
        ratio = (best / best[-1]).clip(max=1e4)
        ax.step(best["trials"], ratio, where="post", color=plots.color(name), label=name)
    ax.set(yscale="log", ylim=(0.8, 300), xticks=[1, 5, 10, 15, 20])
    ax.set(xlabel="trials", ylabel="best loss so far, over the last")
    fig.legend(loc="outside upper center", ncols=3)
    return fig


plots.slider(
    draw_trials,
    CASES,
    label="Task",
    caption="How each search closed in. A line that still drops near the right suggests that more "
    "trials would help. The first trials can lie above the chart.",
    alt="Three staircases that fall to 1 as the number of trials grows.",
    source="stored",
)

# %% [markdown] tags=["details"]
# Two checks on the search itself. We ran two of the searches again from another random start, and
# we set the longest ones against the best recipes that we had found by hand. The search beats every
# one of those. It repeats well at four layers, and badly at eight.

# %% tags=["hide-input", "details", "fig-search-checks"]
typical, checks = joint["runs"]["typical_loss"].median("seed", skipna=False), {}
for case in joint["again"]["case"].values:
    for name in NAMES:
        where = {"case": case, "optimizer": name}
        checks[f"{case}, searched again", name] = [
            typical.sel(where).sel(schedule="decay", steps=1000).item(),
            joint["again"]["typical_loss"].sel(where).median().item(),
        ]
by_hand = joint["known"]["typical_loss"].median("seed").to_series().dropna()
by_hand = by_hand.reorder_levels(["schedule", "case", "optimizer"])
for (schedule, case, name), loss in by_hand.items():
    searched = typical.sel(schedule=schedule, case=case, optimizer=name, steps=10_000).item()
    checks[f"{case}, {schedule}, by hand", name] = [searched, loss]
checks = pd.DataFrame(checks, index=["our search", "the check"]).T.rename_axis(["", "optimizer"])
plots.table(
    checks,
    caption="Typical losses, as medians over 10 seeds: after 1000 steps for the repeated searches, "
    "and after 10,000 against the recipes found by hand.",
    source="stored",
    formats=lambda loss: plots.number(loss, 2),
)

# %% tags=["remove-cell"]
change = checks["the check"] / checks["our search"]
assert (change.filter(like="by hand") > 1).all() and len(change.filter(like="by hand")) == 6
assert change["4 layers, searched again"].between(0.6, 1.6).all()
assert change["8 layers, searched again"].max() > 5
longest = decayed["speed_up"].sel(case="4 layers", steps=10_000, optimizer="SGD")
quoted(longest.median(), "8.9", "at four layers it grows to {}")
assert steady["noisy labels"].low > 2 and steady["2 layers"].high < 1.1
assert studies.claim("12d").verdict() == "holds"
ahead = [case for case in CASES if leads[case].low > 1.1]
assert ahead == ["Setting 1", "Setting 2", "Setting 3", "4 layers", "6 layers"]
quoted(min(leads[case].estimate for case in ahead), "2.7", "a factor between {} and")
quoted(max(leads[case].estimate for case in ahead), "3.8", "and {}. That includes")
assert (usual["clipped_share"].sel(case=ahead, optimizer="SGD").median("seed") > 0.5).all()
typical = decayed["typical_loss"].median("seed", skipna=False)
for case in ("2 layers", "noisy labels"):
    assert leads[case].high < 1
    floor = typical.sel(case=case, steps=[100, 1000], optimizer=NAMES)
    assert floor.max() < 1.1 * floor.min()
early = typical.sel(case="Setting 1", steps=300, optimizer="Adam")
assert (early < 1.25 * typical.sel(case="Setting 1", steps=1000)).all()
assert leads["8 layers"].low < 1.1 < leads["8 layers"].high
assert studies.claim("12c").verdict() == "mixed"

# %% [markdown]
# ## One change at a time
#
# Most published comparisons tune only the learning rate. How far can their answer depend on the
# rest of the recipe? We go back to the paper's recipe for Setting 1, change one thing, tune both
# learning rates again, and measure the gap after 1000 steps.

# %% tags=["hide-input", "fig-one-change", "shows-12a"]
study = studies.load("tuning")
changes = {case.case: case.ours for case in studies.claim("12a").evidence()["tuned rates"]}
fig, ax = plots.panels(height=2.7)
plots.intervals(ax, changes, [0.5, 1, 2, 5, 10, 20])
ax.set_xlabel("gap: SGD's typical loss over Adam's")
plots.show(
    fig,
    caption="The paper clips at 1 and starts from weights of scale 0.05. Medians over 10 paired "
    "seeds, with 95% intervals. The arrow means that diverged runs of SGD leave no upper end.",
    alt="Six intervals. No clipping is above 10, and both initial scales above 5. A clip of 0.01 "
    "is near 1, and a clip of 0.1 below it.",
    source="stored",
)

# %% [markdown]
# **The same two optimizers give a gap anywhere from 0.55 to 14.** Nearly all of that range is
# SGD's doing: Adam's loss is much the same in every row. Unclipped, SGD must use a small learning
# rate, and still diverges on four seeds of ten. Clipped at 0.1, it beats Adam. But now Adam is the
# one short-changed: with a decaying learning rate it is the faster again.
#
# The batch size matters too. On language models,
# [Srećković et al. (2025)](https://arxiv.org/abs/2506.12543) and
# [Marek et al. (2025)](https://arxiv.org/abs/2507.07101) find that tuned SGD keeps up with Adam
# when the batch is small.

# %% tags=["hide-input", "fig-batch-size", "shows-12b"]
by_batch = study["batch_size"]["typical_loss"]
sizes = by_batch["batch_size"].values.tolist()
PAIRS = {"0.9": ("SGD", "Adam"), "0.98": ("SGD 0.98", "Adam 0.98")}
batch_gaps = {
    momentum: {f"batch {size:,}": gap(by_batch.sel(batch_size=size), pair=pair) for size in sizes}
    for momentum, pair in PAIRS.items()
}
fig, axes = plots.panels(2, height=2.7, sharey=True)
for ax, (momentum, rows) in zip(axes, batch_gaps.items(), strict=True):
    plots.intervals(ax, rows, [1, 2, 5, 10])
    ax.set(title=f"Momentum and betas {momentum}", xlabel="gap")
plots.show(
    fig,
    caption="The gap in Setting 1 after 300 steps, clipped at 1, with the learning rates tuned at "
    "each batch size. Medians over 10 paired seeds, with 95% intervals; an arrow marks one that "
    "runs off the axis.",
    alt="On the left the gap grows from about 1.4 to about 5 with the batch size. On the right it "
    "stays near 2.",
    source="stored",
)

# %% [markdown]
# At the paper's momentum we see the same trend. The gap is 1.4 at a batch of 8 and 5.1 at 16,384.
# With a tiny batch, noise holds both optimizers back, and as it goes Adam gains more. That is the
# reverse of what we would see if noise were SGD's trouble. But it is no law: at a momentum of 0.98,
# which is worse for both in a run this short, there is no trend.

# %% [markdown] tags=["details"]
# **Details: the runs behind the one-change figure.** Each search tries five learning rates a factor
# of 2 apart and at least two more near the best, on two tuning seeds. SGD's best lies next to a
# cliff, so one bad run can push its choice down a notch. The intervals do not include that luck:
# take differences of less than a factor of 2 between recipes lightly. At both other initial scales
# SGD's chosen learning rate is lower, which may be most of why its loss doubles.

# %% tags=["hide-input", "details", "fig-one-change-runs"]
rows = {}
for knob, word in {"clip": "clip", "init_std": "initial scale"}.items():
    for value in study[knob][knob].values:
        for name in ("SGD", "Adam"):
            row = study[knob].sel({knob: value, "optimizer": name})
            rows[f"{word} {value:g}" if np.isfinite(value) else "no clip", name] = {
                "learning rate": f"{row['lr']:.3g}",
                "typical loss": plots.number(row["typical_loss"].median(), 2),
                "steps clipped": f"{row['clipped_share'].median():.0%}",
                "diverged": int(row["diverged_at"].count()),
            }
plots.table(
    pd.DataFrame.from_dict(rows, orient="index").rename_axis(["recipe", "optimizer"]),
    caption="Medians over 10 seeds, and counts of diverged runs. No learning rate is at the edge "
    "of its grid.",
    source="stored",
)

# %% tags=["remove-cell"]
quoted(min(each.estimate for each in changes.values()), "0.55", "anywhere from {} to")
quoted(max(each.estimate for each in changes.values()), "14", "to {}. Nearly all")
assert changes["Clipped at 0.1"].high < 1
of_adam = [
    study[k]["typical_loss"].sel(optimizer="Adam").median("seed") for k in ("clip", "init_std")
]
assert np.concatenate(of_adam).max() < 1.6 * np.concatenate(of_adam).min()
assert study["clip"]["diverged_at"].sel(clip=np.inf, optimizer="SGD").count() == 4
assert not any(table["at_edge"].any() for table in study.values())
scaled = study["init_std"].sel(optimizer="SGD").median("seed")
others, papers = scaled.sel(init_std=[0.005, 0.3]), scaled.sel(init_std=0.05)
assert (others["lr"] < papers["lr"]).all()
assert ((others["typical_loss"] / papers["typical_loss"]).round() == 2).all()
quoted(batch_gaps["0.9"]["batch 8"].estimate, "1.4", "The gap is {} at a batch")
quoted(batch_gaps["0.9"]["batch 16,384"].estimate, "5.1", "of 8 and {} at")
medians = by_batch.median("seed")
heavy, light = (medians.sel(optimizer=list(PAIRS[key])).values for key in ("0.98", "0.9"))
assert (heavy > light).all()
assert studies.claim("12a").verdict() == "mixed"
assert studies.claim("12b").verdict() == "holds with conditions"

# %% [markdown]
# ## Exercises
#
# ### Exercise 1: Momentum hides a learning rate
#
# SGD takes $v \leftarrow \beta v + g$ and $\theta \leftarrow \theta - \eta v$. If $g$ stays the
# same, the steps settle to a fixed length. Return the learning rate that keeps that length when the
# momentum changes.


# %% tags=["starter"]
def matching_rate(lr, momentum, new_momentum):
    raise NotImplementedError


# %% [markdown] tags=["solution"]
# The velocity tends to $g / (1 - \beta)$, so $\eta / (1 - \beta)$ should stay fixed. Changing the
# momentum alone is mostly a change of learning rate in disguise.


# %% tags=["solution"]
def matching_rate(lr, momentum, new_momentum):
    return lr * (1 - new_momentum) / (1 - momentum)


# %% tags=["check"]
with check("Exercise 1"):
    hint = "What does v settle to, if g never changes?"
    close(matching_rate(0.2, 0.9, 0.97), 0.06, hint)
    close(matching_rate(0.3, 0.9, 0.5), 1.5, hint)
    close(matching_rate(0.5, 0.2, 0.8), 0.125, hint)

# %% [markdown]
# ### Exercise 2: The clip hides one too
#
# Suppose that every step is clipped. A colleague divides the clip by ten for both optimizers, keeps
# both learning rates, and reports that Adam's lead has grown. What happened to each optimizer's
# steps? Assume that Adam's $\epsilon$ is negligible.

# %% [markdown] tags=["solution"]
# Both see $c\, g / \|g\|$. SGD's steps are proportional to $\eta c$, so they are ten times shorter.
# Adam divides one average of its input by the root of another, so $c$ cancels and nothing changes.
# The new lead was made by not tuning.

# %% [markdown]
# ### Exercise 3: From a gap to a speed-up
#
# Runs of increasing `lengths` ended at falling `losses`. Return the length at which the loss
# reaches `target`, taking the curve to be straight on log-log axes between the points.


# %% tags=["starter"]
def steps_needed(lengths, losses, target):
    raise NotImplementedError


# %% [markdown] tags=["solution"]
# Interpolate the logarithms, with a minus sign because `np.interp` wants increasing points. If the
# loss falls as $t^{-a}$, a gap of $r$ is a speed-up of $r^{1/a}$: the flatter the curve, the more
# a small gap is worth.


# %% tags=["solution"]
def steps_needed(lengths, losses, target):
    x, y = -np.log(losses), np.log(lengths)
    return np.exp(np.interp(-np.log(target), x, y))


# %% tags=["check"]
with check("Exercise 3"):
    steps, losses = np.array([[100, 400, 1600], [0.9, 0.1, 0.025]])
    hint = "Interpolate the logarithms of both, between the two nearest runs."
    for target, needed in [(0.3, 200), (0.05, 800), (0.1, 400)]:
        close(steps_needed(steps, losses, target), needed, hint)

# %% [markdown]
# ## What to remember
#
# - The clip is part of the optimizer. A tight clip with a high learning rate turns SGD into
#   normalised descent, and only a search over both will find that.
# - Adam's tuned lead is a curve. With block or full weights it grows from about none at 30 steps to
#   between two and five at 1000. With separate key and query it is smaller, and near a floor it can
#   vanish.
# - With block weights, and coordinates that are alike in size, one step size for each matrix is as fast as Adam.
#   With full weights it is not.
# - Adam cares little about the clip or the initial scale. SGD cares a great deal, so a comparison
#   that tunes only the learning rate can give almost any gap.
# - Give every optimizer the same number of trials, report on fresh seeds, and remember that the
#   search has its own luck.
