"""Finding out what is at the other end of a transport."""

from dataclasses import fields
from typing import Any, NamedTuple

from tilemac.errors import DeviceNotFound, FirmwareMismatch
from tilemac.transport.base import Transport
from tilemac_spec.config import Config
from tilemac_spec.custom import MAX_UNITS, UnitSpec
from tilemac_spec.registers import HOST, INTERFACE_VERSION, MAGIC_WORD, config_place, unit_registers

#: What many buses return when nothing answers.
ALL_ONES = 0xFFFF_FFFF


class Identity(NamedTuple):
    """What a device's registers say that it is."""

    config: Config
    source_hash: int


def identify(transport: Transport) -> Identity:
    """Read a device's identity. Nothing is written, since it may be someone else's hardware."""
    magic, version = transport.read([HOST["magic"].address, HOST["version"].address])
    if magic == ALL_ONES:
        raise DeviceNotFound(
            f"{transport.uri} reads all ones, so nothing answers there. "
            "Check that the device is powered and programmed."
        )
    if magic != MAGIC_WORD:
        raise DeviceNotFound(
            f"{transport.uri} is not a tilemac: its first register is {magic:#010x}, "
            f"not {MAGIC_WORD:#010x}"
        )
    if version != INTERFACE_VERSION:
        raise FirmwareMismatch(
            f"the gateware of {transport.uri} has interface version {version}, and this driver "
            f"needs {INTERFACE_VERSION}. Rebuild it with this version of tilemac."
        )
    places = {parameter.name: config_place(parameter.name) for parameter in fields(Config)}
    addresses = [HOST[place.register].address for place in places.values()]
    source_hash, *values = transport.read([HOST["source_hash"].address, *addresses])
    parameters: dict[str, Any] = {
        name: place.of(value) for (name, place), value in zip(places.items(), values, strict=True)
    }
    try:
        units = [_unit(transport, place) for place in range(min(parameters["units"], MAX_UNITS))]
        parameters["units"] = units
        return Identity(Config(**parameters), source_hash)
    except (TypeError, ValueError) as error:
        raise FirmwareMismatch(
            f"the gateware of {transport.uri} has a Config that this driver cannot use: {error}"
        ) from None


def _unit(transport: Transport, place: int) -> UnitSpec:
    addresses = [HOST[name].address for name in unit_registers(place)]
    return UnitSpec.from_words(transport.read(addresses))
