"""Tokenizers, chat templates, text that comes in pieces, and the choice of a token by chance."""

import numpy as np
import pytest

from tests.frontends.lm import models
from tilemac.frontends.lm.sampling import Sampling
from tilemac.frontends.lm.text import TextStream, Tokenizer

HI = [{"role": "user", "content": "w7"}]


def with_template(folder, template):
    models.change_json(folder / "tokenizer_config.json", chat_template=template)
    return Tokenizer(folder)


def test_only_messages_go_through_the_template(folder):
    tokenizer = Tokenizer(folder)
    assert tokenizer.encode("w7 w8") == [7, 8]
    assert tokenizer.encode([{"role": "system", "content": "w6"}, *HI]) == [1, 3, 6, 4, 7, 5]
    assert tokenizer.encode([{"role": "user", "content": "{{ 'w9' }}"}]) == [1, 4, 2, 2, 2, 5]


def test_where_a_template_may_be(folder):
    named = [{"name": "tools", "template": "w8"}, {"name": "default", "template": "w9"}]
    assert with_template(folder, named).encode(HI) == [9]
    (folder / "chat_template.jinja").write_text("w10 {{ messages[0].content }}")
    assert Tokenizer(folder).encode(HI) == [10, 7]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (None, "has no chat template"),
        (["w9"], "has no chat template"),
        ("{{ raise_exception('roles must alternate') }}", "failed .*: roles must alternate"),
        ("{% if %}", "chat template failed"),
        ("{{ messages.clear() }}", "chat template failed .* unsafe"),
    ],
)
def test_a_template_that_fails(folder, template, message):
    with pytest.raises(ValueError, match=message):
        with_template(folder, template).encode(HI)


def test_the_end_of_a_text_is_named_by_any_file(folder):
    models.write_json(folder / "generation_config.json", {"eos_token_id": [7, 8]})
    models.change_json(folder / "tokenizer_config.json", eos_token={"content": "w9"})
    assert Tokenizer(folder).stop_tokens == {models.END, 7, 8, 9}


def test_a_piece_is_empty_until_its_character_is_complete(tmp_path):
    vocabulary = ["</s>", "<s>", *(f"<0x{byte:02X}>" for byte in range(256)), "a", "b"]
    numbers = {token: number for number, token in enumerate(vocabulary)}
    model = {"type": "BPE", "vocab": numbers, "merges": [], "byte_fallback": True}
    decoder = {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]}
    models.write_tokenizer(tmp_path, model, decoder=decoder)
    tokenizer = Tokenizer(tmp_path)
    stream = TextStream(tokenizer, tokenizer.encode("€€"))
    assert list(map(stream.add, tokenizer.encode("a€<s>éb"))) == [
        "a",
        "",
        "",
        "€",
        "",
        "",
        "é",
        "b",
    ]
    assert stream.add(tokenizer.encode("é")[0]) == ""
    assert stream.rest() == "\N{REPLACEMENT CHARACTER}"


@pytest.mark.parametrize(
    ("options", "chances"),
    [
        ({"seed": 0}, [1, 4, 2, 3]),
        ({"temperature": 0.5}, [1, 16, 4, 9]),
        ({"top_k": 2}, [0, 4, 0, 3]),
        ({"top_k": 99, "temperature": 1e9}, [1, 1, 1, 1]),
    ],
)
def test_tokens_are_drawn_by_their_chances(rng, options, chances):
    logits, sampling = np.log(np.float32([1, 4, 2, 3])) + 200, Sampling(**options)
    counts = np.bincount([sampling.draw(logits, rng) for _ in range(2000)], minlength=4)
    np.testing.assert_allclose(counts / 2000, np.divide(chances, sum(chances)), atol=0.03)
