"""`tilemac generate`."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tilemac
from tilemac_build import progress

from . import link_report, report
from .options import ConfigOption, DeviceOption, JsonOption, parse_config

if TYPE_CHECKING:
    from ..runtime.device import Device
    from ..runtime.profiling.profile import Profile
    from ..tools.link_time import CallLog, Calls

#: A model's text may hold these, but nothing else that a terminal would obey.
_CONTROLS = {
    code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code not in b"\t\n"
}


def generate(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A name on Hugging Face, or a folder.")
    ],
    prompt: Annotated[str, typer.Argument(metavar="PROMPT", help="The text to go on from.")],
    chat: Annotated[
        bool, typer.Option("--chat", help="Send the prompt as a message, by the chat template.")
    ] = False,
    system: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A system message. It implies --chat.")
    ] = None,
    max_tokens: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The most new tokens; by default 256.")
    ] = None,
    temperature: Annotated[
        float | None, typer.Option(min=0, metavar="T", help="Sample at this temperature.")
    ] = None,
    top_k: Annotated[
        int | None, typer.Option(min=1, metavar="K", help="Sample from the K likeliest tokens.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, metavar="N", help="Sample repeatably.")] = None,
    stop: Annotated[
        list[str] | None,
        typer.Option(metavar="TOKEN", help="End at this, not the model's own. May be repeated."),
    ] = None,
    device: DeviceOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Generate text with a language model, by default on the transformer preset."""
    from ..loading import language_models
    from ..runtime.opening import open_with_float_lanes
    from ..tools.link_time import CallLog

    if not prompt:
        raise ValueError("the prompt is empty; a model needs at least one token to go on from")
    messages = [{"role": "system", "content": system}] * (system is not None)
    asked = [*messages, {"role": "user", "content": prompt}] if chat or messages else prompt
    wanted, log = parse_config(config), CallLog()
    with contextlib.ExitStack() as stack:

        def opened() -> "Device":
            with log.opening():
                if wanted:
                    return stack.enter_context(tilemac.open(device, config=wanted))
                return stack.enter_context(open_with_float_lanes(device))

        lm = language_models().load(model, opened)
        sampling = {"temperature": temperature, "top_k": top_k, "seed": seed}
        pieces = lm.generate(asked, max_tokens, stop_tokens=stop or None, **sampling)
        profiles: list[Profile] = []
        calls: list[Calls] = []
        texts: list[str] = []
        for piece in _measured(pieces, lm.device, log, profiles, calls):
            if not (texts or as_json):
                # A progress bar would wipe out the line that the text has reached.
                stack.enter_context(progress.hidden())
            texts.append(piece)
            if not as_json:
                print(
                    piece.translate(_CONTROLS) if sys.stdout.isatty() else piece, end="", flush=True
                )
        result = {
            "model": model,
            "uri": lm.device.uri,
            "text": "".join(texts),
            "prompt_tokens": len(lm.encode(asked)),
            "tokens": len(profiles),
            **_costs(profiles, language_models().bound_cycles(lm)),
            # The second token brings the program for decoding.
            "links": link_report.rates(log, calls[:2], calls[2:], "tokens"),
        }
    report.show(
        result, f"\n\n{_summary(result)}{link_report.text(result['links'], 'tokens')}", as_json
    )


def _measured(
    pieces: Iterator[str],
    device: "Device",
    log: "CallLog",
    profiles: list["Profile"],
    calls: list["Calls"],
) -> Iterator[str]:
    """The pieces. Each token's profile and calls are added to the lists, a stop token's too."""
    while True:
        with device.profile() as profile, log.noting() as noted:
            piece = next(pieces, None)
        if profile.submissions:
            profiles.append(profile)
            calls.append(noted)
        if piece is None:
            return
        yield piece


def _costs(profiles: Sequence["Profile"], bound: float) -> dict[str, Any]:
    """The prompt gives the first token, so only the later ones are decoded."""
    first, *decoded = profiles

    def mean(name: str) -> float | None:
        counts = [getattr(profile, name) for profile in decoded]
        return sum(counts) / len(counts) if counts and None not in counts else None

    cycles = mean("cycles")
    return {
        "prompt_cycles": first.cycles,
        "prompt_utilization": first.utilization,
        "cycles_per_token": cycles,
        "estimated_cycles_per_token": mean("estimated_cycles"),
        "bound_cycles_per_token": bound,
        "share_of_bound": cycles and bound / cycles,
        "submissions_per_token": mean("submissions"),
        "bytes_from_device_per_token": mean("bytes_from_device"),
    }


def _summary(result: dict[str, Any]) -> str:
    read = f"{result['prompt_tokens']:,} token{'s' * (result['prompt_tokens'] > 1)}"
    text = f"{read} in and {result['tokens']:,} out, on {result['uri']}"
    if cycles := result["cycles_per_token"]:
        return f"{text}: {cycles:,.0f} cycles a token, {result['share_of_bound']:.1%} of the bound"
    if cycles := result["estimated_cycles_per_token"]:
        return (
            f"{text}, which measures no cycles: an estimated {cycles:,.0f} cycles a token, which "
            f"would be {result['bound_cycles_per_token'] / cycles:.1%} of the bound"
        )
    return f"{text}: the prompt gave the only token, so there are no cycles a token to report"
