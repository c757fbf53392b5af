"""The variants, the pictures, the estimator and the neural tools leave their process as they found it."""

import importlib.util
import sys

import pytest

from betastar import config

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")

# Other packages set variables and filters as they load, so they are loaded first. PyTorch loads SymPy late.
SETUP = """
import random, warnings
import matplotlib.figure, scipy.stats, sklearn.model_selection, sklearn.tree
import betastar as bs
from betastar import neural
from betastar.sklearn import InformationBottleneck

rng = np.random.default_rng(0)
counts, x = rng.poisson(3, (20, 5)), rng.normal(size=(300, 2))
y = (x[:, 0] > 0).astype(int)

def axes(*shape):
    return matplotlib.figure.Figure().subplots(*shape)

def state():
    numpy_state = np.random.get_state()
    return {
        "environment": dict(os.environ),
        "filters": list(warnings.filters),
        "random": (random.getstate(), numpy_state[1].tolist(), numpy_state[2]),
        "floats": (np.geterr(), sys.float_info.min / len("four") > 0, 1 + sys.float_info.epsilon / len("four") == 1),
        "matplotlib": dict(dict.items(matplotlib.rcParams)),
        "torch": torch and (
            torch.get_rng_state().tolist(), torch.get_num_threads(), torch.get_default_dtype(), torch.is_grad_enabled()
        ),
    }
"""
CHECK = """
before = state()
for call in calls.strip().splitlines():
    exec(call)
    assert state() == before, (call, [name for name, value in state().items() if value != before[name]])
"""
VARIANTS = """
pair = bs.Gaussian.from_samples(x, x + rng.normal(size=x.shape)); bs.Gaussian(1, 1, 1); bs.beta_star(pair)
curve = bs.frontier(pair); curve.score([1, 0]); curve.plot(axes()); curve.plot_beta(axes()); curve.knee().plot(axes())
bs.capacity(bs.Joint(counts)); bs.rate_distortion(None, counts).plot(axes())
bs.layers(pair, [0, 0.1]).source_rate; bs.layers(counts, [0.01, 0.02]).source_rate
bs.solve(bs.Joint.from_targets([counts, counts[:, ::-1]]), 0.02).target_relevance
bs.cluster(counts, 3, prior="uniform").predict(counts); bs.agglomerate(counts)
for alpha in 0, 0.5: bs.frontier(counts[:6], alpha=alpha).transitions(); bs.solve(counts, rate=1, alpha=alpha)
curve = bs.frontier(counts[:5]); curve.plot(axes(), curve.score([0, 0, 1, 1, 1]))
curve.plot_beta(axes()); curve.knee().plot(axes())
for beta in 0, "knee", "cv": InformationBottleneck(beta, n_clusters=3, random_state=None).fit(counts).score(counts)
bs.Joint.from_classifier(sklearn.tree.DecisionTreeClassifier(), x, y)
neural.find_collapse(lambda beta: (beta < 0.3,) * 2, 0.3).plot(axes=axes(2))
"""
NEURAL = """
for kind in "variational", "mine", "infonce", "discrete": model = neural.Trainer(x, y, bottleneck=kind, steps=2)(0.1)
model.predict(x); model.encode(x); neural.measure(model.network, torch.utils.data.DataLoader(list(zip(x, y))))
neural.sweep_beta(neural.Trainer(x, x, task="regression", steps=2, seed=None), 0.5, fractions=[0.1])
loss = neural.BottleneckLoss(model.network, neural.BetaController(rate=1))
loss(model.network.train()(torch.eye(2)), torch.arange(2))
neural.estimate_information(x, x, steps=2)
"""


@pytest.mark.parametrize(
    ("start", "calls"),
    [
        pytest.param("torch = None", VARIANTS, id="variants"),
        pytest.param("import sympy, torch", NEURAL, id="neural", marks=needs_torch),
    ],
)
def test_no_call_changes_global_state_or_prints(fresh_process, start, calls):
    assert fresh_process(f"{start}\ncalls = {calls!r}{SETUP}{CHECK}", OMP_NUM_THREADS="1") == ""


@pytest.mark.skipif(sys.platform != "linux" or not config()["openmp"], reason="needs /proc and threads")
def test_one_thread_asked_for_starts_no_others(fresh_process):
    script = """
        import betastar as bs
        from betastar.sklearn import InformationBottleneck
        before = len(os.listdir("/proc/self/task"))
        bs.cluster(table, 2, prior="uniform", starts=1, tol=1e-2, threads=1)
        bs.layers(table, [0.01, 0.01], clusters=2, tol=1e-2, threads=1)
        for beta in 0, 0.01:
            model = InformationBottleneck(beta, n_clusters=2, tol=1e-2, threads=1).fit(table)
            model.transform(table), model.score(table)
        print(len(os.listdir("/proc/self/task")) - before)
    """
    assert fresh_process(script, OMP_NUM_THREADS="2") == "0\n"


INTERRUPT = """
import signal, threading
from concurrent.futures import ThreadPoolExecutor
import betastar as bs
from betastar import neural
signal.signal(signal.SIGINT, signal.default_int_handler)
{setup}
before = iterate()
for call in {calls!r}:
    try:
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        exec(compile(call, "", "exec"))  # an interrupt inside exec of a string would set the exit status
        print("it ended:", call)
    except KeyboardInterrupt:
        assert iterate() == before
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_the_variants(fresh_process):
    setup = """
from betastar.sklearn import InformationBottleneck
large = bs.Joint(np.random.default_rng(0).random((40_000, 100)))
forever = lambda beta: iterate(table, 10**12)
"""
    calls = [
        "bs.cluster(large, 50, starts=10**4)",
        "bs.agglomerate(large)",
        "bs.beta_star(large, alpha=0, starts=10**4)",
        "bs.frontier(large, alpha=0.5)",
        "bs.layers(large, [1e-3] * 1000, clusters=64)",
        "InformationBottleneck('cv', n_clusters=500).fit(np.rint(100 * table))",
        "with ThreadPoolExecutor(2) as pool: neural.find_collapse(forever, 0.3, executor=pool)",
    ]
    assert fresh_process(INTERRUPT.format(setup=setup, calls=calls)) == ""


@needs_torch
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_a_training_even_on_a_thread_pool(fresh_process):
    setup = "x = table[:, :2]; train = neural.Trainer(x, x[:, 0] > 0.3, steps=10**9)"
    calls = [
        "train(0.1)",
        "neural.estimate_information(x, x, steps=10**9)",
        "with ThreadPoolExecutor(2) as pool: neural.find_collapse(train, 0.3, executor=pool)",
        "with ThreadPoolExecutor(2) as pool: neural.sweep_beta(train, 0.3, executor=pool)",
    ]
    assert fresh_process(INTERRUPT.format(setup=setup, calls=calls), OMP_NUM_THREADS="1") == ""
