"""Models and data on a GPU. Without one, a tensor that NumPy cannot read stands in for the data."""

import contextlib
import io
import math
import os
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest

import betastar as bs
from betastar import neural
from comparison import assert_same

torch = pytest.importorskip("torch")
nn = torch.nn
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
every_kind = pytest.mark.parametrize("kind", ["variational", "mixture", "mine", "infonce", "discrete"])
every_task = pytest.mark.parametrize("task", ["classification", "regression"])

RNG = np.random.default_rng(0)
TABLE = np.array([[8.0, 1, 1], [1, 6, 2], [2, 1, 7], [3, 3, 1]])
LABELS = RNG.integers(3, size=400)
POINTS = RNG.normal(size=(400, 12)) + 2 * np.eye(3, 12)[LABELS]
SYMBOLS = POINTS[:, :4].argmax(axis=1)
WEIGHTS = 1.0 + SYMBOLS
ENCODER = np.array([[1, 0], [0.25, 0.75], [0, 1], [0.5, 0.5]])


class Elsewhere(torch.Tensor):
    """Like a tensor on a GPU, it must be brought to the CPU before NumPy can read it."""

    def cpu(self):
        return self.as_subclass(torch.Tensor)

    def numpy(self):
        raise TypeError("can't convert this tensor to numpy. Use Tensor.cpu() first")


@pytest.fixture(params=["stand-in", pytest.param("cuda", marks=needs_gpu)])
def send(request):
    def sent(values):
        tensor = torch.as_tensor(np.asarray(values))
        return tensor.cuda() if request.param == "cuda" else tensor.as_subclass(Elsewhere)

    return sent


def from_classifier(on):
    classifier = pytest.importorskip("sklearn.linear_model").LogisticRegression()
    return bs.Joint.from_classifier(classifier, on(POINTS), on(LABELS))


def swept(on):
    held_out = on(POINTS), on(LABELS)
    return neural.sweep_beta(lambda _: lambda x: on(x[:, :3]), on(0.5), held_out, fractions=on([0.25, 0.5])).accuracy


def trained_by_a_loss(on):
    layer = neural.VariationalBottleneck(12, 3, generator=torch.Generator().manual_seed(0))
    loss = neural.BottleneckLoss(layer, on(0.25))
    return loss(layer(torch.tensor(POINTS).float()), torch.tensor(LABELS)).item()


# Each gets the function that puts its arguments somewhere.
CALLS = {
    "Joint": lambda on: bs.Joint(on(TABLE), on([5, 6, 7, 8]), on([1, 2, 3])),
    "Joint of rows": lambda on: bs.Joint([on(row) for row in TABLE]),
    "from_channel": lambda on: bs.Joint.from_channel(on([0.25] * 4), on(ENCODER)),
    "from_samples": lambda on: bs.Joint.from_samples(on(SYMBOLS), on(LABELS), on(WEIGHTS), given=on(SYMBOLS % 2)),
    "from_samples of columns": lambda on: bs.Joint.from_samples(on(np.c_[SYMBOLS, LABELS]), on(LABELS)),
    "from_samples in bins": lambda on: bs.Joint.from_samples(on(POINTS[:, 0]), on(LABELS), x_bins=on([-9.0, 0, 1, 9])),
    "from_series": lambda on: bs.Joint.from_series(on(LABELS), 1, 1),
    "from_points": lambda on: bs.Joint.from_points(on(POINTS[:40, :2]), on([0.5, 1.0])),
    "from_targets": lambda on: bs.Joint.from_targets([on(TABLE), on(TABLE[:, ::-1].copy())], on([3.0, 1])),
    "from_classifier": from_classifier,
    "smoothed": lambda on: bs.Joint(TABLE).smoothed(on(2.0)),
    "Gaussian": lambda on: bs.Gaussian(on(np.eye(2)), on(np.eye(1)), on([[0.5], [0.25]])),
    "Gaussian.from_samples": lambda on: bs.Gaussian.from_samples(on(POINTS[:, :2]), on(POINTS[:, 2:4]), on(WEIGHTS)),
    "beta_star": lambda on: bs.beta_star(on(TABLE)),
    "solve": lambda on: bs.solve(on(TABLE), on(0.125), init=on(ENCODER)),
    "solve from labels": lambda on: bs.solve(TABLE, 0.125, init=on([0, 1, 2, 0])),
    "solve for a rate": lambda on: bs.solve(TABLE, rate=on(0.5)),
    "blahut_arimoto": lambda on: bs.blahut_arimoto(on(TABLE), on(0.125), on(ENCODER), 3),
    "frontier": lambda on: bs.frontier(on(TABLE), on([0.125, 0.25])),
    "frontier of a list": lambda on: bs.frontier(TABLE, [on(0.125), on(0.25)]),
    "score": lambda on: bs.frontier(TABLE).score(on(ENCODER)),
    "score of labels": lambda on: bs.frontier(TABLE).score(on([0, 1, 2, 0])),
    "score_all": lambda on: bs.frontier(TABLE).score_all(on([ENCODER, ENCODER[::-1]])),
    "cluster": lambda on: bs.cluster(on(TABLE), 2),
    "agglomerate": lambda on: bs.agglomerate(on(TABLE)),
    "assign": lambda on: bs.cluster(TABLE, 2).assign(on([3, 0])),
    "decode": lambda on: bs.cluster(TABLE, 2).decode(on([3, 0])),
    "predict": lambda on: bs.cluster(TABLE, 2).predict(on(TABLE)),
    "layers": lambda on: bs.layers(on(TABLE), on([0.125, 0.25])),
    "capacity": lambda on: bs.capacity(on(ENCODER)),
    "least_informative_prior": lambda on: bs.least_informative_prior(on([ENCODER, ENCODER[::-1]])),
    "rate_distortion": lambda on: bs.rate_distortion(on([0.25] * 4), on(TABLE), betas=on([0.5, 1])),
    "estimate_beta_star": lambda on: bs.estimate_beta_star(on(SYMBOLS), on(LABELS), repeats=20, permutations=19),
    "held_out_frontier": lambda on: bs.held_out_frontier(on(10 * TABLE), on([0.125, 0.25])),
    "map_tables": lambda on: bs.map_tables(bs.beta_star, on([TABLE, TABLE[::-1]])),
    "controller": lambda on: neural.BetaController(rate=on([1.0, 2]), beta_star=on(0.5)).update(on([0.5, 3])),
    "controller of lists": lambda on: neural.BetaController(rate=[on(1.0), on(2.0)]).update([on(0.5), on(3.0)]),
    "find_collapse": lambda on: neural.find_collapse(lambda beta: on([beta < 0.3, 0.3 * (beta < 0.3)]), on(0.25)).value,
    "sweep_beta": swept,
    "BottleneckLoss": trained_by_a_loss,
    "Trainer": lambda on: neural.Trainer(on(POINTS), on(LABELS), steps=2, reduce=False)(on(0.125)).predict(on(POINTS)),
    "Trainer of numbers": lambda on: neural.Trainer(on(POINTS[:, :2]), on(WEIGHTS), task="regression").fingerprint,
    "estimate_information": lambda on: neural.estimate_information(on(POINTS), on(WEIGHTS), steps=2),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_call_reads_tensors_wherever_they_are(call, send):
    assert_same(call(send), call(lambda values: np.asarray(values)[()]))


@pytest.mark.parametrize("device", ["cuda:99", "gpu"])
@pytest.mark.parametrize("call", [neural.fit_bottleneck, neural.estimate_information])
def test_a_device_that_is_not_there_is_refused_by_name(call, device):
    with pytest.raises(ValueError, match=f"cannot use device='{device}' here"):
        call(POINTS, LABELS, device=device)


def network(kind, generator):
    if kind in ("mine", "infonce"):
        layer = neural.CriticBottleneck(12, 3, estimator=kind, generator=generator)
    else:
        layer = getattr(neural, f"{kind.title()}Bottleneck")(12, 3, *[3] * (kind == "mixture"), generator=generator)
    return nn.Sequential(layer)


def batch(task, device):
    x = torch.tensor(POINTS, dtype=torch.float32, device=device)
    return x, x[:, :3] if task == "regression" else torch.tensor(LABELS, device=device)


def gradients(model, task, device, run=lambda model, x: model(x)):
    x, y = batch(task, device)
    neural.BottleneckLoss(model.to(device), 0.25, task=task)(run(model, x), y).backward()
    return torch.cat([weight.grad.flatten().cpu() for weight in model.parameters()])


@contextlib.contextmanager
def counting_waits():
    """Gives the warnings of each time that the host waited for the GPU."""
    waits = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield waits
        finally:
            torch.cuda.set_sync_debug_mode("default")
    waits += [(one.filename, one.lineno) for one in caught if "called a synchronizing" in str(one.message)]


@needs_gpu
@every_kind
@every_task
def test_a_generator_on_the_cpu_gives_the_same_step_and_figures_on_a_gpu(kind, task):
    here, there = (network(kind, torch.Generator().manual_seed(0)) for _ in range(2))
    torch.testing.assert_close(gradients(there, task, "cuda"), gradients(here, task, "cpu"), rtol=1e-3, atol=1e-5)
    expected = neural.measure(here, *batch(task, "cpu"), task=task)
    for model, data in (there, "cpu"), (there, "cuda"), (here, "cuda"):
        found = neural.measure(model, *batch(task, data), task=task)
        assert (found.rate, found.relevance) == pytest.approx((expected.rate, expected.relevance), abs=1e-4)


@needs_gpu
@every_kind
@pytest.mark.parametrize("source", ["cpu", "cuda", None])
def test_checkpointing_on_a_gpu_repeats_the_noise(kind, source):
    def found(run):
        with torch.random.fork_rng(devices=[0]):
            torch.manual_seed(0)
            model = network(kind, source and torch.Generator(source).manual_seed(0))
            return gradients(model, "classification", "cuda", run)

    plain = found(lambda model, x: model(x))
    torch.testing.assert_close(found(lambda model, x: checkpoint(model, x, use_reentrant=False)), plain)


@needs_gpu
@every_kind
@every_task
@pytest.mark.parametrize("precision", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("mixed", [True, False])
def test_half_precision_on_a_gpu_keeps_the_loss(kind, task, precision, mixed):
    x, y = batch(task, "cuda")
    full, half = (network(kind, torch.Generator().manual_seed(0)).cuda() for _ in range(2))
    expected = neural.BottleneckLoss(full, 0.25, task=task)(full(x), y)
    with torch.autocast("cuda", precision, enabled=mixed):
        output = half(x) if mixed else half.to(precision)(x.to(precision))
        value = neural.BottleneckLoss(half, 0.25, task=task)(output, y)
        assert math.isfinite(neural.measure(half, x, y, task=task).relevance)
    value.backward()
    assert value.dtype == torch.float32
    assert value.item() == pytest.approx(expected.item(), rel=0.02)
    assert all(weight.grad.isfinite().all() for weight in half.parameters())


@needs_gpu
@every_kind
@every_task
@pytest.mark.parametrize("source", ["cpu", "cuda"])
@pytest.mark.parametrize("steers", [None, "rate", "relevance"])
def test_a_step_waits_for_the_gpu_only_to_steer(kind, task, source, steers):
    model, (x, y) = network(kind, torch.Generator(source)).cuda(), batch(task, "cuda")
    loss = neural.BottleneckLoss(model, neural.BetaController(**{steers: 0.5}) if steers else 0.25, task=task)
    loss(model(x), y).backward()
    with counting_waits() as waits:
        loss(model(x), y).backward()
    assert len(waits) == bool(steers), waits


@needs_gpu
def test_the_trainers_do_not_wait_for_the_gpu_at_each_step():
    train = neural.Trainer(POINTS, LABELS, steps=600, device="cuda")
    for job in lambda: train(0.1), lambda: neural.estimate_information(POINTS, WEIGHTS, steps=600, device="cuda"):
        with counting_waits() as waits:
            job()
        assert len(waits) < 300


@needs_gpu
@every_task
@pytest.mark.parametrize("bottleneck", ["variational", "mine", "infonce", "discrete"])
def test_a_training_on_a_gpu_repeats_itself_and_follows_the_cpus(bottleneck, task):
    y, states = LABELS if task == "classification" else POINTS[:, :2] + WEIGHTS[:, None], torch.cuda.get_rng_state()
    first, second, here = (
        neural.Trainer(POINTS, y, task=task, bottleneck=bottleneck, steps=20, device=device)(0.05)
        for device in ("cuda", "cuda", "cpu")
    )
    assert next(first.network.parameters()).is_cuda
    assert (first.rate, first.relevance) == (second.rate, second.relevance)
    assert np.array_equal(first.predict(POINTS), second.predict(POINTS))
    assert (first.rate, first.relevance) == pytest.approx((here.rate, here.relevance), abs=0.02)
    assert torch.equal(torch.cuda.get_rng_state(), states)


OPEN_WITHOUT_A_GPU = """
import io, pickle, sys, torch
model, x, saved = pickle.load(sys.stdin.buffer)
network = torch.load(io.BytesIO(saved), map_location="cpu", weights_only=False)
pickle.dump((model.predict_proba(x), network(torch.tensor(x).float()).shape), sys.stdout.buffer)
"""


@needs_gpu
def test_what_is_saved_on_a_gpu_opens_without_one():
    model, saved = neural.Trainer(POINTS, LABELS, steps=20, device="cuda")(0.1), io.BytesIO()
    torch.save(network("mine", torch.Generator()).cuda(), saved)
    answer = subprocess.check_output(
        [sys.executable, "-c", OPEN_WITHOUT_A_GPU],
        input=pickle.dumps((model, POINTS, saved.getvalue())),
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
    )
    probabilities, shape = pickle.loads(answer)
    np.testing.assert_allclose(probabilities, model.predict_proba(POINTS), atol=1e-5)
    assert shape == (400, 3)
    assert next(model.network.parameters()).is_cuda
