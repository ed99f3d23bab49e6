"""The pages' technical terms. in_browser.py tests that each later use links to the definition."""

import re

import pytest

from tilemac.tools.explain.document import WEB

_BOTH = [
    *("host", "device", "cycle", "RTL", "compiler", "command", "array", "weight", "activation"),
    *("bus", "MAC"),
]
TERMS = {
    "page.html": [
        *_BOTH,
        *("register", "driver", "job", "ring", "doorbell", "control block", "firmware", "engine"),
        *("unit", "fence", "interrupt", "scratchpad", "tile", "IR", "accumulator"),
        *("token", "bindings", "RISC-V", "AXI", "beat", "burst", "Amaranth", "Verilog"),
    ],
    "model.html": [
        *_BOTH,
        *("layer", "submission", "vector unit", "load unit", "store unit"),
        *("token", "key-value cache"),
    ],
}


def paragraphs(name):
    main = (WEB / name).read_text("utf-8").partition("<main>")[2]
    found = re.findall(r"<(p|li)\b([^>]*)>(.*?)</\1>", main, re.DOTALL)
    return [(attributes, " ".join(text.split())) for _, attributes, text in found]


@pytest.mark.parametrize("name", TERMS)
def test_each_term_is_defined_in_the_paragraph_that_first_uses_it(name):
    prose = [text for attributes, text in paragraphs(name) if "gpu" not in attributes]
    defined = [
        (term or word, text)
        for text in prose
        for term, word in re.findall(r'<dfn(?: data-term="(.*?)")?>(.*?)</dfn>', text)
    ]
    assert sorted(term for term, _ in defined) == sorted(TERMS[name])
    for term, definition in defined:
        uses = (text for text in prose if re.search(rf"\b{term}s?\b", text, re.IGNORECASE))
        assert next(uses) == definition, term


def test_the_notes_on_gpus_spell_out_their_acronyms():
    notes = [text for attributes, text in paragraphs("page.html") if "gpu" in attributes]
    assert len(notes) == 11
    for note in notes:
        plain = re.sub(r"<code>.*?</code>|\(.*?\)", lambda found: found[0][0], note)
        for word, after in re.findall(r"\b(\w*[A-Z]\w*[A-Z]\w*)\b(..)", plain):
            assert word in ("GPU", "NVIDIA", "PyTorch", "IR") or after in (" (", ", "), note
