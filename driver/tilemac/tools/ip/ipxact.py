"""The block as an IP-XACT component, in IEEE 1685-2014.

PeakRDL can make the memory map from SystemRDL, but not the buses or the ports, and a base install
would then need its compiled parser.
"""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tilemac_spec.memory import ADDRESS_BITS
from tilemac_spec.registers import HOST_RAM_BASE, RAM_BYTES

from .ports import WIRES, Port
from .registers import RAM_DOC, Word

_NAMESPACE = "http://www.accellera.org/XMLSchema/IPXACT/1685-2014"
#: Each interface's vendor, library, bus and version.
_BUSES = {
    "s_axi": ("amba.com", "AMBA4", "AXI4-Lite", "r0p0"),
    "m_axi": ("amba.com", "AMBA4", "AXI4", "r0p0"),
    **{port: ("xilinx.com", "signal", kind, "1.0") for port, (kind, _) in WIRES.items()},
}
_PARAMETERS = {"rst": ("POLARITY", "ACTIVE_HIGH"), "irq": ("SENSITIVITY", "LEVEL_HIGH")}


def component(ports: list[Port], registers: list[Word], version: str) -> str:
    """The text of tilemac.xml."""
    root = Element("ipxact:component", {"xmlns:ipxact": _NAMESPACE})
    _fill(root, vendor="tilemac", library="ip", name="tilemac", version=version)
    interfaces = _add(root, "busInterfaces")
    for name in _BUSES:
        _interface(interfaces, name, [port for port in ports if port.interface == name])
    width = next(port.bits for port in ports if port.name == "m_axi_rdata")
    space = _add(root, "addressSpaces", "addressSpace")
    _fill(space, name="memory", range=f"'h{1 << ADDRESS_BITS:x}", width=width)
    _memory_map(_add(root, "memoryMaps", "memoryMap"), registers)
    _model(_add(root, "model"), ports)
    sources = _fill(_add(root, "fileSets", "fileSet"), name="rtl")
    _fill(_add(sources, "file"), name="tilemac.v", fileType="verilogSource")
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _add(parent: Element, *path: str, **attributes: str) -> Element:
    """New elements, each inside the one before. The last has the attributes."""
    for tag in path:
        parent = SubElement(parent, f"ipxact:{tag}")
    parent.attrib.update(attributes)
    return parent


def _fill(parent: Element, **children: object) -> Element:
    for tag, value in children.items():
        _add(parent, tag).text = str(value)
    return parent


def _interface(parent: Element, name: str, ports: list[Port]) -> None:
    vendor, library, bus, version = _BUSES[name]
    home = {"vendor": vendor, "library": library, "version": version}
    interface = _fill(_add(parent, "busInterface"), name=name)
    _add(interface, "busType", name=bus, **home)
    abstraction = _add(interface, "abstractionTypes", "abstractionType")
    _add(abstraction, "abstractionRef", name=f"{bus}_rtl", **home)
    maps = _add(abstraction, "portMaps")
    for port in ports:
        pair = _add(maps, "portMap")
        _fill(_add(pair, "logicalPort"), name=port.signal)
        _fill(_add(pair, "physicalPort"), name=port.name)
    role = _add(interface, "master" if name in ("m_axi", "irq") else "slave")
    if name == "m_axi":
        _add(role, "addressSpaceRef", addressSpaceRef="memory")
    elif name == "s_axi":
        _add(role, "memoryMapRef", memoryMapRef="tilemac")
    elif name in _PARAMETERS:
        key, value = _PARAMETERS[name]
        _fill(_add(interface, "parameters", "parameter"), name=key, value=f'"{value}"')


def _memory_map(memory_map: Element, registers: list[Word]) -> None:
    _fill(memory_map, name="tilemac")
    block = _fill(_add(memory_map, "addressBlock"), name="registers", baseAddress=0)
    _fill(block, range=f"'h{HOST_RAM_BASE:x}", width=32, usage="register")
    for word in registers:
        register = _fill(_add(block, "register"), name=word.name, description=word.doc)
        _fill(register, addressOffset=f"'h{word.address:x}", size=32)
        for field in word.fields:
            bits = _fill(_add(register, "field"), name=field.name, description=field.doc)
            _fill(bits, bitOffset=field.low)
            if field.reset is not None:
                _fill(_add(bits, "resets", "reset"), value=f"'h{field.reset:x}")
            _fill(bits, bitWidth=field.width, volatile=str(field.reset is None).lower())
            _fill(bits, access="read-write" if word.writable else "read-only")
    ram = _fill(_add(memory_map, "addressBlock"), name="ram", description=RAM_DOC)
    _fill(ram, baseAddress=f"'h{HOST_RAM_BASE:x}", range=f"'h{RAM_BYTES:x}", width=32)
    _fill(ram, usage="memory", access="read-write")


def _model(model: Element, ports: list[Port]) -> None:
    _fill(_add(model, "views", "view"), name="rtl", componentInstantiationRef="verilog")
    instantiation = _add(model, "instantiations", "componentInstantiation")
    _fill(instantiation, name="verilog", language="verilog", moduleName="tilemac")
    _fill(_add(instantiation, "fileSetRef"), localName="rtl")
    listed = _add(model, "ports")
    for port in ports:
        wire = _add(_fill(_add(listed, "port"), name=port.name), "wire")
        _fill(wire, direction=port.direction.removesuffix("put"))
        if port.bits > 1:
            _fill(_add(wire, "vectors", "vector"), left=port.bits - 1, right=0)
