"""Whole subgraphs on the float lanes, at precision="int8". `make test-torch` runs this."""

import gc

import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional
from torch.utils._pytree import tree_leaves

import tilemac as tm

pytestmark = pytest.mark.filterwarnings("error:tilemac")


@pytest.fixture
def device():
    with tm.open("model", config="transformer") as device:
        yield device


def compiled(model, device, precision="int8"):
    options = {"device": device, "precision": precision}
    return torch.compile(model, backend="tilemac", fullgraph=True, options=options)


def assert_near(ours, theirs, share=0.03):
    """In eager PyTorch's layout, and within a share of its norm."""
    for x, y in zip(tree_leaves(ours), tree_leaves(theirs), strict=True):
        assert (x.shape, x.dtype, x.stride()) == (y.shape, y.dtype, y.stride())
        assert (x.float() - y.float()).norm() <= share * y.float().norm()


def check(model, device, *inputs, share=0.03):
    """One submission gives the result. Returns the operators that PyTorch ran itself."""
    fast = compiled(model, device)
    fast(*inputs)
    with device.profile() as profile, torch.profiler.profile() as host:
        result = fast(*inputs)
    assert_near(result, model(*inputs), share)
    assert profile.submissions == 1
    return {event.name.removeprefix("aten::") for event in host.events() if "aten::" in event.name}


#: What making a tensor from the device's result takes.
BOOKKEEPING = {"empty", "as_strided", "detach", "view", "alias", "resolve_conj", "resolve_neg"}
ROW = torch.linspace(-1, 2, 8)
OPERATORS = {
    "arithmetic": lambda x: torch.add(x, x.abs(), alpha=3) / (2 - x.square().neg()) * 0.3 - ROW,
    "near zero": lambda x: [
        (x * 1e-9).log1p(),
        (x * 1e-9).expm1(),
        functional.softplus(x / 9 - 20),
    ],
    "filled": lambda x: (
        x.where(x > 0, torch.full_like(x, -3)).lerp(torch.ones_like(x), 0.3),
        torch.zeros_like(x),
    ),
    "roots": lambda x: [
        (y := x * x + 1).sqrt(),
        y.rsqrt(),
        y.reciprocal(),
        y.log(),
        y**-2,
        y.log1p(),
    ],
    "activations": lambda x: [
        f(x / 4)
        for f in (
            *(torch.relu, torch.exp, torch.expm1, torch.erf, torch.tanh, torch.sigmoid),
            *(functional.silu, functional.gelu, functional.hardswish, functional.leaky_relu),
            *(functional.relu6, functional.elu, functional.softplus, functional.glu),
            nn.GELU("tanh"),
        )
    ],
    "selections": lambda x: [
        torch.where(x > ROW, x, ROW),
        x.masked_fill(x <= 0, 2),
        x.clamp(-1, 1).minimum(ROW),
        x != 1,
    ],
    "reductions": lambda x: [
        x.sum(1),
        x.mean(),
        x.amax((0, 2), True),
        x.amin(-1),
        x.var(1),
        x.logsumexp(0),
    ],
    "softmax": lambda x: [x.softmax(1), x.log_softmax(-1)],
    "norms": lambda x: [
        functional.layer_norm(x, (3, 8)),
        functional.rms_norm(x, (8,), ROW, 0.1),
        functional.group_norm(x, 1),
        functional.normalize(x, dim=-1),
    ],
    "moves": lambda x: [
        torch.cat([x[:, 1:, ::3], x[:, :1, -3:]], 1) * 2,
        torch.stack(x.unbind(1)[::-1]),
        x.permute(2, 0, 1)[-1].expand(2, 2, 3) + x.split([3, 5], 2)[0][:, 0, None],
    ],
}


@pytest.mark.parametrize("name", OPERATORS)
def test_operators_after_a_product_that_int8_gets_exactly(device, name):
    x = torch.randint(-9, 9, (2, 3, 8)).float()
    x[..., 0] = 127
    weight = nn.Parameter(torch.diag(torch.tensor([1 / 64] + [0.5] * 7)))
    ran = check(lambda x: OPERATORS[name](x @ weight), device, x, share=1e-5)
    assert ran <= BOOKKEEPING | {"t", "transpose"}


class SpelledOut(nn.Module):
    """A block as a tutorial writes it."""

    def __init__(self):
        super().__init__()
        self.qkv, self.up, self.down = nn.Linear(32, 96), nn.Linear(32, 48), nn.Linear(48, 32)

    def norm(self, x):
        centred = x - x.mean(-1, keepdim=True)
        return centred / (centred.pow(2).mean(-1, keepdim=True) + 1e-5).sqrt()

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, 2, 16)).permute(2, 0, 3, 1, 4)
        scores = q @ k.mT / 4
        shares = (scores - scores.amax(-1, keepdim=True)).exp()
        x = (shares / shares.sum(-1, keepdim=True) @ v).transpose(1, 2).flatten(2)
        y = self.up(self.norm(x))
        return self.down(y * 0.5 * (1 + torch.erf(y / 2**0.5)))


PADDING = torch.arange(7) >= torch.tensor([[7], [3]])
BLOCKS = {
    "spelled out": (SpelledOut, ()),
    "fused": (lambda: nn.TransformerEncoderLayer(32, 2, 48, batch_first=True), ()),
    "masked": (
        lambda: nn.TransformerEncoderLayer(32, 2, 48, 0, "gelu", batch_first=True, norm_first=True),
        (None, PADDING),
    ),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_a_block(device, name):
    make, masks = BLOCKS[name]
    ran = check(make().eval(), device, torch.randn(2, 7, 32), *masks)
    assert not [it for it in ran if any(word in it for word in ("mm", "norm", "softmax", "erf"))]


SIZES = {
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "intermediate_size": 48,
}
FAMILIES = {
    "vit": {"image_size": 16, "patch_size": 4},
    "bert": {"vocab_size": 50},
    "llama": {"vocab_size": 50, "num_key_value_heads": 2, "use_cache": False},
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_of_transformers(device, family):
    config = transformers.AutoConfig.for_model(
        family, **SIZES, **FAMILIES[family], initializer_range=0.15
    )
    model = transformers.AutoModel.from_config(config).eval()
    x = torch.randn(1, 3, 16, 16) if family == "vit" else torch.randint(50, (1, 9))
    check(lambda x: model(x).last_hidden_state, device, x)


def test_a_query_that_sees_no_key_gives_zeros(device):
    q, seen = torch.randn(1, 2, 5, 8), torch.ones(5, 5, dtype=torch.bool).tril(-1)
    check(lambda q: functional.scaled_dot_product_attention(q, q, q, seen), device, q)


def test_the_default_precision_keeps_its_bound(device):
    block, x = SpelledOut(), torch.randn(2, 7, 32)
    assert_near(compiled(block, device, None)(x), block(x), 1e-5)


def test_bfloat16_and_other_shapes(device):
    block = SpelledOut().bfloat16()
    fast = compiled(block, device)
    for tokens in 3, 5, 9:
        x = torch.randn(2, tokens, 32).bfloat16()
        with device.profile() as profile:
            assert_near(fast(x), block(x), 0.04)
        assert profile.submissions == 1


def test_an_operator_of_the_host_splits_the_graph(device):
    layers, x = [nn.Linear(16, 16) for _ in range(2)], torch.randn(3, 16)

    def model(x):
        return layers[1](layers[0](x).relu().cumsum(1)).tanh()

    with device.profile() as profile:
        assert_near(compiled(model, device)(x), model(x))
    assert profile.submissions == 2


def test_weights_stay_on_the_device_until_they_change_or_go(device):
    def block():
        return nn.Sequential(nn.Linear(256, 256), nn.LayerNorm(256))

    models, x = [block(), block()], torch.randn(2, 256)
    free = device.info()["free_bytes"]
    for change in (
        lambda: None,
        lambda: models[0][0].weight.mul_(-1),
        lambda: models[0][1].bias.data.add_(1),
    ):
        change()
        for model in models:
            assert_near(compiled(model, device)(x), model(x))
    with device.profile() as profile:
        for model in models:
            compiled(model, device)(x)
    assert profile.bytes_to_device < 256 * 256
    assert device.info()["free_bytes"] < free - 2 * 256 * 256
    models.clear()
    del model
    gc.collect()
    assert device.info()["free_bytes"] > free - 256 * 256


def test_all_shapes_share_one_copy_of_the_weights(device):
    model = nn.Sequential(nn.Linear(256, 256), nn.GELU())
    fast = torch.compile(
        model, backend="tilemac", dynamic=True, options={"device": device, "precision": "int8"}
    )
    with device.profile() as profile:
        for x in torch.randn(2, 256), torch.randn(3, 256), torch.randn(4, 256):
            assert_near(fast(x), model(x))
    assert 256 * 256 < profile.bytes_to_device < 2 * 256 * 256


def test_a_part_that_does_not_fit_runs_product_by_product():
    layer, x = nn.Linear(1024, 512), torch.randn(2, 1024)
    with (
        tm.open("model?memory=256KiB", config="transformer") as small,
        pytest.warns(UserWarning, match="product by product, since the activations and resident"),
    ):
        assert_near(compiled(layer, small)(x), layer(x))


def test_gradients(device):
    layers, x = (
        nn.Sequential(nn.Linear(16, 16), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 4)),
        torch.randn(6, 16),
    )
    with torch.enable_grad():
        ours, theirs = (
            torch.autograd.grad(it(x).square().sum(), layers.parameters())
            for it in (compiled(layers, device), layers)
        )
    assert_near(ours, theirs, 0.05)
