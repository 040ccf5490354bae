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
# # Does it transfer?
#
# **Question.** If one optimizer beats another on a tiny model, will it also win on a real language
# model?
#
# **Answer.** More often than not, but not reliably. We built a benchmark from two tiny tasks, froze
# it, and tried optimizers that it had never met. It put 21 of 26 pairs in the order published for
# large language models. That is short of our aim of nine in ten, and not clearly better than a rule
# of thumb. The paper's own three-layer model did no better than a coin on those pairs. Each
# optimizer had one search, and another search can change its place.
#
# **Prerequisites.** [Chapter 3](03_adam_vs_sgd.ipynb). **Run time.** About 20 seconds.

# %% tags=["remove-cell"]
import numpy as np
import pandas as pd
import torch

import lintrans as lt
from lintrans import plots, studies
from lintrans.exercises import Claims, check, close, quoted
from lintrans.statistics import Interval, paired_difference, paired_ratio

plots.use_style()

# %% tags=["hide-input", "fig-against-published", "shows-14a"]
ours = lt.leaderboard()["place"]
published = studies.load("published")
seen = published["optimizers"]["seen"].to_series()
nats = published["optimizers"]["behind_adam"].to_series().dropna()
theirs = ["AdEMAMix", *nats.sort_values().index]
fig, ax = plots.panels(height=4.6)
ax.plot([1, 16], [1, 16], color="0.7", lw=1)
for is_seen, label, fill in [(True, "designed on", "white"), (False, "unseen", "0.15")]:
    names = [name for name in theirs if seen[name] == is_seen]
    places = [theirs.index(name) + 1 for name in names]
    ax.plot(ours[names], places, "o", color="0.15", mfc=fill, ms=8, label=label)
ax.set_yticks(range(1, 17), theirs)
ax.set(xticks=[1, 4, 8, 12, 16], ylim=(16.6, 0.4), xlabel="place on our benchmark")
ax.set_ylabel("published order, best at the top")
fig.legend(loc="outside upper right", ncols=2)
plots.show(
    fig,
    caption="Sixteen optimizers on a benchmark that takes a minute, against their order on language "
    "models of 130 million weights and more. A perfect proxy would follow the line. The large "
    "misses are AdEMAMix, too low, and RMSprop, too high. The published order joins three papers, "
    "and close neighbours in it are not settled.",
    alt="Sixteen dots, most of them near a diagonal line. AdEMAMix is first in the published order "
    "and eleventh here. RMSprop is thirteenth there and seventh here.",
    source="stored",
)

# %% [markdown]
# The promise of a tiny model is that it can stand in for a large one: a **proxy**. We cannot train
# large models, but others have, and have published how well-tuned optimizers rank on them. We take
# their results as the truth, from [Orvieto and Gower (2025)](https://arxiv.org/abs/2505.21829),
# [Wen et al. (2025)](https://arxiv.org/abs/2509.02046) and
# [Semenov et al. (2025)](https://arxiv.org/abs/2509.01440). We found no earlier test of a toy
# against such results, though our search was short.
# [Chapter 15](15_your_optimizer.ipynb#what-one-number-hides) says in a line what each optimizer
# does.
#
# They do not agree on everything, so we count only **pairs** of optimizers whose order one of them
# reports and none contradicts. There are 45. All come from one regime: dense Transformers of up to
# 1.2 billion weights, with large batches, a warm-up and a decaying learning rate.
#
# ## A test that could fail
#
# It is easy to adjust a toy until it gives answers that you already know. So we split the
# optimizers as one splits data. We designed the benchmark with nine of them, froze its tasks,
# recipe, budget and score, and only then ran the other seven. A pair is **unseen** if it holds one
# of those seven.
#
# The benchmark, which [Chapter 15](15_your_optimizer.ipynb) shows how to use, averages two tasks:
# this book's **regression** at four layers, and a small classifier of **tokens**. We also scored
# several rivals. If a convolutional network (CNN), or plain least squares, predicts as well, then
# attention has nothing to do with it. And the **rule of thumb** needs no computer at all: methods
# that work on whole matrices come first, then those that scale each weight, then SGD.

# %% tags=["hide-input", "fig-proxies", "shows-14b"]
proxies, pairs = published["proxies"], published["pairs"].to_pandas()
NAMES = {
    "benchmark": "the benchmark",
    "regression": "its regression alone",
    "tokens": "its tokens alone",
    "three layers": "the paper's model",
    "small LM": "small language model",
    "CNN": "CNN",
    "least squares": "least squares",
    "rule of thumb": "rule of thumb",
}
GROUPS = {"designed on": pairs[~pairs["unseen"]], "unseen": pairs[pairs["unseen"]]}
shares = {
    group: {n: Interval(*proxies["share"].sel(proxy=n, group=group).values) for n in NAMES}
    for group in proxies["group"].values
}
fig, axes = plots.panels(2, height=3.3, sharey=True)
for ax, group in zip(axes, ["designed on", "unseen"], strict=True):
    for place, (estimate, low, high) in enumerate(shares[group].values()):
        ax.plot([low, high], [place, place], color="0.2")
        ax.plot(estimate, place, "o", color="0.2")
    ax.axvline(0.5, color="0.5", lw=1)
    ax.set_xticks([0, 0.5, 0.75, 1], ["0", "50%", "75%", "100%"])
    ax.set(title=f"{len(GROUPS[group])} pairs, {group}", xlabel="in the published order")
    ax.grid(False, axis="y")
axes[0].set_yticks(range(len(NAMES)), NAMES.values())
axes[0].invert_yaxis()
plots.show(
    fig,
    caption="The share of pairs that each proxy gets right; a coin gets half. The 95% intervals "
    "resample the optimizers as well as the seeds, and sixteen optimizers are few.",
    alt="Two panels of eight wide intervals. On the left nearly all dots are above 70%. On the "
    "right the benchmark, its tasks, the small language model and the rule stay there, while the "
    "paper's model, the CNN and least squares fall to about half.",
    source="stored",
)

# %% [markdown]
# **The benchmark gets 81% of the unseen pairs, and the rule of thumb 75%.** It is further ahead of
# the CNN and of least squares, but with so few optimizers none of these leads is certain. The small
# language model, which we describe below, does a little better than the benchmark.
#
# **The paper's model looks excellent until it is tested.** It gets 95% of the pairs that we knew
# about, and 42% of the unseen ones. The first group is mostly easy, with gaps as large as Adam's
# over SGD. The second is mostly among good optimizers, and at three layers all of those end within
# a factor of two of each other. A fourth layer leaves them further to fall, and spreads them out.
#
# **The benchmark is confidently wrong on four pairs.** In two it underrates AdEMAMix, whose second
# momentum is meant to average over thousands of steps. Our runs last a few hundred. In the other
# two it prefers RMSprop, which is Adam without momentum. That is partly bad luck in
# [tuning Adam](15_your_optimizer.ipynb#fig-two-tasks), which we have left as it fell: to mend the
# benchmark now would be to spend the test.

# %% [markdown] tags=["details"]
# **Details: large and small gaps, declined pairs, and the rivals' budgets.** A published gap is
# large if it is over 0.05 nats, or 5% in perplexity. A proxy **declines** a pair if the interval of
# its ratio includes 1. The shares count every pair by its median, declined or not, and a tie
# counts half.
#
# The paper's model and least squares had the benchmark's whole budget. The small language model
# and the CNN are dearer, so each optimizer tried only six learning rates on one seed, and was
# reported on five. They are thus at a disadvantage. On the language model, Muon and Scion chose the
# highest learning rate on offer. No proxy has weight decay, which the published runs have.
#
# The script of the [study](../book/studies.md) `published` lists the pairs, with their tables and
# the disputed ones.

# %% tags=["hide-input", "details", "fig-proxy-table"]
calls = proxies["call"].to_pandas()
rows = {
    label: {
        **{
            group: "{:.0%} [{:.0%}, {:.0%}]".format(*shares[group][name])
            for group in ("large gaps", "small gaps")
        },
        **{call: int((calls.loc[name] == call).sum()) for call in ("right", "wrong", "declined")},
    }
    for name, label in NAMES.items()
}
plots.table(
    pd.DataFrame.from_dict(rows, orient="index"),
    caption="The share of pairs in the published order, with 95% intervals, and each proxy's "
    "verdicts on all the pairs.",
    source="stored",
)

# %% tags=["remove-cell"]
unseen = shares["unseen"]
scores = {name: proxies["score"].sel(proxy=name).dropna("seed") for name in NAMES}
quoted(len(pairs), "45", "There are {}. All come")
quoted(len(GROUPS["unseen"]), "26", "21 of {} pairs")
quoted(unseen["benchmark"].estimate * len(GROUPS["unseen"]), "21", "It put {} of")
quoted(unseen["benchmark"].estimate, "81%", "benchmark gets {} of the unseen")
quoted(unseen["rule of thumb"].estimate, "75%", "and the rule of thumb {}.")
quoted(shares["designed on"]["three layers"].estimate, "95%", "It gets {} of the pairs that")
quoted(unseen["three layers"].estimate, "42%", "and {} of the unseen ones")
assert seen.sum() == 9 and len(ours) == 16
assert (ours["AdEMAMix"], ours["RMSprop"], theirs.index("RMSprop") + 1) == (11, 7, 13)
assert unseen["small LM"].estimate > unseen["benchmark"].estimate
assert [studies.claim(label).verdict() for label in ("14a", "14b")] == ["inconclusive"] * 2
assert GROUPS["designed on"]["large"].mean() > 0.8
assert GROUPS["unseen"]["large"].mean() < 0.2
good = [name for name in theirs[: theirs.index("Signum")] if name != "Lion"]
three, four = (scores[n].sel(optimizer=good).median("seed") for n in ("three layers", "regression"))
assert three.max() < 2 * three.min() and four.max() > 5 * four.min()
wrong = pairs[calls.loc["benchmark"] == "wrong"]
assert len(wrong) == 4
assert (wrong["worse"] == "RMSprop").sum() == (wrong["better"] == "AdEMAMix").sum() == 2
edges = studies.load("transfer")["rivals"]["edges"].to_series()
at_edge = edges[edges.str.contains("lr")].index.tolist()
assert sorted(at_edge) == [("small LM", "Muon"), ("small LM", "Scion")]

# %% [markdown]
# ## What regression lacks: rare tokens
#
# Why a second task? Two optimizers keep only the sign of something. **Sign descent** takes the
# gradient's sign and then averages it over time. **Signum** averages first, and then takes the
# sign. On language models that small change makes a large difference, in Signum's favour. On
# regression the two are much closer.
#
# Here is a reason. Take a word that is in one batch of every ten, and the weight that sets its
# probability. Nine batches lack the word, and each gives a gradient of $+1$: make it less likely.
# The tenth holds it, and gives $-9$. The mean is 0, so the weight is just right. But the mean
# *sign* is $0.8$, and sign descent goes on pushing the word down. Signum adds up the gradients
# before it takes their sign, so it does not.
#
# In regression every prompt bears on every weight, so nothing is rare. To test the idea we need a
# task with a knob. `RareTokens` asks a small network to name a token from a noisy copy of its
# vector, and the token of rank $k$ has a frequency proportional to $k^{-\text{exponent}}$. Its loss
# is in **nats**: minus the natural logarithm of the probability given to the right token.

# %% tags=["parameters"]
EXPONENT = 1.5  # 0 makes all tokens equally common
TEXT_FILE = None  # or the path of your own text, for "Confirm on text"

# %% tags=["remove-cell"]
claim = Claims(globals(), EXPONENT=1.5, TEXT_FILE=None)

# %%
from functools import partial

from lintrans.benchmarking.tokens import RareTokens


class Signs(torch.optim.Optimizer):
    def __init__(self, params, lr, sign_first):
        super().__init__(params, {"lr": lr})
        self.sign_first = sign_first

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        for p in group["params"]:
            m = self.state[p].setdefault("m", torch.zeros_like(p))
            m.lerp_(p.grad.sign() if self.sign_first else p.grad, 0.1)
            p -= group["lr"] * (m if self.sign_first else m.sign())


grid = lt.sweep(
    RareTokens(exponent=EXPONENT),
    {
        "Sign descent": partial(Signs, sign_first=True),
        "Signum": partial(Signs, sign_first=False),
    },
    lrs=[0.003, 0.01, 0.03, 0.1],
    seeds=[1000],
    steps=300,
    batch_size=256,
    schedule=lt.Schedule(300, warmup=30),
    workers=1,
    progress=False,
)
best = grid["mean_loss"].min(["lr", "seed"]).to_series()
for name, loss in best.items():
    print(f"{name}: {loss:.3f} nats above the best possible")

# %% [markdown]
# The stored study turns the knob, retunes, and reports on fresh seeds. It also tries the same on
# text, by cutting the small language model's vocabulary to its commonest words.

# %% tags=["hide-input", "fig-rare-tokens", "shows-14c"]
rarity = studies.load("transfer")["rarity"]["score"].dropna("seed")
behind = rarity.sel(optimizer="Sign descent") - rarity.sel(optimizer="Signum")
PANELS = {
    "The tokens task": {"even tokens": "all equal", "Zipf tokens": "some rare"},
    "The small language model": {"few words": "16 words", "small LM": "1000 words"},
}
fig, axes = plots.panels(2, sharey=True)
for ax, (title, tasks) in zip(axes, PANELS.items(), strict=True):
    ax.plot([0, 1], behind.sel(task=list(tasks)), "o", color="0.2", alpha=0.6)
    ax.axhline(0, color="0.5", lw=1)
    ax.set_xticks([0, 1], tasks.values())
    ax.set(title=title, xlim=(-0.5, 1.5))
axes[0].set_ylabel("sign descent less Signum, in nats")
plots.show(
    fig,
    caption="How far sign descent ends behind Signum, without rare tokens and with them. Each dot "
    "is one of five seeds.",
    alt="Left: the dots jump from near 0 to about 0.16. Right: they rise a little, from just below "
    "0 to about 0.",
    source="stored",
)

# %% [markdown]
# On the tokens task the idea holds. With equal frequencies, sign descent has 1.2 times Signum's
# loss, and with rare tokens 3.2 times. On the small language model rare words move the difference
# the same way, but only slightly, and sign descent still wins on most seeds. So rare tokens *can*
# cause the published gap. We have not shown that they do.
# [Kunstner et al. (2024)](https://arxiv.org/abs/2402.19449) argue that they also explain Adam's
# lead over SGD on language.
#
# ## Confirm on text
#
# The **small language model** has everything that the linear model leaves out: embeddings, softmax,
# LayerNorm, MLPs and a cross-entropy loss. It has 89,248 weights, and in the study it learns the
# King James Bible for 200 steps. Tuned Adam beats tuned, clipped SGD there by 0.30 nats. On the
# CNN, which sorts [Fashion-MNIST](https://arxiv.org/abs/1708.07747) images, the difference is 0.02.
#
# The language model is a problem like any other, so it is the natural second opinion. Here it runs
# on text that comes with Python. The [data page](../book/data.md) says how to get the study's.

# %%
from lintrans import real

text = real.read_text(TEXT_FILE) if TEXT_FILE else real.python_docs()
problem = real.LanguageModel(text)
recipe = {"steps": 200, "batch_size": 32, "schedule": lt.Schedule(200, 20)}

entrants = {"SGD": (lt.sgd, 0.24), "Adam": (lt.adam, 0.008)}
held_out = {}
for name, (optimizer, lr) in entrants.items():
    run = lt.train(problem, optimizer, lr, **recipe, progress=False)
    held_out[name] = lt.evaluate(problem, run.model, 512).mean
    print(f"{name}: {held_out[name]:.2f} nats a token")

# %% tags=["remove-cell"]
claim(best["Sign descent"] > 2 * best["Signum"], "sign descent is far behind on rare tokens")
claim(held_out["Adam"] < held_out["SGD"] - 0.1, "Adam is ahead on text")
signs = ["Sign descent", "Signum"]
even, zipf = (paired_ratio(*rarity.sel(task=t, optimizer=signs)) for t in PANELS["The tokens task"])
quoted(even.estimate, "1.2", "sign descent has {} times")
quoted(zipf.estimate, "3.2", "with rare tokens {} times")
assert paired_ratio(*scores["regression"].sel(optimizer=signs)).estimate < 1.5
assert (behind.sel(task="small LM") < 0).mean() > 0.5
assert studies.claim("14c").verdict() == "holds with conditions"
leads = {n: scores[n].sel(optimizer=["Clipped SGD", "Adam"]) for n in ("small LM", "CNN")}
quoted(paired_difference(*leads["small LM"]).estimate, "0.30", "there by {} nats")
quoted(paired_difference(*leads["CNN"]).estimate, "0.02", "the difference is {}.")
model = real.LanguageModel(real.python_docs()).init(torch.Generator())
quoted(sum(weight.numel() for weight in model.parameters()), "89,248", "It has {} weights")

# %% [markdown]
# An order is all that carries over. Muon ends with a third of Adam's loss on the benchmark, and
# about 2% lower in perplexity at scale. Perplexity is $e$ to the power of the loss.
#
# ## The symptoms
#
# A proxy could rank optimizers well for the wrong reasons. [Chapter 16](16_real_models.ipynb) asks
# whether real models share the linear one's noise and curvature.

# %% tags=["remove-cell"]
quoted(1 - np.exp(nats["Muon"]), "2%", "and about {} lower in perplexity")

# %% [markdown]
# ## Exercises
#
# ### Exercise 1: A model with no context
#
# A loss in nats means little without a baseline. Write the mean loss on `targets` of a model that
# predicts each word with probability proportional to its count plus one. Try it with
# `problem.counts`: do the live runs beat it?


# %% tags=["starter"]
def unigram_loss(counts, targets):
    """counts: (vocabulary,) integers. targets: word numbers, any shape."""
    raise NotImplementedError


# %% tags=["solution"]
def unigram_loss(counts, targets):
    """counts: (vocabulary,) integers. targets: word numbers, any shape."""
    probabilities = (counts + 1) / (counts + 1).sum()
    return -probabilities[targets].log().mean()


windows = problem.held_out(512, torch.Generator().manual_seed(1))
baseline = unigram_loss(problem.counts, windows[:, 1:]).item()
print(f"No context: {baseline:.2f} nats a token")

# %% tags=["solution", "remove-cell"]
claim(max(held_out.values()) < baseline - 0.1, "both live runs have learned to use context")

# %% tags=["check"]
with check("Exercise 1"):
    for counts, targets, bits in [
        ([3, 1, 1], [[0, 0], [0, 2]], 1.25),
        ([6, 0], [1], 3),
        ([0, 0, 0, 0], [3, 1], 2),
    ]:
        answer = unigram_loss(torch.tensor(counts), torch.tensor(targets))
        close(answer, bits * np.log(2), "Add one, and count every token.")

# %% [markdown]
# ### Exercise 2: Where the sign goes wrong
#
# Give a word a logit of its own, and let $p$ be the probability that the model gives it. On a
# batch, the logit's gradient is $p$ minus the word's share of the batch. Sign descent moves
# against the mean *sign* of that gradient. Write that mean for an array of gradients, one row a
# batch. Then take 512 tokens a batch and a model that is exactly right. Which words stay put?


# %% tags=["starter"]
def sign_drift(gradients):
    """gradients: (batches, weights). Returns (weights,)."""
    raise NotImplementedError


# %% tags=["solution"]
def sign_drift(gradients):
    """gradients: (batches, weights). Returns (weights,)."""
    return gradients.sign().mean(0)


frequency = np.array([0.05, 0.005, 0.0005, 0.00005])
counted = np.random.default_rng(0).binomial(512, frequency, (20_000, 4))
drift = sign_drift(torch.from_numpy(frequency - counted / 512))
for p, push in zip(frequency, drift, strict=True):
    print(f"frequency {p:.5f}: mean sign {push:+.2f}")

# %% tags=["solution", "remove-cell"]
assert abs(drift[0]) < 0.1 and drift[-1] > 0.9

# %% [markdown] tags=["solution"]
# The mean gradient is zero for every word, but only common words stay put. Sign descent seeks a
# zero of the *median* gradient, and for a word that is absent from more than half of all batches
# there is none.

# %% tags=["check"]
with check("Exercise 2"):
    for gradients, means in [
        ([[1.0, -2], [1, 3], [1, -1], [-9, 4]], [0.5, 0]),
        ([[-1.0, 5, 2], [-3, -1, 7]], [-1, 0, 1]),
        ([[0.0], [2], [4], [6]], [0.75]),
    ]:
        answer = sign_drift(torch.tensor(gradients))
        close(answer, means, "Each batch has one vote, whatever its size.")

# %% [markdown]
# ### Exercise 3: Score a proxy
#
# `losses` maps each optimizer to its loss on a proxy, and `pairs` lists published
# `(better, worse)` pairs. Return the share that the proxy gets right, with a tie as half. Then
# suppose that it misjudges a single optimizer. Why does an interval that treats the pairs as
# independent coin tosses come out too narrow?


# %% tags=["starter"]
def share_right(losses, pairs):
    raise NotImplementedError


# %% [markdown] tags=["solution"]
# One misjudged optimizer spoils all of its pairs at once, as AdEMAMix does here. The evidence is
# really sixteen optimizers, so it is they that we resample. More seeds would not help.


# %% tags=["solution"]
def share_right(losses, pairs):
    signs = [np.sign(losses[b] - losses[a]) for a, b in pairs]
    return (1 + np.mean(signs)) / 2


# %% tags=["check"]
with check("Exercise 3"):
    known = [("a", "b"), ("a", "c"), ("b", "c"), ("c", "d")]
    for values, share in [
        ([1, 2, 3, 4], 1),
        ([9, 2, 3, 1], 0.25),
        ([1, 1, 3, 2], 0.625),
    ]:
        answer = share_right(dict(zip("abcd", values, strict=True)), known)
        close(answer, share, "Lower is better, and a tie counts half.")

# %% [markdown]
# ## What to remember
#
# - Test a proxy on optimizers that it was not designed on. The paper's model gets the large, known
#   gaps right, and cannot order the good optimizers.
# - With a fourth layer and a task with rare tokens, about four pairs in five come out as published.
#   That rests on one search for each optimizer. It is a screen, and not clearly better than "matrix methods first".
# - Its narrow verdicts are the least reliable, and it exaggerates the size of every lead.
# - Screen on the benchmark, then confirm on text.
