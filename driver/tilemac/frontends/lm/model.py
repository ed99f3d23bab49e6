"""A language model that is loaded on a device."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from ...errors import CompileError
from ...runtime.device import Device
from ...runtime.limits import check_fits_host
from . import files, quantized
from .decoder import Batch, Decoder
from .families import FAMILIES
from .sampling import Sampling, check_count
from .settings import Settings
from .text import Prompt, TextStream, Tokenizer

#: The most tokens of an answer, unless the caller says.
DEFAULT_MAX_TOKENS = 256


class LanguageModel:
    """`tilemac.load_language_model` makes one. Threads may share it."""

    def __init__(self, decoder: Decoder, tokenizer: Tokenizer) -> None:
        self._decoder, self._tokenizer = decoder, tokenizer

    @property
    def device(self) -> Device:
        """The device that holds it."""
        return self._decoder.device

    def encode(self, prompt: Prompt) -> list[int]:
        """The tokens that `generate` reads for a string, or for messages."""
        return self._tokenizer.encode(prompt)

    def logits(self, token_ids: ArrayLike) -> np.ndarray:
        """For each token, the scores of the one after it: float32 [tokens, vocabulary]."""
        ids = np.asarray(token_ids)
        if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
            raise TypeError(f"token_ids must be a list of integers, not {ids.dtype} {ids.shape}")
        self._check(ids.tolist(), 0)
        vocabulary = self._decoder.model.vocabulary
        check_fits_host(8 * ids.size * vocabulary, f"the logits of {ids.size:,} tokens")
        passes = Batch(self._decoder, [ids.tolist()], 0).prefill(all_logits=True)
        return np.concatenate([np.asarray(outputs.logits)[0] for outputs in passes])[-ids.size :]

    def generate(
        self,
        prompt: Prompt,
        max_tokens: int | None = None,
        *,
        temperature: float | None = None,
        top_k: int | None = None,
        seed: int | None = None,
        stop_tokens: Iterable[int | str] | None = None,
    ) -> Iterator[str]:
        """The text after a prompt, a piece for each token as it comes.

        prompt: a string, or messages for the chat template: [{"role": "user", "content": "Hi"}].
        max_tokens: by default 256, or as many as the model's context leaves.
        temperature, top_k, seed: with any of these tokens are sampled; with none, the likeliest.
        stop_tokens: the ids or texts of the tokens that end the text, in place of the model's.
        """
        steps = self._start([prompt], max_tokens, Sampling(temperature, top_k, seed), stop_tokens)
        return (piece or "" for [piece] in steps)

    def generate_batch(
        self,
        prompts: Iterable[Prompt],
        max_tokens: int | None = None,
        *,
        temperature: float | None = None,
        top_k: int | None = None,
        seed: int | None = None,
        stop_tokens: Iterable[int | str] | None = None,
    ) -> Iterator[list[str | None]]:
        """As `generate`, for several at once: a piece for each prompt, None once it has ended."""
        if isinstance(prompts, str):
            raise TypeError("generate_batch takes a list of prompts, and generate takes one")
        return self._start([*prompts], max_tokens, Sampling(temperature, top_k, seed), stop_tokens)

    def __repr__(self) -> str:
        return f"<LanguageModel {type(self._decoder.model).__name__} on {self.device.uri}>"

    def _start(
        self,
        prompts: Sequence[Prompt],
        max_tokens: int | None,
        sampling: Sampling,
        stop_tokens: Iterable[int | str] | None,
    ) -> Iterator[list[str | None]]:
        """Every refusal comes now, and not with the first piece."""
        check_count("max_tokens", max_tokens, 0)
        if not prompts:
            raise ValueError("the list of prompts is empty")
        encoded = list(map(self.encode, prompts))
        if max_tokens is None:
            left = self._decoder.model.context - max(map(len, encoded))
            max_tokens = max(1, min(DEFAULT_MAX_TOKENS, left))
        for ids in encoded:
            self._check(ids, max_tokens)
        batch = Batch(self._decoder, encoded, max_tokens)
        streams = [TextStream(self._tokenizer, ids) for ids in encoded]
        return _decode(batch, streams, max_tokens, sampling, self._stop_ids(stop_tokens))

    def _stop_ids(self, given: Iterable[int | str] | None) -> frozenset[int]:
        if given is None:
            return self._tokenizer.stop_tokens
        tokens = [given] if isinstance(given, str | Integral) else list(given)
        ids = [self._tokenizer.token_id(it) if isinstance(it, str) else it for it in tokens]
        for token in ids:
            if isinstance(token, bool) or not isinstance(token, Integral):
                raise TypeError(f"a stop token is an id or a text, not {token!r}")
        self._check_known(ids)
        return frozenset(ids)

    def _check(self, ids: Sequence[int], more: int) -> None:
        model = self._decoder.model
        if not ids:
            raise ValueError("the prompt is empty; a model needs at least one token")
        if len(ids) + more > model.context:
            raise ValueError(
                f"a prompt of {len(ids):,} tokens{f' and {more:,} more (max_tokens)' * (more > 0)} "
                f"would pass the model's context, which is limited to {model.context:,} tokens"
            )
        self._check_known(ids)

    def _check_known(self, ids: Sequence[int]) -> None:
        vocabulary = self._decoder.model.vocabulary
        if unknown := [token for token in ids if not 0 <= token < vocabulary]:
            raise ValueError(
                f"the token {unknown[0]} is not in the model's vocabulary of {vocabulary:,}"
            )


def _decode(
    batch: Batch, streams: list[TextStream], count: int, sampling: Sampling, stops: frozenset[int]
) -> Iterator[list[str | None]]:
    # Each has its own chances, so that it gives what it would alone.
    generators = [np.random.default_rng(sampling.seed) for _ in streams]
    going = dict(enumerate(streams))
    tokens = np.empty((len(streams), 1), int)
    for number in range(count):
        outputs = batch.advance(tokens) if number else deque(batch.prefill(), maxlen=1).pop()
        if sampling.greedy:
            tokens[:] = np.asarray(outputs.tokens)
        else:
            tokens[:, 0] = list(map(sampling.draw, np.asarray(outputs.logits)[:, 0], generators))
        pieces: list[str | None] = [None] * len(streams)
        for at, stream in list(going.items()):
            if (token := int(tokens[at, 0])) in stops:
                pieces[at] = going.pop(at).rest() or None
            else:
                pieces[at] = stream.add(token) + (stream.rest() if number == count - 1 else "")
        if any(piece is not None for piece in pieces):
            yield pieces
        if not going:
            return


def load(source: str | os.PathLike[str], open_device: Callable[[], Device]) -> LanguageModel:
    """The device is opened last, since a simulator may take minutes to build."""
    path = files.folder_of(source, files.DESCRIPTIONS) / "config.json"
    config = Settings(files.read_json(path), str(path))
    family = FAMILIES[config.choice("model_type", FAMILIES)]
    config.forbid("quantization_config", "pruned_heads", "is_encoder_decoder")
    if not config.flag("is_causal", True):
        config.refuse("is_causal", "true, since a token here sees only those before it")
    folder = files.folder_of(source, files.DESCRIPTIONS + files.WEIGHTS)
    model, weight_bytes = quantized.load(family, config, folder, os.fspath(source))
    if not (device := open_device()).config.float_lanes:
        raise CompileError(
            f"a language model needs float lanes, and {device.uri} has none; use a Config that has "
            "them, such as config='transformer' (--config transformer)"
        )
    return LanguageModel(Decoder(model, weight_bytes, device), Tokenizer(folder))


def parts_of(model: LanguageModel) -> tuple[Decoder, Tokenizer]:
    """What runs a model and what reads its text, for the tools that look inside."""
    return model._decoder, model._tokenizer  # noqa: SLF001


def bound_cycles(model: LanguageModel) -> float:
    """The cycles in which the memory at its peak could give a token's weights, at one byte each."""
    config = model.device.config
    peak = min(config.bus_bytes, config.memory_bits / 8 or config.bus_bytes)
    return model._decoder.weight_bytes / peak  # noqa: SLF001
