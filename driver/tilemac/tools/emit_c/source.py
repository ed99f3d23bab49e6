"""A model's header and source. Its file's names reach them only as escaped strings."""

import math
import re
import zlib

import numpy as np

from tilemac_spec.config import Config

from ...compiler.graph.nodes import DTYPES
from ..ip.c_sources import config_registers, rows
from .edges import Edge, Whole
from .layout import Layout, Place

#: That of `struct tm_model`, as TM_MODEL_FORMAT in tilemac_model.h has it.
FORMAT = 1
#: How each file starts.
BANNER = "/* A model for tilemac, from `tilemac compile --emit c`. Do not edit. */\n"

_NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")
_LONGEST_NAME, _LONGEST_STRING = 40, 1024
#: The driver's prefixes, and C's own headers, which a file on the include path would hide.
_TAKEN = re.compile(
    r"(tm|tilemac)(_.*)?|assert|complex|ctype|errno|features|fenv|float|inttypes|iso646|limits"
    r"|locale|math|memory|setjmp|signal|std[a-z]+|strings?|tgmath|threads|time|[uw]char|wctype"
)
#: No command depends on these.
_IRRELEVANT = ("CONFIG_CONTEXTS", "CONFIG_UNITS")


def name_for(stem: str) -> str:
    """A prefix for C, from a file's name."""
    name = re.sub(r"[^a-z0-9]+", "_", stem.lower()).strip("_")
    if not _NAME.fullmatch(name) or _TAKEN.fullmatch(name):
        name = f"model_{name}"
    return name[:_LONGEST_NAME].rstrip("_")


def check_name(name: str) -> str:
    """A prefix that the user chose."""
    if name_for(name) != name:
        raise ValueError(
            f"--name takes up to {_LONGEST_NAME} lower-case letters, digits and single underscores "
            f"that start with a letter and are no name of C's or tilemac's, such as "
            f"{name_for(name)}, and not {name!r}"
        )
    return name


def string(text: str) -> str:
    """A C string. Octal escapes have a fixed length, and leave no quote, trigraph or comment."""
    data = text.encode(errors="backslashreplace")[:_LONGEST_STRING]
    plain = re.sub(rb"[^\w /.,:;()\[\]+=-]", lambda found: b"\\%03o" % found[0][0], data)
    return f'"{plain.decode()}"'.replace("//", "/\\057")


def dtype_of(edge: Edge) -> np.dtype:
    """The type of the caller's array."""
    return np.dtype(np.int64) if edge.widened else DTYPES[edge.tensor.type]


def files(name: str, model: Whole, layout: Layout, config: Config) -> dict[str, bytes]:
    """NAME.h and NAME.c."""
    texts = {"h": _header(name, model, layout), "c": _source(name, model, layout, config)}
    return {f"{name}.{suffix}": (BANNER + text).encode() for suffix, text in texts.items()}


def _labelled(model: Whole) -> list[tuple[str, Edge]]:
    inputs = [(f"input_{n}", edge) for n, edge in enumerate(model.inputs)]
    return inputs + [(f"output_{n}", edge) for n, edge in enumerate(model.outputs)]


def _signature(name: str, model: Whole) -> str:
    tensors = [
        f"{'const ' * label.startswith('input')}{name}_{label}_t *{label}"
        for label, _ in _labelled(model)
    ]
    parameters = ["struct tm_device *device, void *arena, size_t arena_bytes", *tensors]
    return f"enum tm_result {name}_run(\n    " + ",\n    ".join(parameters) + ")"


def _port(name: str, label: str, edge: Edge, layout: Layout) -> str:
    shape, dtype = edge.tensor.shape, dtype_of(edge)
    values = {
        "NAME": string(edge.name),
        "TYPE": f"TM_{dtype.name.upper()}",
        "RANK": len(shape),
        "SHAPE": f"{{{', '.join(map(str, shape or (1,)))}}}",
        "ELEMENTS": math.prod(shape),
        "SCALE": f"{np.float32(edge.scale):.9e}f",
        "ZERO_POINT": f"({edge.zero_point})",
    }
    if not edge.widened:
        values["OFFSET"] = layout.offsets[edge.tensor.name]
    lines = [f"typedef {'float' if dtype.kind == 'f' else f'{dtype.name}_t'} {name}_{label}_t;"]
    lines += [f"#define {name.upper()}_{label.upper()}_{key} {it}" for key, it in values.items()]
    return "\n".join(lines)


def _header(name: str, model: Whole, layout: Layout) -> str:
    upper = name.upper()
    ports = "\n\n".join(_port(name, label, edge, layout) for label, edge in _labelled(model))
    reset = f"""
/* It has state, which the arena holds. Call this before the first run, and to start again. */
enum tm_result {name}_reset(void *arena, size_t arena_bytes);
"""
    return f"""\
#ifndef TILEMAC_MODEL_{upper}_H
#define TILEMAC_MODEL_{upper}_H

#include "tilemac_model.h"
#include "tilemac_quantize.h"

#if TM_MODEL_FORMAT != {FORMAT}
#error "This model is in format {FORMAT}, and the driver takes another. Compile the model again."
#endif

#ifdef __cplusplus
extern "C" {{
#endif

/* static uint8_t arena[{upper}_ARENA_BYTES] TM_ALIGNED; */
#define {upper}_ARENA_BYTES {layout.arena_bytes}
#define {upper}_IMAGE_BYTES {len(layout.image)}
#define {upper}_HAS_STATE {int(bool(model.states))}
#define {upper}_INPUTS {len(model.inputs)}
#define {upper}_OUTPUTS {len(model.outputs)}

/* A real value is SCALE * (integer - ZERO_POINT), unless SCALE is 0. A tensor that is given at its
 * own OFFSET in the arena is not copied. */
{ports}

extern const struct tm_model {name}_model;
{reset * bool(model.states)}
/* Runs the model, and waits for its outputs. */
{_signature(name, model)};

#ifdef __cplusplus
}}
#endif
#endif
"""


def _tensor(name: str, label: str, edge: Edge, layout: Layout) -> str:
    def macros(*keys: str) -> list[str]:
        return [f"{name}_{label}_{key}".upper() for key in keys]

    fields = [*macros("NAME", "TYPE", "RANK"), f"{label}_shape"]
    fields += macros("ELEMENTS", "SCALE", "ZERO_POINT")
    fields.append("TM_TIES_EVEN" if edge.ties_to_even else "TM_TIES_AWAY")
    fields += [str(layout.offsets[edge.tensor.name]), str(edge.tensor.nbytes)]
    return f"  {{\n{rows(fields)}\n  }},"


def _place(place: Place | None) -> str:
    if place is None or place.memory == "constants":
        return "TM_AT_CONSTANTS" if place else "TM_UNBOUND"
    return f"{'TM_IN_IMAGE+' * (place.memory == 'image')}{place.offset}"


def _bytes(data: bytes) -> str:
    return "\n".join(",".join(map(str, data[n : n + 32])) + "," for n in range(0, len(data), 32))


def _source(name: str, model: Whole, layout: Layout, config: Config) -> str:
    upper, ports = name.upper(), _labelled(model)
    settings = {key: n for key, n in config_registers(config).items() if key not in _IRRELEVANT}
    config_lines = "\n".join(f"    {{TM_HOST_{key}, {n}}}," for key, n in settings.items())
    shapes = "\n".join(
        f"static const uint32_t {label}_shape[] = {upper}_{label.upper()}_SHAPE;"
        for label, _ in ports
    )
    tensors = "\n".join(_tensor(name, label, edge, layout) for label, edge in ports)
    parts = "\n".join(f"    {{{it.commands}, {it.count}, {it.constants}}}," for it in layout.parts)
    slots = "\n".join(f"  {{\n{rows(map(_place, turn))}\n  }}," for turn in layout.slots)
    labels = [label for label, _ in ports]
    inputs, outputs = labels[: len(model.inputs)], labels[len(model.inputs) :]
    reset = f"""
enum tm_result {name}_reset(void *arena, size_t arena_bytes)
{{
    return tm_model_reset(&{name}_model, arena, arena_bytes);
}}
"""
    return f"""\
#include "{name}.h"

static const uint8_t image[{upper}_IMAGE_BYTES] TM_ALIGNED TM_IMAGE_SECTION = {{
{_bytes(layout.image)}
}};

static const struct tm_setting config[] = {{
{config_lines}
}};

{shapes}

static const struct tm_tensor tensors[] = {{
{tensors}
}};

static const struct tm_part parts[] = {{
{parts}
}};

const struct tm_model {name}_model = {{
 .image = image,
 .image_bytes = {upper}_IMAGE_BYTES,
 .id = {zlib.crc32(layout.image + slots.encode()) | 1:#010x}u,
 .config = config,
 .settings = {len(settings)},
 .inputs = tensors,
 .outputs = tensors + {upper}_INPUTS,
 .input_count = {upper}_INPUTS,
 .output_count = {upper}_OUTPUTS,
 .parts = parts,
 .part_count = {len(layout.parts)},
 .arena_bytes = {upper}_ARENA_BYTES,
 .scratch = {layout.scratch},
 .has_state = {upper}_HAS_STATE,
 .slots = {{
{slots}
 }},
}};
{reset * bool(model.states)}
{_signature(name, model)}
{{
    const void *const inputs[] = {{{", ".join(inputs) or "NULL"}}};
    void *const outputs[] = {{{", ".join(outputs) or "NULL"}}};
    return tm_model_run(device, &{name}_model, arena, arena_bytes, inputs, outputs);
}}
"""
