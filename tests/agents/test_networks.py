"""Every part of the one network, against torch.nn."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from plain_actor import PlainActor, tiles
from torch import nn

from repscope.agents.actors.network import ActorNetwork, Blueprint
from repscope.agents.networks import cores
from repscope.agents.networks.activations import activate, fuzzy_tiling
from repscope.agents.networks.architecture import Architecture
from repscope.agents.networks.convolutions import Convolution, convolve, grouped
from repscope.agents.networks.encoder import Sight
from repscope.agents.networks.layers import Mlp
from repscope.agents.networks.parameters import Parameters
from repscope.agents.networks.windows import Window
from repscope.errors import InputError

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
KEYS = [(0,), (1,)]
DESIGNS = {
    "gru": Architecture((), (9,), 32, core="gru"),
    "narrow lstm": Architecture((), (9, 20), 5, core="lstm", activation="tanh"),
    "rnn": Architecture((), (), 16, core="rnn"),
    "leaky relu": Architecture((), (9,), 20, core="leaky-rnn", leak=0.3),
    "leaky tanh": Architecture((), (9,), 16, core="leaky-rnn", leak=0.3, activation="tanh", layer_norm=True),
    "tanh": Architecture((), (9, 33), 7, core="feed-forward", activation="tanh"),
    "normed tiles": Architecture((), (9,), 6, core="feed-forward", activation="fta", layer_norm=True),
    "tiles before a gru": Architecture((), (9, 4), 8, core="gru", activation="fta"),
    "no core": Architecture((), (9, 11), core="none"),
    "convolutions": Architecture((Window(5, 3, 2, 1), Window(3, 2, 1, 0)), (9,), 8, core="gru"),
}


def drawn(architecture, device="cpu"):
    shape = (7, 6, 3) if architecture.convolutions else (5,)
    network = ActorNetwork(Blueprint(architecture, Sight(shape), 3), 2, device)
    network.parameters.draw(KEYS)
    network.parameters.values += 0.05 * torch.randn(network.parameters.values.shape, generator=torch.manual_seed(0)).to(
        device
    )
    network.parameters.start_learning(0.0)
    return network, shape


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("batch", "steps"), [(1, 140), (9, 30)])  # past the stretches that the kernels take
@pytest.mark.parametrize("design", DESIGNS)
def test_sequences_equal_torch_nn_in_outputs_and_gradients(design, batch, steps, device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    (network, shape), generator = drawn(DESIGNS[design], device), np.random.default_rng(0)
    seen, ended = (
        generator.standard_normal((2, steps, batch, *shape), np.float32),
        generator.random((2, steps, batch)) < 0.1,
    )
    plain = PlainActor(network.blueprint, {name: values[1] for name, values in network.parameters.export().items()})
    expected = torch.zeros(steps, batch, 4)
    for sequence in range(batch):
        state = None
        for t in range(steps):
            expected[t, sequence], _, state = plain(torch.from_numpy(seen[1, t, sequence][None]), state)
            state = None if ended[1, t, sequence] else state
    features, _ = network.features(seen.reshape(2, -1, *shape), network.new_memory(batch), ended.reshape(2, -1))
    found = network.quick_outputs(features).mT.cpu()
    torch.testing.assert_close(found[1], expected.flatten(0, 1), atol=2e-5, rtol=1e-4)

    pull = torch.randn(found.shape, generator=torch.manual_seed(0))
    found.backward(pull)
    expected.flatten(0, 1).backward(pull[1])
    network.parameters.gather_gradients()
    assert set(plain.twins) == set(network.parameters.entries)
    for name, twin in plain.twins.items():
        ours = network.parameters.view(network.parameters.gradients, name)[1].cpu()
        torch.testing.assert_close(ours, plain.as_stored(name, twin.grad), atol=1e-4 * twin.grad.abs().max(), rtol=0)

    memory = network.new_memory(batch)
    with torch.no_grad():
        for t in range(steps):
            np.testing.assert_allclose(network.step(seen[:, t].copy(), memory)[1], expected[t], atol=2e-5, rtol=1e-4)
            memory[ended[:, t]] = 0


@pytest.mark.parametrize("design", ["gru", "narrow lstm", "rnn", "leaky relu", "leaky tanh"])
def test_the_cores_for_other_devices_equal_the_kernels(design):
    (network, _), generator = drawn(DESIGNS[design]), np.random.default_rng(0)
    drive, ended = network.encoder(generator.standard_normal((2, 12, 5), np.float32)), generator.random((2, 12)) < 0.2
    memory = network.core(drive, network.new_memory(3), ended)[1][:, -3:].copy()
    found = cores.unrolled(network.core.step, network.width, drive, memory, ended)
    torch.testing.assert_close(found, network.core(drive, memory, ended))


@given(
    st.integers(1, 40), st.integers(1, 5), st.integers(1, 9), st.integers(1, 4), st.integers(1, 3), st.integers(0, 4)
)
def test_convolutions_equal_pytorch_for_any_window(rows, inputs, channels, kernel, stride, padding):
    parameters = Parameters(2)
    windows = (inputs, Window(3, 2, 1, 1)), (3, Window(channels, kernel, stride, padding))
    layers = [Convolution(parameters, f"conv{at}", *sizes) for at, sizes in enumerate(windows)]
    parameters.allocate()
    parameters.draw(KEYS)
    images = torch.randn(2, rows, 5, 6, inputs, generator=torch.manual_seed(rows))
    found, expected = convolve(images, layers), grouped(images, layers).flatten(2)
    torch.testing.assert_close(found, expected)
    pull, leaves = torch.randn(found.shape), [parameters[name] for name in parameters.entries]
    torch.testing.assert_close(
        *(torch.autograd.grad(out, leaves, pull) for out in (found, expected)), atol=1e-3, rtol=1e-4
    )


@given(st.integers(1, 40), st.sampled_from([16, 32]), st.integers(1, 4), st.integers(1, 3), st.integers(0, 4))
def test_a_convolution_that_skips_zeros_equals_pytorch(rows, channels, kernel, stride, padding):
    parameters, generator = Parameters(2), torch.manual_seed(rows)
    layers = [Convolution(parameters, "conv0", 3, Window(channels, kernel, stride, padding))]
    layers.append(Convolution(parameters, "conv1", channels, Window(2, 1, 1, 0)))
    parameters.allocate()
    parameters.draw(KEYS)
    images = torch.randn(2, rows, 5, 6, 3, generator=generator) * (torch.rand(2, rows, 5, 6, 3) < 0.1)
    found, expected = convolve(images, layers, are_sparse=True), grouped(images, layers).flatten(2)
    torch.testing.assert_close(found, expected)
    pull, leaves = torch.randn(found.shape), [parameters[name] for name in parameters.entries]
    torch.testing.assert_close(
        *(torch.autograd.grad(out, leaves, pull) for out in (found, expected)), atol=1e-3, rtol=1e-4
    )


@given(st.sampled_from([1, 5, 32]), st.sampled_from([0, 0.15, 0.9]), st.sampled_from([64, 192, 70]))
def test_a_layer_that_skips_zeros_equals_pytorch(rows, share, width):
    parameters, generator = Parameters(2), torch.manual_seed(rows)
    mlp = Mlp(parameters, "head", (300, width), ["relu"])
    parameters.allocate()
    parameters.load(
        {name: torch.randn(2, *one.shape, generator=generator).numpy() for name, one in parameters.entries.items()}
    )
    parameters.start_learning(0.0)
    parameters.gradients.fill_(1)
    x = (
        torch.randn(2, rows, 300, generator=generator) * (torch.rand(2, rows, 300, generator=generator) < share)
    ).requires_grad_()
    leaves, pull = [parameters[name] for name in parameters.entries], torch.randn(2, rows, width, generator=generator)
    expected = (x @ leaves[0] + leaves[1]).relu()
    gradients = torch.autograd.grad(expected, [x, *leaves], pull)
    (found := mlp(x)).backward(pull)
    ours = x.grad, *(parameters.view(parameters.gradients, name) for name in parameters.entries)
    torch.testing.assert_close((found, *ours), (expected, *gradients), atol=1e-4, rtol=1e-4)


def test_fuzzy_tiling_by_hand():
    found = activate("fta", torch.tensor([[[0.05, 2.15, -7.0, float("nan")]]])).view(4, 20)
    assert found[0, 8:13].tolist() == pytest.approx([0, 0.95, 1, 0.85, 0]) and found[0].count_nonzero() == 3
    assert found[1].tolist() == pytest.approx([0] * 19 + [0.85]) and not found[2].any() and found[3].isnan().all()
    x = (2 * torch.randn(2, 50, 7, generator=torch.manual_seed(0))).requires_grad_()
    torch.testing.assert_close(fuzzy_tiling(x), tiles(x))


class Masked(nn.Module):
    """With a random mask that is no parameter, a fixed layer, and a number."""

    def __init__(self, shape):
        super().__init__()
        self.first, self.fixed = nn.Linear(shape[0], 6), nn.Linear(6, 4).requires_grad_(False)
        self.register_buffer("mask", torch.rand(6) < 0.7)
        self.gain = nn.Parameter(torch.tensor(2.0))

    def forward(self, x):
        return self.fixed(self.first(x).relu_().masked_fill(~self.mask, 0)) * self.gain


@pytest.mark.parametrize("device", DEVICES)
def test_each_agent_has_its_own_copy_of_a_users_modules(device):
    blueprint = Blueprint(Architecture(features=7, core=nn.GRUCell, module=Masked), Sight((5,)), 3)
    network, seen = ActorNetwork(blueprint, 2, device), np.random.default_rng(0).standard_normal((2, 6, 5), np.float32)
    network.parameters.draw(KEYS)
    network.parameters.start_learning(0.1)
    weights, encoder, cell = network.parameters.export(), Masked((5,)), nn.GRUCell(4, 7)
    assert all((values[0] != values[1]).any() for name, values in weights.items() if name.endswith(("mask", "weight")))
    for prefix, module in (("module", encoder), ("core", cell)):
        module.load_state_dict({name: torch.tensor(weights[f"{prefix}.{name}"][1]) for name in module.state_dict()})
    states = [torch.zeros(1, 7)]
    for x in torch.from_numpy(seen[1]):
        states.append(cell(encoder(x[None]), states[-1]))
    features, _ = network.features(seen, network.new_memory(), np.zeros((2, 6), bool))
    torch.testing.assert_close(features[1].cpu(), torch.cat(states[1:]))

    features.square().sum().backward()
    torch.cat(states).square().sum().backward()
    network.parameters.adam_step()
    gradient = network.parameters.view(network.parameters.gradients, "module.first.weight")[1]
    torch.testing.assert_close(gradient.cpu(), encoder.first.weight.grad)
    moved = {name for name, values in network.parameters.export("module").items() if (values != weights[name]).any()}
    assert moved == {"module.first.weight", "module.first.bias", "module.gain"}

    network.parameters.load(weights)
    with torch.no_grad():
        network.step(seen[:, :1], network.new_memory(), recorded=(layers := {}))
    assert list(layers) == ["encoder.first", "encoder.fixed", "encoder"]
    torch.testing.assert_close(layers["encoder.first"][1].cpu(), encoder.first(torch.from_numpy(seen[1, :1])))


class Centred(nn.Module):
    def forward(self, x):
        return x - x.mean(dim=0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda shape: nn.BatchNorm1d(5), "has BatchNorm"),
        (lambda shape: nn.Dropout(), "another output each time"),
        (lambda shape: Centred(), "one row depend on others"),
        (lambda shape: nn.GRU(5, 4), "gave a tuple"),
        (lambda shape: nn.Linear(4, 4), "failed: RuntimeError"),
        (lambda shape: 3, "must return a torch.nn.Module"),
    ],
)
def test_a_module_that_cannot_be_trained_rightly_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        drawn(replace(DESIGNS["gru"], module=make))
