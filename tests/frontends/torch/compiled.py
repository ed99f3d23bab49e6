"""torch.compile(backend="tilemac"). `make test-torch` runs this, so `make test` needs no torch."""

import gc
import runpy
import sys
import warnings

import pytest
import torch
from torch import nn
from torch.ao import quantization
from torch.nn import functional

import tilemac as tm


@pytest.fixture
def device():
    with tm.open("model") as device:
        yield device


def compiled(model, device, dynamic=None, **options):
    options["device"] = device
    return torch.compile(model, backend="tilemac", fullgraph=True, dynamic=dynamic, options=options)


def check(model, device, *inputs):
    """The result is eager PyTorch's, in its layout, and PyTorch itself multiplied nothing."""
    fast, expected = compiled(model, device), model(*inputs)
    fast(*inputs)
    with device.profile() as profile, torch.profiler.profile() as host:
        result = fast(*inputs)
    torch.testing.assert_close(result, expected, check_stride=True, rtol=1e-4, atol=1e-5)
    words = "mm", "mv", "dot", "conv", "attention", "linear", "matmul"
    ran = {event.name for event in host.events() if event.name.startswith("aten::")}
    assert ran
    assert [name for name in ran if any(word in name for word in words)] == []
    assert profile.macs > 0


def uploads(device, monkeypatch):
    """A list that gains the size of each write to the device's memory."""
    sizes, write = [], device._driver.transport.write_memory

    def counted(address, data):
        sizes.append(memoryview(data).nbytes)
        write(address, data)

    monkeypatch.setattr(device._driver.transport, "write_memory", counted)
    return sizes


PRODUCTS = {
    "matmul": (torch.matmul, (2, 1, 3, 4), (5, 4, 6)),
    "bmm": (torch.bmm, (2, 3, 4), (2, 4, 5)),
    "vectors": (lambda a, v: (a @ v) @ (v @ a.T), (3, 4), (4,)),
    "linear": (functional.linear, (2, 3, 4), (5, 4), (5,)),
    "einsum": (lambda a, b: torch.einsum("bij,kj->kbi", a, b), (2, 3, 4), (5, 4)),
    "addmm": (lambda c, a, b: torch.addmm(c, a, b, beta=2, alpha=-3), (3, 1), (3, 4), (4, 5)),
    "addmv": (torch.addmv, (4,), (4, 4), (4,)),
    "beta of 0": (lambda c, a: torch.baddbmm(c / 0, a, a, beta=0), (2, 3, 3), (2, 3, 3)),
    "addbmm": (torch.addbmm, (3, 5), (2, 3, 4), (2, 4, 5)),
    "attention": (
        lambda q, k: functional.scaled_dot_product_attention(q, k, k, is_causal=True),
        (1, 2, 5, 8),
        (1, 2, 5, 8),
    ),
    "masked attention with shared heads": (
        lambda q, k, mask: functional.scaled_dot_product_attention(
            q.transpose(1, 2), k, k, mask.tril(-1) > 0, scale=0.3, enable_gqa=True
        ),
        (2, 5, 4, 8),
        (2, 2, 6, 8),
        (5, 6),
    ),
    "cond": (lambda a: torch.cond(a.sum() > 0, lambda: a @ a, lambda: (a + 1) @ a), (3, 3)),
}


@pytest.mark.parametrize("case", PRODUCTS.values(), ids=PRODUCTS)
def test_a_product(device, case):
    function, *shapes = case
    check(lambda *inputs: function(*inputs), device, *map(torch.randn, shapes))


CONVOLUTIONS = {
    "2d": lambda: nn.Conv2d(4, 6, (3, 2), stride=(2, 1), padding=(1, 2), dilation=(1, 2)),
    "depthwise": lambda: nn.Conv2d(4, 8, 3, groups=4, padding="same", bias=False),
    "1d": lambda: nn.Conv1d(4, 6, 3, stride=2, padding=2, groups=2),
    "3d": lambda: nn.Conv3d(4, 3, (2, 3, 1), stride=(2, 1, 2), padding=1, dilation=(2, 1, 1)),
    "transposed 2d": lambda: nn.ConvTranspose2d(4, 6, 3, (2, 3), (1, 3), (1, 2), groups=2),
    "transposed 1d": lambda: nn.ConvTranspose1d(4, 2, 2, stride=2, dilation=3),
}


@pytest.mark.parametrize("make", CONVOLUTIONS.values(), ids=CONVOLUTIONS)
def test_a_convolution(device, make):
    layer = make()
    check(layer, device, torch.randn(2, 4, *(7, 6, 5)[: layer.weight.ndim - 2]))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_small_classifier(device, layout):
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(64, 5)
    model = nn.Sequential(*layers).eval().to(memory_format=layout)
    check(model, device, torch.randn(2, 3, 6, 6).to(memory_format=layout))
    check(model[0], device, torch.randn(2, 3, 6, 6).to(memory_format=layout))


PADDING = torch.arange(5) >= torch.tensor([[5], [3]])
FUTURE = torch.ones(5, 5, dtype=torch.bool).triu(1)


@pytest.mark.parametrize(
    ("options", "masks"),
    [({}, ()), ({"norm_first": True, "activation": "gelu"}, (FUTURE, PADDING))],
    ids=["plain", "masked"],
)
def test_a_transformer_layer(device, options, masks):
    layer = nn.TransformerEncoderLayer(16, 2, 24, batch_first=True, **options).eval()
    for parameter in layer.parameters():
        parameter.normal_(0, 0.3)
    check(layer, device, torch.randn(2, 5, 16), *masks)


@pytest.mark.parametrize("need_weights", [False, True])
def test_multihead_attention(device, need_weights):
    layer = nn.MultiheadAttention(16, 2, batch_first=True).eval()
    layer.in_proj_bias.normal_()
    check(lambda x: layer(x, x, x, PADDING, need_weights), device, torch.randn(2, 5, 16))


def test_on_the_rtl():
    with tm.open("sim") as device:
        check(nn.Sequential(nn.Conv1d(2, 3, 2), nn.Linear(7, 4)), device, torch.randn(1, 2, 8))


@pytest.mark.parametrize(
    "dtype", [torch.float64, torch.float16, torch.bfloat16, torch.int8], ids=str
)
def test_other_dtypes(device, dtype):
    a, b = torch.randint(-9, 9, (2, 8, 8)).to(dtype)
    assert torch.equal(compiled(lambda a, b: a @ b, device)(a, b), a @ b)
    if dtype == torch.int8:
        assert torch.equal(
            compiled(lambda a, b: torch._int_mm(a, b), device)(a, b), a.int() @ b.int()
        )


def test_int8_precision_is_one_pass(device):
    layer, x = nn.Linear(64, 32), torch.randn(5, 64)
    with device.profile() as profile:
        result = compiled(layer, device, precision="int8")(x)
    assert (profile.passes, profile.macs) == (1, 5 * 64 * 32)
    assert 1e-4 < (result - layer(x)).abs().max() < 0.03


@pytest.mark.filterwarnings("ignore:tilemac leaves")
@pytest.mark.parametrize("grad_mode", [torch.no_grad, torch.enable_grad, torch.inference_mode])
def test_weights_are_uploaded_once_for_all_shapes(device, monkeypatch, grad_mode):
    model = nn.Sequential(nn.Conv1d(256, 256, 1), nn.Flatten(), nn.Linear(256, 256))
    fast, sizes = compiled(model, device, precision="int8"), uploads(device, monkeypatch)
    with grad_mode():
        fast(torch.randn(1, 256, 1))
        assert sum(sizes) > 2 * 256 * 256
        sizes.clear()
        for batch in 1, 2, 3:
            fast(torch.randn(batch, 256, 1))
    assert 0 < sum(sizes) < 256 * 256


def test_a_weight_that_changes_is_uploaded_again(device):
    layer, x = nn.Linear(8, 8), torch.randn(2, 8)
    fast = compiled(layer, device)
    for change in (
        lambda: None,
        lambda: layer.weight.mul_(2),
        lambda: layer.weight.data[3, 4].add_(1),
        lambda: layer.load_state_dict(nn.Linear(8, 8).state_dict(), assign=True),
    ):
        change()
        torch.testing.assert_close(fast(x), layer(x))


def test_a_weight_leaves_the_device_with_its_tensor(device):
    fast, x = compiled(lambda x, w: x @ w, device, precision="int8"), torch.randn(1, 256)
    fast(x, torch.randn(256, 256))
    gc.collect()
    free, weight = device.info()["free_bytes"], torch.randn(256, 256)
    fast(x, weight)
    assert device.info()["free_bytes"] <= free - 256 * 256
    del weight
    gc.collect()
    assert device.info()["free_bytes"] == free


def test_gradients_and_a_warning_for_what_stays_on_the_host(device):
    layers = nn.Sequential(nn.Conv1d(2, 3, 2), nn.Linear(4, 8))

    def loss(x):
        y = layers(x)[None]
        return functional.scaled_dot_product_attention(y, y, y).square().sum()

    x = torch.randn(2, 2, 5)
    with torch.enable_grad():
        expected = torch.autograd.grad(loss(x), layers.parameters())
        with pytest.warns(UserWarning, match=r"on the host: .*aten\.convolution_backward$"):
            gradients = torch.autograd.grad(compiled(loss, device)(x), layers.parameters())
    torch.testing.assert_close(gradients, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_int8_weights_are_multiplied_on_the_device(device, dtype):
    weight, scales = torch.randint(-128, 128, (8, 32), dtype=torch.int8), torch.rand(8).to(dtype)
    x = torch.randn(4, 32).to(dtype)
    with device.profile() as profile:
        result = compiled(lambda x: torch._weight_int8pack_mm(x, weight, scales), device)(x)
    exact = x.double() @ weight.double().T * scales.double()
    torch.testing.assert_close(result, exact.to(dtype), rtol=2 * torch.finfo(dtype).eps, atol=1e-3)
    assert profile.macs >= 4 * 32 * 8


def test_4_bit_weights_warn(device):
    codes = torch.randint(16, (16, 32), dtype=torch.int32)

    def product(x):
        packed = torch._convert_weight_to_int4pack_for_cpu(codes, 1)
        return torch._weight_int4pack_mm_for_cpu(x, packed, 32, torch.ones(1, 16, 2))

    x = torch.randn(4, 32)
    with pytest.warns(UserWarning, match=r"on the host: aten\._weight_int4pack_mm_for_cpu$"):
        torch.testing.assert_close(compiled(product, device)(x), product(x))


class Looping(nn.Module):
    """Dynamo gives up on the whole of a loop that holds something it cannot trace."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(8, 8)])

    def forward(self, x):
        for layer in self.layers:
            x = layer(x).relu()
        return x


def dynamically(layer, **options):
    return quantization.quantize_dynamic(nn.Sequential(layer), **options)


def statically(layer):
    model = quantization.QuantWrapper(layer).eval()
    model.qconfig = quantization.default_qconfig
    quantization.prepare(model, inplace=True)(torch.randn(4, 8))
    return quantization.convert(model)


def bare(operator):
    weights = torch.quantize_per_tensor(torch.randn(8, 8), 0.1, 0, torch.qint8)
    packed = torch.ops.quantized.linear_prepack(weights, None)
    return lambda x: operator(x.relu(), packed, True) + 1


UNTRACED = {
    "dynamic": (lambda: dynamically(nn.Linear(8, 8)), "dynamic.*Linear"),
    "alone": (lambda: dynamically(nn.Linear(8, 8))[0], "dynamic.*Linear"),
    "float16": (lambda: dynamically(nn.Linear(8, 8), dtype=torch.float16), "dynamic.*Linear"),
    "in a loop": (lambda: quantization.quantize_dynamic(Looping()), "dynamic.*Linear"),
    "dynamic LSTM": (
        lambda: quantization.quantize_dynamic(
            nn.Sequential(nn.Unflatten(0, (2, 2)), nn.LSTM(8, 8))
        ),
        "dynamic.*LSTM",
    ),
    "dynamic cell": (lambda: dynamically(nn.GRUCell(8, 8)), "dynamic.*GRUCell"),
    "static": (lambda: statically(nn.Linear(8, 8)), "quantized.*Linear"),
    "static convolution": (
        lambda: statically(nn.Sequential(nn.Unflatten(1, (2, 4)), nn.Conv1d(2, 2, 2))),
        "quantized.*Conv1d",
    ),
    "an operator": (lambda: bare(torch.ops.quantized.linear_dynamic), "quantized.linear_dynamic"),
    "an overload": (lambda: bare(torch.ops.quantized.linear_dynamic.default), "dynamic.default"),
    "float LSTM": (lambda: nn.LSTM(8, 8), "LSTM"),
}


@pytest.mark.parametrize("name", UNTRACED)
def test_a_module_that_is_not_traced_warns_only_under_this_backend(device, name):
    make, named = UNTRACED[name]
    model, x = make(), torch.randn(4, 8)
    fast = torch.compile(model, backend="tilemac", options={"device": device})
    with pytest.warns(UserWarning, match=f"on the host: .*{named}$"):
        result = fast(x)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "tilemac")
        torch.testing.assert_close(result, model(x))
        torch.testing.assert_close(result, torch.compile(model, backend="eager")(x))


def test_the_default_device(monkeypatch):
    monkeypatch.setenv("TILEMAC_DEVICE", "nowhere")
    with pytest.raises(Exception, match="nowhere"):
        torch.compile(nn.Linear(2, 2), backend="tilemac")(torch.ones(2))
    monkeypatch.setenv("TILEMAC_DEVICE", "model")
    layer = nn.Linear(2, 2)
    result = torch.compile(layer, backend="tilemac")(torch.ones(2))
    torch.testing.assert_close(result, layer(torch.ones(2)))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"precison": "int8"}, "and 'precision', not 'precison'"), ({"precision": "int4"}, "'int4'")],
)
def test_a_wrong_option(device, options, message):
    with pytest.raises(Exception, match=message):
        compiled(nn.Linear(2, 2), device, **options)(torch.ones(2))


def test_the_example_on_a_small_gpt2(tmp_path, request, monkeypatch, capsys):
    from tokenizers import Tokenizer, models
    from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

    letters = Tokenizer(models.BPE({chr(code): code for code in range(128)}, []))
    PreTrainedTokenizerFast(tokenizer_object=letters).save_pretrained(tmp_path)
    sizes = {"vocab_size": 128, "n_embd": 16, "n_layer": 1, "n_head": 2, "initializer_range": 1.0}
    GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)).save_pretrained(tmp_path)
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path), "--tokens", "5"])
    names = runpy.run_path(str(request.config.rootpath / "examples" / "torch_distilgpt2.py"))
    assert names["tokens"] == names["expected"]
    assert len(set(names["tokens"])) > 2
