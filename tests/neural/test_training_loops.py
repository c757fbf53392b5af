"""The layers under checkpointing, sharing, mixed precision and DDP, each against the plain way of doing the same."""

import copy
import math
import multiprocessing
import sys

import pytest

from betastar import neural

torch = pytest.importorskip("torch")
nn = torch.nn
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint

every_kind = pytest.mark.parametrize("kind", ["Variational", "Mixture", "Critic", "Discrete"])
X = torch.randn(16, 6, generator=torch.Generator().manual_seed(1))
Y = torch.arange(16) % 2


class Model(nn.Module):
    """Sends each of `calls` slices of x through one layer, by way of `wrap`."""

    def __init__(self, kind="Variational", calls=1, wrap=lambda run, x: run(x), own_generator=True):
        super().__init__()
        torch.manual_seed(0)
        self.body, self.head, self.calls, self.wrap = nn.Linear(6, 6), nn.Linear(2 * calls, 2), calls, wrap
        generator = torch.Generator().manual_seed(0) if own_generator else None
        components = [3] if kind == "Mixture" else []
        self.layer = getattr(neural, f"{kind}Bottleneck")(6 // calls, 2, *components, generator=generator)

    def codes(self, features):
        return torch.cat([self.layer(part) for part in features.chunk(self.calls, dim=1)], dim=1)

    def forward(self, x):
        return self.wrap(lambda features: self.head(nn.functional.dropout(self.codes(features), 0.2)), self.body(x))


@pytest.fixture(autouse=True)
def private_global_generator():
    with torch.random.fork_rng(devices=[]):
        yield


def by_hand(model, beta):
    return lambda output, y: nn.functional.cross_entropy(output, y) + beta * model.layer.rate_nats


every_loss = pytest.mark.parametrize("make_loss", [neural.BottleneckLoss, by_hand])


def trained(model, make_loss):
    loss = make_loss(model, 0.3)
    for _ in range(3):
        model.zero_grad()
        value = loss(model(X), Y)
        value.backward()
        with torch.no_grad():
            for weight in model.parameters():
                weight -= 0.1 * weight.grad
    return value.item(), model.layer.rate_nats.item(), model.state_dict()


def rate_of(layer, features):
    twin = copy.deepcopy(layer)
    twin(features)
    return twin.rate_nats.item()


@every_kind
@every_loss
@pytest.mark.parametrize("own_generator", [True, False])
@pytest.mark.parametrize("calls", [1, 2])
def test_checkpointing_changes_nothing(kind, make_loss, own_generator, calls):
    plain = trained(Model(kind, calls, own_generator=own_generator), make_loss)
    model = Model(kind, calls, lambda run, x: checkpoint(run, x, use_reentrant=False), own_generator)
    # MINE's second call moves the average by which the first is recomputed.
    tolerance = 1e-3 if (kind, calls) == ("Critic", 2) else 1e-6
    torch.testing.assert_close(trained(model, make_loss), plain, atol=tolerance, rtol=0)


@every_kind
@every_loss
@pytest.mark.parametrize("training", [True, False])
def test_reentrant_checkpointing_is_an_error(kind, make_loss, training):
    model = Model(kind, wrap=lambda run, x: checkpoint(run, x, use_reentrant=True)).train(training)
    with pytest.raises(RuntimeError, match="use_reentrant=False"):
        trained(model, make_loss)


def test_a_layer_without_gradients_is_an_error_unless_it_is_frozen():
    model = Model()
    loss = neural.BottleneckLoss(model, 0.3)
    with torch.no_grad():
        code = model.codes(X)
    with pytest.raises(RuntimeError, match="no_grad"):
        loss(model.head(code), Y)
    model.layer.requires_grad_(False)
    loss(model.head(code), Y).backward()
    assert model.head.weight.grad.any()


def test_checkpointing_refuses_calls_that_it_cannot_tell_apart(generator):
    layer = neural.VariationalBottleneck(6, 2, generator=generator)
    output = checkpoint(lambda x: layer(x) * layer(x), X, use_reentrant=False)
    with pytest.raises(RuntimeError, match="generator=None"):
        output.sum().backward()


@every_loss
def test_a_shared_layer_pays_for_every_call_and_for_no_other_pass(make_loss):
    model = Model(calls=2)
    loss = make_loss(model, 0.3)
    both = sum(rate_of(model.layer, part) for part in model.body(X).chunk(2, dim=1))
    model(3 * X)
    kept = model(2 * X)
    kept.sum().backward()
    with torch.no_grad():
        model(4 * X)
    output = model(X)
    assert (loss(output, Y) - nn.functional.cross_entropy(output, Y)).item() == pytest.approx(0.3 * both)
    assert model.layer.rate_nats.item() == pytest.approx(both)
    assert neural.measure(model, X, Y).layer_rates == pytest.approx([both / math.log(2)])


def test_each_output_pays_for_the_calls_that_led_to_it():
    model = Model(calls=2)
    loss = neural.BottleneckLoss(model, 1)

    def paid(output, y=Y):
        return (loss(output, y) - nn.functional.cross_entropy(output, y)).item()

    one, two = (sum(rate_of(model.layer, part) for part in model.body(x).chunk(2, dim=1)) for x in (X, 2 * X))
    first, second = model(X), model(2 * X)
    assert [paid(first), paid(second), paid(first + second)] == pytest.approx([one, two, one + two])
    assert paid(model.head(model.codes(model.body(X)))) == pytest.approx(one)
    with torch.no_grad():
        model(2 * X)
        assert paid(model(X)) == pytest.approx(one)
    assert paid(torch.cat([model(X[:5]), model(X[5:])])) == pytest.approx(one)


def test_a_rate_read_after_each_call_is_that_calls_own():
    layer = Model().layer
    codes = [(layer(x), layer.rate_nats.item()) for x in (X, 2 * X)]
    assert [rate for _, rate in codes] == pytest.approx([rate_of(layer, X), rate_of(layer, 2 * X)])


def test_a_skipped_layer_costs_nothing():
    model = Model()
    loss = neural.BottleneckLoss(model, 1)
    loss(model(X), Y).backward()
    model.wrap = lambda _run, features: features[:, :2]
    output = model(X)
    assert loss(output, Y).item() == pytest.approx(nn.functional.cross_entropy(output, Y).item())


@every_kind
@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("overflow", [0, 2])
def test_training_recovers_from_an_overflow_in_half_precision(kind, task, overflow):
    model, scaler = Model(kind), torch.amp.GradScaler("cpu", init_scale=8.0)
    loss = neural.BottleneckLoss(model, neural.BetaController(rate=1), task=task)
    optimiser, finite = torch.optim.SGD(model.parameters(), 0.01), []
    for step in range(5):
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.float16):
            value = loss(model(X * (1e6 if step == overflow else 1)), X[:, :2] if task == "regression" else Y)
        scaler.scale(value).backward()
        scaler.step(optimiser)
        scaler.update()
        finite.append(math.isfinite(value.item()))
    assert finite == [step != overflow for step in range(5)]
    assert all(values.isfinite().all() for values in model.state_dict().values())


def test_mine_recovers_from_a_saved_average_that_is_nan(generator):
    critic = neural.MINE(6, 6, generator=generator)
    critic.load_state_dict({**critic.state_dict(), "log_average": torch.tensor(math.nan)})
    assert critic(X, X).isfinite()
    assert critic.log_average.isfinite()


def one_rank(rank, store):
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", store=torch.distributed.FileStore(store, 2), rank=rank, world_size=2)
    torch.manual_seed(rank)
    x, y, seen = (1 + rank) * torch.randn(64, 3), torch.arange(64) % 2, []
    for layer, steers in [
        (neural.CriticBottleneck(3, 2, generator=None), "rate"),
        (neural.VariationalBottleneck(3, 2, generator=None), "relevance"),
        (neural.MixtureBottleneck(3, 2, 2, generator=None), "rate"),
        (neural.DiscreteBottleneck(3, 2, generator=None), "rate"),
    ]:
        inner = nn.Sequential(layer, nn.Linear(2, 2))
        model = nn.parallel.DistributedDataParallel(inner, find_unused_parameters=True)
        controller = neural.BetaController(**{steers: 0.2})
        loss = neural.BottleneckLoss(inner if steers == "rate" else model, controller)
        for _ in range(3):
            model.zero_grad()
            loss(model(x), y).backward()
        seen.append([controller.beta, *(float(weight.grad.abs().sum()) for weight in inner[0].parameters())])
    alone = neural.BetaController(rate=1, process_group=False).update(rate=rank)
    shared = neural.BetaController(rate=1).update(rate=2 * rank)
    if rank:  # neither waits for the other rank
        neural.measure(model, x, y)
        with pytest.warns(RuntimeWarning, match="missed its target"):
            neural.Trainer(x, y, steps=2)(neural.BetaController(rate=1))
    return seen, shared, alone


@pytest.mark.skipif(sys.platform != "linux" or not torch.distributed.is_available(), reason="needs fork and gloo")
@pytest.mark.skipif(torch.cuda.is_available(), reason="with a GPU, autograd's threads do not survive a fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_ranks_of_ddp_share_their_gradients_and_one_beta(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with multiprocessing.get_context("fork").Pool(2) as pool:
        ranks = [(rank, str(tmp_path / "store")) for rank in range(2)]
        first, second = pool.starmap_async(one_rank, ranks, chunksize=1).get(timeout=200)
    assert first[0] == second[0]
    assert first[0][0][0] != pytest.approx(0.1)
    assert all(first[0][0][1:5])
    assert first[1] == second[1] == pytest.approx(0.1)
    assert first[2] < second[2]
