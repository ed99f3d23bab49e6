"""The C that is generated for an export: its firmware, and what the driver checks and fills in."""

import dataclasses
import textwrap
from collections.abc import Iterable

from tilemac_fw.image import Image
from tilemac_spec.commands import Command
from tilemac_spec.config import Config
from tilemac_spec.encoding import COMMANDS, layout
from tilemac_spec.registers import config_values


def rows(items: Iterable[str]) -> str:
    """An initialiser's items, in indented lines."""
    text = " ".join(f"{item}," for item in items)
    return textwrap.fill(text, 100, initial_indent="    ", subsequent_indent="    ")


def config_registers(config: Config) -> dict[str, int]:
    """What the registers of this Config hold, by their names in C, less TM_HOST_."""
    values = config_values(config)
    return {name.upper(): n for name, n in values.items() if name.startswith("config_")}


def firmware_source(image: Image) -> str:
    """The text of tilemac_firmware.c."""
    return (
        "/* The control core's program. Generated: do not edit.\n"
        " * SPDX-License-Identifier: Apache-2.0\n */\n"
        '#include "tilemac_driver.h"\n\n'
        "const uint32_t tm_firmware[TM_FIRMWARE_WORDS] = {\n"
        f"{rows(f'{word:#010x}' for word in image.words)}\n}};\n"
    )


def export_header(config: Config, image: Image, version: int, source_hash: int) -> str:
    """The text of tilemac_export.h."""
    settings = "".join(f"    {{TM_HOST_{n}, TM_{n}}}, \\\n" for n in config_registers(config))
    defaults = "".join(
        f"#define TM_{kind.__name__.upper()}_DEFAULTS {{{{{', '.join(map(str, _blank(kind)))}}}}}\n"
        for kind in COMMANDS.values()
    )
    return f"""\
/* What the driver knows of this export, beside tilemac.h. Generated: do not edit. */
#ifndef TILEMAC_EXPORT_H
#define TILEMAC_EXPORT_H

/* The format of the folder, and the hash that the register `source_hash` holds. */
#define TM_EXPORT_VERSION {version}
#define TM_EXPORT_SOURCE_HASH {source_hash:#010x}u

/* The firmware's length, and the address at which its code ends. */
#define TM_FIRMWARE_WORDS {len(image.words)}
#define TM_FIRMWARE_CODE_LIMIT {image.code_limit:#x}

/* The Config, as an array of struct tm_setting. */
#define TM_EXPORT_SETTINGS {{ \\
{settings}}}

/* Each kind of struct tm_command, with its opcode and its fields' defaults. */
{defaults}
#endif
"""


def _blank(kind: type[Command]) -> bytes:
    """A command in which each field that has no default is 0, less its last zeros."""
    record = kind.OPCODE
    defaults = {field.name: field.default for field in dataclasses.fields(kind)}
    for field in layout(kind):
        if (default := defaults[field.name]) is not dataclasses.MISSING:
            record |= int(default) % (1 << field.width) << field.offset
    return record.to_bytes(-(-record.bit_length() // 8), "little")
