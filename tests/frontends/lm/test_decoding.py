"""Small models of each family on the device: their numbers, and what a token costs."""

import concurrent.futures
import weakref

import numpy as np
import pytest

import tilemac as tm
from benchmarks.language_models import float_logits, step_without_prompts
from tests.frontends.lm import models
from tests.frontends.lm.models import CONFIGS, CONTEXT, VOCABULARY, text_of
from tilemac.frontends.lm import decoder

IDS = np.random.default_rng(0).integers(3, VOCABULARY, CONTEXT).tolist()
PROMPT = text_of(IDS[:5])


def likeliest(lm, ids, count):
    """The tokens that follow, each from a new pass over all before it."""
    ids = list(ids)
    for _ in range(count):
        ids.append(int(lm.logits(ids)[-1].argmax()))
    return ids[-count:]


def answers(steps):
    return ["".join(filter(None, pieces)) for pieces in zip(*steps, strict=True)]


@pytest.mark.parametrize("family", CONFIGS)
def test_logits_are_near_those_of_float32(loaded, folders, family):
    logits = loaded[family].logits(IDS[:13])
    assert (logits.shape, logits.dtype) == ((13, VOCABULARY), np.float32)
    assert models.error_of(logits, float_logits(folders[family], IDS[:13])) < 0.04


@pytest.mark.parametrize("family", CONFIGS)
def test_greedy_tokens_are_the_arg_max_of_the_logits(loaded, family):
    lm = loaded[family]
    wanted = likeliest(lm, IDS[:5], 8)
    assert len(set(wanted)) > 3
    assert list(lm.generate(PROMPT, 8, stop_tokens=())) == [text_of([it]) for it in wanted]


@pytest.mark.parametrize("family", CONFIGS)
def test_a_token_is_one_submission_and_only_its_id_comes_back(loaded, family):
    pieces = loaded[family].generate(PROMPT, 4, stop_tokens=())
    for _ in range(4):
        with loaded[family].device.profile() as profile:
            next(pieces)
        assert (profile.submissions, profile.bytes_from_device) == (1, 4)
    # The commands and the weights are there by now.
    assert profile.bytes_to_device <= 1024


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_no_bit_depends_on_the_batch_or_on_the_passes(loaded, family):
    lm = loaded[family]
    batch = decoder.Batch(lm._decoder, [IDS[:9], IDS[20:22]], 1)
    [first] = batch.prefill()
    second = batch.advance(np.array([[IDS[9]], [IDS[22]]]))
    found = np.concatenate([np.asarray(first.logits), np.asarray(second.logits)], 1)
    np.testing.assert_array_equal(found, [lm.logits(IDS[:10])[-2:], lm.logits(IDS[20:23])[-2:]])


def test_a_prompt_of_several_passes(lm, folders):
    logits = lm.logits(IDS[:140])
    assert models.error_of(logits[128:], float_logits(folders["llama"], IDS[:140])[128:]) < 0.04
    np.testing.assert_array_equal(logits[:13], lm.logits(IDS[:13]))


def test_a_growing_context_is_compiled_only_as_it_passes_a_length(lm):
    lengths = sorted({decoder.bucket(rows) for rows in range(1, 400)})
    assert lengths == [64, 96, 128, 160, 192, 224, 256, 320, 384, 448]
    batch = decoder.Batch(lm._decoder, [IDS[:62]], 6)
    list(batch.prefill())
    before = set(lm._decoder._loaded)
    found = [np.asarray(batch.advance(np.array([[it]])).logits)[0, 0] for it in IDS[62:68]]
    assert [(it.tokens, it.length) for it in set(lm._decoder._loaded) - before] == [(1, 96)]
    np.testing.assert_array_equal(found, lm.logits(IDS[:140])[62:68])


def test_a_batch_gives_each_prompt_its_own_text_in_one_submission_a_step(lm):
    prompts = [PROMPT, "w9"]
    with lm.device.profile() as profile:
        steps = list(lm.generate_batch(prompts, 6, stop_tokens=()))
    assert (profile.submissions, profile.bytes_from_device) == (6, 6 * 8)
    assert answers(steps) == ["".join(lm.generate(it, 6, stop_tokens=())) for it in prompts]


def test_a_prompt_that_has_ended_gives_none(lm):
    first, second = likeliest(lm, IDS[:5], 6), likeliest(lm, [9], 6)
    at = next(at for at in range(1, 6) if first[at] not in second + first[:at])
    steps = list(lm.generate_batch([PROMPT, "w9"], 6, stop_tokens=[first[at]]))
    assert [it for it, _ in steps] == [text_of([it]) for it in first[:at]] + [None] * (6 - at)
    assert answers(steps)[1] == text_of(second)


def test_stop_tokens(lm, monkeypatch):
    ids = likeliest(lm, IDS[:5], 4)
    assert ids[3] not in ids[:3]
    for stop in [ids[3]], [models.WORDS[ids[3]]], np.int64(ids[3]), text_of(ids[3:]):
        assert "".join(lm.generate(PROMPT, 8, stop_tokens=stop)) == text_of(ids[:3])
    assert list(lm.generate(PROMPT, 8, stop_tokens=ids[:1])) == []
    monkeypatch.setattr(lm._tokenizer, "stop_tokens", {ids[3]})
    assert "".join(lm.generate(PROMPT)) == text_of(ids[:3])


def test_messages_go_through_the_chat_template(lm):
    answer = "".join(lm.generate([{"role": "user", "content": "w7 w8"}], 3, stop_tokens=()))
    assert answer == text_of(likeliest(lm, [models.START, 4, 7, 8, 5], 3))


def test_sampling(lm):
    def sampled(prompt=PROMPT, **options):
        return "".join(lm.generate(prompt, 3, stop_tokens=(), **options))

    greedy = sampled()
    assert sampled(temperature=0, seed=1) == sampled(top_k=1) == sampled(temperature=1e-9) == greedy
    assert len({greedy, sampled(seed=1), sampled(seed=2), sampled(seed=1, temperature=9)}) == 4
    steps = lm.generate_batch([PROMPT, "w9"], 3, stop_tokens=(), seed=1)
    assert answers(steps) == [sampled(seed=1), sampled("w9", seed=1)]
    firsts = {next(lm.generate(PROMPT, 1, top_k=2, seed=it, stop_tokens=())) for it in range(6)}
    assert firsts == {text_of([it]) for it in np.argsort(-lm.logits(IDS[:5])[-1])[:2]}


def test_answers_may_take_turns_and_threads(lm):
    prompts = PROMPT, "w9", "w10 w11"
    alone = [list(lm.generate(it, 4, stop_tokens=())) for it in prompts]
    turns = zip(*(lm.generate(it, 4, stop_tokens=()) for it in prompts), strict=True)
    assert list(map(list, zip(*turns, strict=True))) == alone
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda it: list(lm.generate(it, 4, stop_tokens=())), prompts, timeout=300)
        assert list(found) == alone


def test_a_cache_goes_when_its_answer_is_abandoned(lm):
    batch = decoder.Batch(lm._decoder, [IDS[:5]], 1)
    list(batch.prefill())
    cache = weakref.ref(batch._state)
    del batch
    assert cache() is None


def test_an_answer_ends_with_the_models_context(lm, monkeypatch):
    monkeypatch.setattr(lm._decoder.model, "context", 8)
    assert len(list(lm.generate(PROMPT, stop_tokens=()))) == 3
    assert list(lm.generate(PROMPT, 0)) == []


def test_the_rtl_gives_the_models_bits_and_cycles_that_no_value_changes(lm, folders, load):
    def two_passes(lm):
        batch = decoder.Batch(lm._decoder, [IDS[:3]], 1)
        [first] = batch.prefill()
        with lm.device.profile() as profile:
            second = batch.advance(np.array([IDS[3:4]]))
            lm.device.synchronize()
        return [np.asarray(it).tobytes() for it in (*first, *second)], profile.cycles

    with tm.open("sim", config="transformer") as device:
        outputs, cycles = two_passes(on_rtl := load(folders["llama"], device))
        assert outputs == two_passes(lm)[0]
        assert step_without_prompts(on_rtl, [IDS[:3]]).cycles == pytest.approx(cycles, rel=0.002)
