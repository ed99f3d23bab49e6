"""A model's folder: the forms that it takes, the cache of its weights, and all that is refused."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import tilemac as tm
from benchmarks.language_models import float_logits
from tests.frontends.lm import models
from tests.frontends.lm.models import CONTEXT, tensors_of
from tilemac.frontends.lm import files, quantized

IDS = [5, 17, 3, 40]
LAST = "model.layers.1.mlp.down_proj.weight"


def write_shards(folder, tensors):
    (folder / "model.safetensors").unlink()
    homes = {name: f"model-{at % 2 + 1}-of-2.safetensors" for at, name in enumerate(tensors)}
    for home in set(homes.values()):
        save_file({name: it for name, it in tensors.items() if homes[name] == home}, folder / home)
    models.write_json(folder / "model.safetensors.index.json", {"weight_map": homes})


def test_shards_of_half_precision_and_no_tokenizer(folder, load, device):
    wanted, dtypes = float_logits(folder, IDS), itertools.cycle([np.float16, ml_dtypes.bfloat16])
    write_shards(
        folder, {name: it.astype(next(dtypes)) for name, it in tensors_of("llama").items()}
    )
    (folder / "tokenizer.json").unlink()
    assert models.error_of(load(folder, device).logits(IDS), wanted) < 0.04


def test_a_few_huge_channels_drown_no_others(folder, load, device):
    """A norm's small weight meets a large row. In the head, a large one meets a flat row."""
    tensors = tensors_of("llama")
    tensors["model.layers.0.post_attention_layernorm.weight"][0] /= 300
    for name in "gate", "up":
        tensors[f"model.layers.0.mlp.{name}_proj.weight"][:, 0] *= 300
    tensors["model.norm.weight"][1] *= 300
    tensors["lm_head.weight"][:, 1] = tensors["lm_head.weight"][:, 1] / 300 + 3
    save_file(tensors, folder / "model.safetensors")
    both = load(folder, device).logits(IDS), float_logits(folder, IDS)
    assert models.error_of(*(it - it.mean(1, keepdims=True) for it in both)) < 0.04


def test_an_embedding_with_a_nan(folder, load, device):
    tensors = tensors_of("llama")
    tensors["model.embed_tokens.weight"][17, 3] = np.nan
    save_file(tensors, folder / "model.safetensors")
    with pytest.raises(ValueError, match="embedding of token 17 has an infinity or a NaN"):
        load(folder, device).logits(IDS)


def test_weights_are_quantised_once_for_the_files_as_they_are(
    folder, device, empty_cache, monkeypatch, cli
):
    runs, finish = [], quantized._Quantizer.finish
    monkeypatch.setattr(quantized._Quantizer, "finish", lambda it: runs.append(1) or finish(it))

    def head():
        lm = tm.load_language_model(folder, device=device)
        return lm._decoder.model.lm_head.weights.values.tobytes()

    assert (first := head()) == head()
    assert len(runs) == 1
    assert "int8 weights" in cli("cache", "list").out
    save_file(tensors_of("llama", seed=1), folder / "model.safetensors")
    assert head() != first
    models.change_json(folder / "config.json", tie_word_embeddings=True)
    assert (tied := head()) == head()
    assert len(runs) == 3
    for entry in empty_cache.rglob("weights.safetensors"):
        entry.write_bytes(entry.read_bytes()[:100])
    assert head() == tied


def test_a_name_fetches_its_weights_only_once_its_config_is_accepted(
    folder, load, device, monkeypatch
):
    asked = []

    def download(name, allow_patterns, **_):
        asked.append((name, "model.safetensors" in allow_patterns))
        return folder

    monkeypatch.setattr(files, "snapshot_download", download)
    assert load("maker/small", device).encode("w9") == [9]
    models.change_json(folder / "config.json", model_type="mamba")
    with pytest.raises(ValueError, match="mamba"):
        load("maker/other", device)
    assert asked == [("maker/small", False), ("maker/small", True), ("maker/other", False)]


def test_a_name_that_gives_nothing(folder, load, device, monkeypatch):
    def download(*_, **__):
        raise RuntimeError("404: not found")

    monkeypatch.setattr(files, "snapshot_download", download)
    with pytest.raises(tm.TilemacError, match=r"no folder maker/none, and Hugging Face .* 404"):
        load("maker/none", device)
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        load(folder / "none", device)
    with pytest.raises(NotADirectoryError, match="name the folder"):
        load(folder / "config.json", device)


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("llama", {"model_type": "mamba"}, '"mamba" is not implemented; .* llama, gpt2, gpt_neox'),
        ("llama", {"is_causal": False}, "is_causal = false must be true"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor = 0.5 must be 1"),
        ("llama", {"head_dim": 10**13}, "is too large"),
        ("llama", {"rope_theta": 10**400}, "must be a number"),
        ("llama", {"model_type": None}, "gives no model_type"),
        ("llama", {"hidden_act": "mish"}, 'hidden_act = "mish" is not implemented'),
        ("llama", {"rope_scaling": {"rope_type": "yarn"}}, 'rope_type = "yarn" is not implemented'),
        ("llama", {"rope_parameters": {"rope_type": "dynamic"}}, '"dynamic" is not implemented'),
        ("llama", {"rope_parameters": {"partial_rotary_factor": 0.5}}, "0.5 must be 1 in this"),
        ("llama", {"sliding_window": 64}, "sliding_window = 64 is not implemented"),
        ("llama", {"quantization_config": {"bits": 4}}, "quantization_config .* not implemented"),
        ("llama", {"num_key_value_heads": 3}, "num_key_value_heads = 3 must be a divisor of 4"),
        ("llama", {"hidden_size": "32"}, 'hidden_size = "32" must be a size'),
        ("llama", {"intermediate_size": 64}, r"has shape \(80, 32\); config.json implies \(64, 32"),
        ("llama", {"num_hidden_layers": 10**9}, "have no model.layers.2.self_attn.q_proj.weight"),
        ("gpt2", {"add_cross_attention": True}, "add_cross_attention = true is not implemented"),
        ("gpt2", {"activation_function": "tanh"}, '"tanh" is not implemented'),
        ("gpt2", {"n_layer": 10**9}, "have no transformer.h.2.attn.c_attn"),
        ("gpt_neox", {"rotary_pct": 0.2}, "cannot turn 3 of a head's 16 values in pairs"),
    ],
)
def test_a_config_that_is_refused(tmp_path, load, device, family, options, message):
    with pytest.raises(ValueError, match=message):
        load(models.write_model(tmp_path, family, **options), device)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.safetensors", None, "has no weights file model.safetensors"),
        ("model.safetensors", lambda it: it[:-1], "model.safetensors is truncated or damaged"),
        ("model.safetensors", lambda it: it[:50], "model.safetensors is truncated or damaged"),
        ("model.safetensors", lambda it: b"", "model.safetensors is truncated or damaged"),
        ("model.safetensors", lambda it: b"version https://git-lfs.github", "Git LFS pointer"),
        ("model.safetensors", lambda it: it[:-4] + b"\xff" * 4, "an infinity or a NaN in"),
        ("config.json", None, "has no config.json"),
        ("config.json", lambda it: it[:-9], "config.json is not valid JSON"),
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("tokenizer.json", lambda it: b"{}", "tokenizer.json is not a tokenizer"),
    ],
)
def test_a_file_that_is_missing_or_damaged(folder, load, device, name, change, message):
    path = folder / name
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(ValueError if change else FileNotFoundError, match=message):
        load(folder, device).generate("w9")


def test_shards_that_are_wrong(folder, load, device):
    write_shards(folder, tensors_of("llama") | {LAST: np.zeros((32, 80), np.int8)})
    with pytest.raises(ValueError, match=f"{LAST} is I8; tilemac reads BF16, F16, F32"):
        load(folder, device)
    (folder / "model-2-of-2.safetensors").unlink()
    with pytest.raises(FileNotFoundError, match=r"model-2-of-2\.safetensors is missing"):
        load(folder, device)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda lm: lm.generate(""), ValueError, "the prompt is empty"),
        (lambda lm: lm.generate(" "), ValueError, "the prompt is empty"),
        (lambda lm: lm.generate([]), ValueError, "the prompt is empty"),
        (lambda lm: lm.generate([{"role": "user", "content": ""}]), ValueError, "prompt is empty"),
        (lambda lm: lm.generate_batch(["w9", ""]), ValueError, "the prompt is empty"),
        (lambda lm: lm.generate_batch([]), ValueError, "the list of prompts is empty"),
        (lambda lm: lm.logits([]), ValueError, "the prompt is empty"),
        (lambda lm: lm.generate("w9 " * 201), ValueError, "201 tokens.* limited to 200 tokens"),
        (lambda lm: lm.generate("w9", CONTEXT), ValueError, r"200 more \(max_tokens\) would pass"),
        (lambda lm: lm.logits([9] * 201), ValueError, "201 tokens would pass the model's context"),
        (lambda lm: lm.logits([96]), ValueError, "token 96 is not in the model's vocabulary"),
        (lambda lm: lm.logits([-1]), ValueError, "token -1 is not in the model's vocabulary"),
        (lambda lm: lm.logits([[9]]), TypeError, "must be a list of integers"),
        (lambda lm: lm.generate("\udc80"), ValueError, "not valid Unicode"),
        (lambda lm: lm.generate(["w9"]), TypeError, "a string, or a list of messages"),
        (lambda lm: lm.generate_batch("w9"), TypeError, "takes a list of prompts"),
        (lambda lm: lm.generate("w9", -1), ValueError, "max_tokens must be at least 0"),
        (lambda lm: lm.generate("w9", 2.5), TypeError, "max_tokens must be a whole number"),
        (lambda lm: lm.generate("w9", top_k=0), ValueError, "top_k must be at least 1"),
        (lambda lm: lm.generate("w9", temperature=np.nan), ValueError, "must be finite"),
        (lambda lm: lm.generate("w9", stop_tokens=["w3 w4"]), ValueError, "is 2 tokens"),
        (lambda lm: lm.generate("w9", stop_tokens=[96]), ValueError, "96 is not in the model's"),
        (lambda lm: lm.generate("w9", stop_tokens=[None]), TypeError, "a stop token"),
    ],
)
def test_a_call_is_refused_before_any_work(lm, call, error, message):
    with lm.device.profile() as profile, pytest.raises(error, match=message):
        call(lm)
    assert profile.submissions == 0


def test_a_device_that_is_too_small(folder, load):
    models.change_json(folder / "config.json", max_position_embeddings=10**6)
    with tm.open("model?memory=1MiB", config="transformer") as device:
        lm = load(folder, device)
        with pytest.raises(tm.OutOfDeviceMemory, match=r"a context of 20,016 tokens needs .* keys"):
            lm.generate("w9", 20_000)
        with pytest.raises(tm.OutOfDeviceMemory, match="for each of 40 prompts"):
            lm.generate_batch(["w9"] * 40, 500)
    with tm.open("model?memory=16KiB", config="transformer") as device:
        with pytest.raises(tm.OutOfDeviceMemory, match="the model's weights take 24,576 bytes"):
            load(folder, device)


def test_a_device_without_float_lanes(folder, load):
    with tm.open("model") as device, pytest.raises(tm.CompileError, match="needs float lanes"):
        load(folder, device)
