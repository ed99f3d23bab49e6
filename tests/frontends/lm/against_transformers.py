"""Each family against transformers. `make test-torch` runs this, so `make test` needs no torch."""

import numpy as np
import pytest
import torch
import transformers

from benchmarks.language_models import float_logits
from tests.frontends.lm import models

IDS = np.random.default_rng(0).integers(3, models.VOCABULARY, 30).tolist()
LLAMA3 = {"rope_type": "llama3", "factor": 4.0, "original_max_position_embeddings": 64}
LLAMA3 |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "rope_theta": 500.0}
OPTIONS = [
    ("llama", {}),
    ("llama", {"num_key_value_heads": 4, "head_dim": 12, "tie_word_embeddings": True}),
    ("llama", {"num_key_value_heads": 1, "attention_bias": True, "mlp_bias": True}),
    ("llama", {"rope_parameters": LLAMA3, "rms_norm_eps": 0.01, "hidden_act": "gelu"}),
    ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 3.0, "rope_theta": 90.0}}),
    ("gpt2", {}),
    ("gpt2", {"n_inner": None, "tie_word_embeddings": True, "activation_function": "relu"}),
    ("gpt2", {"scale_attn_weights": False, "activation_function": "gelu_pytorch_tanh"}),
    ("gpt2", {"scale_attn_by_inverse_layer_idx": True, "layer_norm_epsilon": 0.01}),
    ("gpt2", {"reorder_and_upcast_attn": True}),
    ("gpt_neox", {}),
    ("gpt_neox", {"rotary_pct": 1.0, "rotary_emb_base": 90, "use_parallel_residual": False}),
    ("gpt_neox", {"attention_bias": False, "tie_word_embeddings": True, "hidden_act": "gelu_fast"}),
]


def check(folder, load, device):
    """The family's NumPy is transformers' in float32, and the device is near that."""
    theirs = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    with torch.no_grad():
        wanted = theirs.eval()(torch.tensor([IDS])).logits[0].numpy()
    assert models.error_of(float_logits(folder, IDS), wanted) < 1e-5
    assert models.error_of(load(folder, device).logits(IDS), wanted) < 0.05


@pytest.mark.parametrize(("family", "options"), OPTIONS, ids=lambda it: "".join(map(str, it)))
def test_a_model_that_transformers_saves(tmp_path, load, device, family, options):
    torch.manual_seed(0)
    sizes = models.CONFIGS[family] | {"vocab_size": models.VOCABULARY}
    config = transformers.AutoConfig.for_model(family, **sizes | options)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, parameter.ndim == 1 and name.endswith("weight"), 0.2)
    model.save_pretrained(tmp_path, max_shard_size="50KB")
    check(tmp_path, load, device)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        *((family, {}) for family in models.CONFIGS),
        ("llama", {"rope_theta": 90.0, "rope_scaling": {"type": "linear", "factor": 2.0}}),
        ("gpt_neox", {"rotary_pct": 0.5, "rotary_emb_base": 90}),
    ],
)
def test_the_other_tests_models_and_older_options(tmp_path, load, device, family, options):
    check(models.write_model(tmp_path, family, **options), load, device)


def test_a_chat_template(folder, load, device):
    (folder / "chat_template.jinja").write_text(
        "{{ bos_token }}\n{% for message in messages %}\n  {% if loop.index > 2 %}{% break %}"
        "{% endif %}\n{{ message.content | trim }} w4\n{% endfor %}\n"
        "{% if add_generation_prompt and not tools %}w5{% endif %}"
    )
    messages = [{"role": "user", "content": f" w{number} "} for number in (7, 8, 9)]
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    wanted = theirs.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    assert load(folder, device).encode(messages) == wanted == [1, 7, 4, 8, 4, 5]
