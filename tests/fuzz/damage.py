"""Ways to spoil a valid command buffer."""

import copy
import math

from tests.fuzz.generator import BUFFER_BYTES
from tilemac_sim.model import accesses
from tilemac_sim.model.accesses import Space
from tilemac_spec.commands import COMMAND_BYTES, Matmul
from tilemac_spec.custom import MAX_UNITS
from tilemac_spec.encoding import IllegalCommand, check_options, decode, encode, layout, used_bits
from tilemac_spec.floats import NUMBER_BITS, OPERANDS, SOURCE_BITS, WORD_BYTES, FloatVector
from tilemac_spec.memory import PAGE_BYTES
from tilemac_spec.vector import Configure, Custom, Vector

#: Roughly the most cycles that one damaged command may ask for.
MOST_WORK = 20_000


def _set(record, field, value):
    mask = (1 << field.width) - 1 << field.offset
    return record & ~mask | value << field.offset & mask


def _flip_any_bit(generator, command, record):
    return record ^ 1 << generator.rng.randrange(8 * COMMAND_BYTES)


def _flip_used_bit(generator, command, record):
    return record ^ 1 << generator.rng.randrange(used_bits(type(command)))


def _flip_token(generator, command, record):
    field = generator.rng.choice(layout(type(command))[:2])
    return record ^ 1 << field.offset + generator.rng.randrange(field.width)


def _change_field(generator, command, record):
    rng, field = generator.rng, generator.rng.choice(layout(type(command)))
    old = int(getattr(command, field.name))
    return _set(record, field, rng.choice((0, -1, old + 1, old - 1, rng.getrandbits(field.width))))


def _change_opcode(generator, command, record):
    """A Vector and a Custom have the same fields, so only the unit can be wrong."""
    if not isinstance(command, Vector):
        return _flip_used_bit(generator, command, record)
    return record & ~0xFF | Custom.OPCODE + generator.rng.randrange(MAX_UNITS + 1)


def _address_field(command, touched, access):
    """The name of the field that says where one of a command's accesses starts."""
    if isinstance(command, Configure):
        return list(accesses.configure_sources(command))[touched.index(access)]
    if name := {Space.MEMORY: "offset", Space.ACCUMULATORS: "accumulator"}.get(access.space):
        return name
    if isinstance(command, Vector):
        return "offset" if access.writes else ("first", "second")[touched.index(access)]
    return "local" if access.writes else access.space.name.lower().replace("parameter", "bias")


def _address_bits(command, touched, access):
    """The bits that say where an access starts, and by how much they may move it."""
    fields = {field.name: field for field in layout(type(command))}
    if not isinstance(command, FloatVector):
        return fields[_address_field(command, touched, access)], 1
    if access.writes:
        return fields["reduced" if command.reduction and access is touched[-1] else "offset"], 1
    sources = {name: getattr(command, name).source for name in OPERANDS}
    read = [name for name, s in sources.items() if s.in_parameters or s.in_accumulators]
    field = fields[read[touched.index(access)]]
    start = field._replace(offset=field.offset + SOURCE_BITS, width=NUMBER_BITS)
    return start, 1 if access.space is Space.ACCUMULATORS else WORD_BYTES


def _move_to_an_edge(generator, command, record):
    """Slide one access until it ends at, or just past, the end of a memory or of a page."""
    rng = generator.rng
    if not (touched := accesses.of(command, generator.config, generator.bases)):
        return _change_field(generator, command, record)
    access = rng.choice(touched)
    if access.space is Space.MEMORY:
        edge = (access.grid.high // PAGE_BYTES + rng.randint(-8, 8)) * PAGE_BYTES
        if rng.random() < 0.4:
            edge = max(generator.bases) + BUFFER_BYTES
    else:
        edge = generator.sizes[access.space]
    beyond = rng.choice((0, 1, 1, rng.randint(0, access.grid.high - access.grid.low)))
    field, unit = _address_bits(command, touched, access)
    old = record >> field.offset & (1 << field.width) - 1
    return _set(record, field, old - (access.grid.high - edge - beyond) // unit)


def _replace_with_noise(generator, command, record):
    return generator.rng.choice((0, 2**512 - 1, generator.rng.getrandbits(512)))


_DAMAGE = {
    _flip_any_bit: 2,
    _flip_used_bit: 4,
    _flip_token: 4,
    _change_field: 5,
    _change_opcode: 1,
    _move_to_an_edge: 8,
    _replace_with_noise: 0.5,
}


def _is_usable(generator, record):
    """Whether a command is short, and reads nothing on chip that the setup left undefined."""
    try:
        command = decode(record)
        check_options(command, generator.config)
    except IllegalCommand:
        return True
    config = generator.config
    if isinstance(command, Matmul):
        vectors = accesses.activation_vectors(command, config)
        tiles_of_weights = vectors.rows // math.prod(command.pass_shape)
        if vectors.rows + tiles_of_weights * config.rows > MOST_WORK:
            return False
    if isinstance(command, Vector):
        taps = 1 if command.from_accumulators else command.taps_x * command.taps_y
        groups = -(-command.columns // max(1, config.vector_lanes))
        if command.planes * command.rows * groups * (taps + 1) > MOST_WORK:
            return False
    if isinstance(command, FloatVector):
        steps = command.planes * command.rows * -(-command.columns // config.vector_lanes)
        if 3 * steps > MOST_WORK:
            return False
    touched = accesses.of(command, config, generator.bases)
    if any(grid.rows * -(-grid.width // 16) > MOST_WORK for _, grid, _, _ in touched):
        return False
    on_chip = [access for access in touched if access.space is not Space.MEMORY]
    if any(grid.first_beyond(generator.sizes[space]) for space, grid, _, _ in on_chip):
        return True
    return all(
        grid.low in generator.arenas[space] and grid.high - 1 in generator.arenas[space]
        for space, grid, writes, _ in on_chip
        if not writes or space is Space.ACCUMULATORS
    )


def damaged(generator, commands):
    """The encoding of `commands`, with one to three of them spoilt or out of place."""
    rng, commands = generator.rng, copy.copy(commands)
    if rng.random() < 0.1:
        commands.insert(rng.randrange(len(commands)), commands.pop(rng.randrange(len(commands))))
    records = [encode([command]) for command in commands]
    for index in rng.choices(range(len(commands)), k=rng.choice((1, 1, 1, 2, 3))):
        command = commands[index]
        original = int.from_bytes(encode([command]), "little")
        while True:
            (spoil,) = rng.choices(list(_DAMAGE), list(_DAMAGE.values()))
            records[index] = spoil(generator, command, original).to_bytes(COMMAND_BYTES, "little")
            if _is_usable(generator, records[index]):
                break
    return b"".join(records)
