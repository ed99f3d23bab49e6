"""Between text and tokens: the tokenizer, the chat template, and text that comes piece by piece."""

import datetime
import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import tokenizers
from jinja2.sandbox import ImmutableSandboxedEnvironment

from .files import read_json

Messages = Sequence[Mapping[str, Any]]
#: Text as it is, or messages for the chat template.
Prompt = str | Messages

#: What a decoder gives for the bytes of a character that is not complete.
_REPLACEMENT = "\N{REPLACEMENT CHARACTER}"
#: Some tokenizers drop the space before a text's first word, so a few earlier tokens go first.
_LEAD_TOKENS = 4


class Tokenizer:
    """Its files are read when they are first needed, as `logits` needs none."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def encode(self, prompt: Prompt) -> list[int]:
        """A chat template writes the special tokens itself, so they are added only to a string."""
        plain = isinstance(prompt, str)
        text = prompt if isinstance(prompt, str) else self._chat(prompt)
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise ValueError(
                f"the prompt is not valid Unicode at character {error.start}"
            ) from None
        ids = list(self._backend.encode(text, add_special_tokens=plain).ids) if text else []
        if not ids:
            raise ValueError("the prompt is empty; a model needs at least one token to go on from")
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        """Without special tokens."""
        return self._backend.decode(list(ids), skip_special_tokens=True)

    def token_id(self, token: str) -> int:
        """Of a name in the vocabulary, or of text that is one token."""
        if (found := self._backend.token_to_id(token)) is not None:
            return found
        if len(ids := self._backend.encode(token, add_special_tokens=False).ids) != 1:
            raise ValueError(f"the stop token {token!r} is {len(ids)} tokens, and must be one")
        return ids[0]

    @functools.cached_property
    def stop_tokens(self) -> frozenset[int]:
        """Those that end a text, by any of the model's files."""
        found: list[Any] = []
        for name in "config.json", "generation_config.json":
            given = read_json(self._folder / name, optional=True).get("eos_token_id")
            found += given if isinstance(given, list) else [given]
        if end := self._special_tokens.get("eos_token"):
            found.append(self._backend.token_to_id(end))
        return frozenset(token for token in found if isinstance(token, int))

    @functools.cached_property
    def _backend(self) -> Any:
        if not (path := self._folder / "tokenizer.json").is_file():
            raise FileNotFoundError(
                f"{self._folder} has no {path.name}; transformers' save_pretrained() writes one"
            )
        # The padding and truncation of a model's training would change a prompt.
        description = read_json(path) | {"padding": None, "truncation": None}
        try:
            tokenizer = tokenizers.Tokenizer.from_str(json.dumps(description))
            # From 1.0 on, only a compiled tokenizer encodes.
            return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        except Exception as error:  # The library raises plain Exceptions.
            raise ValueError(f"{path} is not a tokenizer: {error}") from None

    @functools.cached_property
    def _options(self) -> dict[str, Any]:
        older = read_json(self._folder / "special_tokens_map.json", optional=True)
        return older | read_json(self._folder / "tokenizer_config.json", optional=True)

    @property
    def _special_tokens(self) -> dict[str, str]:
        named = {key: it for key, it in self._options.items() if key.endswith("_token")}
        texts = {
            key: it.get("content") if isinstance(it, dict) else it for key, it in named.items()
        }
        return {key: text for key, text in texts.items() if isinstance(text, str)}

    def _chat(self, messages: Messages) -> str:
        if not isinstance(messages, list | tuple) or not all(
            isinstance(it, Mapping) and "role" in it and "content" in it for it in messages
        ):
            raise TypeError(
                "a prompt is a string, or a list of messages such as {'role': 'user', 'content': "
                f"'Hi'}}, not {messages!r:.80}"
            )
        if not any(message["content"] for message in messages):
            raise ValueError("the prompt is empty; it needs a message with some content")
        source = self._options.get("chat_template")
        if (path := self._folder / "chat_template.jinja").is_file():
            source = path.read_text("utf-8-sig")
        elif isinstance(source, list):
            named = (it for it in source if isinstance(it, dict) and it.get("name") == "default")
            source = next(named, {}).get("template")
        if not isinstance(source, str):
            raise ValueError(
                f"the model in {self._folder} has no chat template; give it plain text"
            )
        variables = {"messages": messages, "tools": None, "documents": None}
        return _render(source, add_generation_prompt=True, **variables, **self._special_tokens)


def _render(source: str, **variables: Any) -> str:
    """A template comes with a download, so it runs in a sandbox, with transformers' settings."""

    def refuse(message: str) -> NoReturn:
        raise ValueError(message)

    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    sandbox.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
    sandbox.globals.update(raise_exception=refuse, strftime_now=datetime.datetime.now().strftime)
    try:
        return sandbox.from_string(source).render(variables)
    except Exception as error:  # A template's expressions may raise anything.
        raise ValueError(f"the model's chat template failed on these messages: {error}") from None


class TextStream:
    """The text that each new token adds. The library's own stream cannot give what is left over."""

    def __init__(self, tokenizer: Tokenizer, prompt: Sequence[int]) -> None:
        self._decode = tokenizer.decode
        lead = list(prompt[-_LEAD_TOKENS:])
        while self._decode(lead).startswith(_REPLACEMENT):
            del lead[0]
        #: The latest tokens whose text has been given, and those whose text has not.
        self._given, self._held = lead, list[int]()

    def add(self, token: int) -> str:
        """It is empty while a character is not complete."""
        self._held.append(token)
        text = self.rest()
        if not text or text.endswith(_REPLACEMENT):
            return ""
        self._given, self._held = self._held, []
        return text

    def rest(self) -> str:
        """The text of the tokens that are held back."""
        given, whole = self._decode(self._given), self._decode(self._given + self._held)
        return whole[len(given) :] if whole.startswith(given) else self._decode(self._held)
