import math

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import lintrans as lt
from lintrans import real

SMALL = {"context": 4, "width": 8, "layers": 1}
CYCLE = "a b c d e f g " * 100


def random_words(count, kinds=500, seed=0):
    return [f"w{number}" for number in np.random.default_rng(seed).integers(kinds, size=count)]


def generator(seed=0):
    return torch.Generator().manual_seed(seed)


def bars():
    """Noisy images whose label is the row that is lit."""
    labels = np.arange(200) % 7
    images = np.random.default_rng(0).integers(0, 64, (200, 7, 9), dtype=np.uint8)
    images[np.arange(200), labels] = 255
    return real.ImageClassifier(images, labels)


@pytest.fixture(params=["language", "images"])
def problem(request):
    return real.LanguageModel(CYCLE, **SMALL) if request.param == "language" else bars()


def test_a_prediction_depends_on_the_past_alone():
    model = real.LanguageModel(CYCLE, **SMALL).init(generator())
    before, after = model(torch.tensor([[0, 1, 2, 3], [0, 5, 2, 3]]))
    assert ((before - after).abs().amax(1) > 1e-7).tolist() == [False, True, True, True]


def test_held_out_text_is_never_trained_on():
    # Each passage of 32 tokens repeats its own number.
    problem = real.LanguageModel(" ".join(str(i // 32) for i in range(20 * 32)), **SMALL)
    windows = problem.sample(2000, generator())
    assert (windows == windows[:, :1]).all()
    assert {problem.words[i] for i in windows[:, 0]} == {str(i) for i in range(20) if i % 10 != 9}
    assert {problem.words[i] for i in problem.held_out(50, generator()).flatten()} == {"<unk>"}


def runs_in(windows, length):
    return {tuple(run) for run in windows.unfold(1, length, 1).flatten(0, 1).tolist()}


def test_held_out_text_leaves_out_what_training_holds_too():
    twice = random_words(5000)
    problem = real.LanguageModel(" ".join(twice + random_words(9000, seed=1) + twice))
    scored = problem.held_out(2000, generator())
    assert not runs_in(scored, 6) & runs_in(problem.sample(20_000, generator()), 6)
    assert len(scored.unique(dim=0)) > 500


@pytest.mark.parametrize("line", [7, 8, 30, 5000])
def test_text_that_only_repeats_itself_trains_but_is_not_scored(line):
    lines = np.array(random_words(line * (5000 // line))).reshape(-1, line)
    shuffled = np.random.default_rng(0).permutation(np.tile(lines, (3, 1)))
    if line == 7:  # in order, but numbered
        shuffled = np.column_stack([np.arange(3 * len(lines)), np.tile(lines, (3, 1))])
    problem = real.LanguageModel(" ".join(shuffled.ravel()))
    model = lt.train(problem, lt.adam, 0.01, steps=1, batch_size=2).model
    with pytest.raises(ValueError, match="held-out examples repeat the training data"):
        lt.evaluate(problem, model, 10)


@pytest.mark.parametrize(("kinds", "context"), [(2, 16), (4, 4), (500, 128)])
def test_a_chance_match_is_no_repeat(kinds, context):
    words = random_words(80 * context * 4, kinds)
    problem = real.LanguageModel(" ".join(words), context=context)
    starts = 4 * 7 * context
    assert len(problem.held_out(20 * starts, generator()).unique(dim=0)) > 0.9 * starts


def test_held_out_images_leave_out_copies_of_training_ones():
    images = np.arange(40, dtype=np.uint8).reshape(40, 1, 1)
    images[19] = images[3]
    scored = real.ImageClassifier(images, np.arange(40)).held_out(200, generator())[1]
    assert set(scored.tolist()) == {9, 29, 39}
    with pytest.raises(ValueError, match="100% of the held-out examples repeat"):
        real.ImageClassifier(0 * images, np.arange(40)).held_out(1, generator())


def test_the_vocabulary_keeps_the_commonest_words():
    problem = real.LanguageModel("c a a b a b a d " * 40, vocabulary=3, **SMALL)
    assert problem.words == ("a", "b", "<unk>")
    assert problem.counts.tolist() == [144, 72, 72]


def test_held_out_images_are_never_trained_on():
    problem = real.ImageClassifier(np.arange(25, dtype=np.uint8).reshape(25, 1, 1), np.arange(25))
    assert set(problem.held_out(500, generator())[1].tolist()) == {9, 19}
    assert set(problem.sample(500, generator())[1].tolist()) == set(range(25)) - {9, 19}


def test_weights_come_from_the_generator_alone(problem):
    state = torch.get_rng_state()
    first, again, other = (
        parameters_to_vector(problem.init(generator(seed)).parameters()) for seed in (0, 0, 1)
    )
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_second_derivatives_match_finite_differences(problem):
    model = problem.init(generator()).double()
    options = {"dtype": torch.float64} if isinstance(problem, real.ImageClassifier) else {}
    batch, weights = problem.sample(4, generator(), **options), list(model.parameters())
    start = parameters_to_vector(weights).detach()
    direction = torch.randn(len(start), generator=generator(1), dtype=torch.float64)

    def gradient(step):
        vector_to_parameters(start + step * direction, weights)
        loss = problem.loss(model, batch)
        return parameters_to_vector(torch.autograd.grad(loss, weights, create_graph=True))

    product = torch.autograd.grad(gradient(0) @ direction, weights)
    expected = (gradient(1e-7) - gradient(-1e-7)) / 2e-7
    found = torch.cat([part.flatten() for part in product])
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_training_learns_an_easy_task(problem, dtype):
    run = lt.train(problem, lt.adam, lr=0.02, steps=60, batch_size=16, seed=0, dtype=dtype)
    assert run.history["loss"][0] > 0.8 * math.log(7)
    assert run.history["loss"][-5:].mean() < 0.1
    if isinstance(problem, real.ImageClassifier):  # the text has nothing but repeats
        assert lt.evaluate(problem, run.model, samples=200, seed=1).mean < 0.1


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "text is empty"),
        ("my_book.txt", {}, "too short: it has 3 tokens.*needs 1,280.*read_text"),
        (CYCLE, {"heads": 3}, "heads must divide"),
        (CYCLE, {"vocabulary": 1}, "vocabulary"),
        (CYCLE, {"context": 0}, "context"),
        (CYCLE, {"width": 10**7}, "embedding=10000000.* is too large"),
    ],
)
def test_a_bad_language_model_is_refused(text, options, message):
    with pytest.raises(ValueError, match=message):
        real.LanguageModel(text, **options)


@pytest.mark.parametrize(
    ("images", "labels", "name"),
    [
        (np.zeros((20, 4, 4)), np.arange(20), "images"),
        (np.zeros((5, 4, 4), np.uint8), np.arange(5), "images"),
        (np.zeros((20, 4, 4), np.uint8), np.arange(19), "labels"),
        (np.zeros((20, 4, 4), np.uint8), np.arange(20) - 1, "labels"),
    ],
)
def test_bad_images_are_refused(images, labels, name):
    with pytest.raises(ValueError, match=f"^{name} must"):
        real.ImageClassifier(images, labels)
