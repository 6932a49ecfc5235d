"""The IP-XACT (IEEE 1685-2014) description of the wrapper that has both buses.

PeakRDL writes the component and its registers. It knows no buses, so this module adds the bus
interfaces, the ports and the files to its document.
"""

from collections.abc import Mapping
from enum import IntFlag
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from amaranth.lib import wiring
from peakrdl_ipxact import IPXACTExporter
from systemrdl import RDLCompiler, RDLImporter, component
from systemrdl.rdltypes import AccessType

from ..folder import CORE_FILE_NAME, Design
from ..records import BUS_WORD_BYTES
from ..registers import Control, Register, Status, build_register_map
from ..signature import VerilogPort, list_verilog_ports

IPXACT_FILE_NAME = "ipxact.xml"

_NAMESPACE = "http://www.accellera.org/XMLSchema/IPXACT/1685-2014"
_WORD_BITS = 8 * BUS_WORD_BYTES
_ACCESS_TYPES = {"read": AccessType.r, "write": AccessType.w, "read, write": AccessType.rw}
_FLAGS_BY_REGISTER: dict[str, type[IntFlag]] = {"STATUS": Status, "CONTROL": Control}
_MEMORY_MAP = "registers"
_FILE_SET = "sources"
_REGISTER_INTERFACE = "s_axi"
# Arm's bus definitions, of which AXI4-Lite uses a subset of the AXI4 ports.
_AMBA = {"vendor": "amba.com", "library": "AMBA4", "version": "r0p0_0"}


def render_ipxact(design: Design, wrapper: wiring.Component, suffix: str) -> str:
    """Return the component description of `wrapper`, whose module and file end in `suffix`."""
    module_name = f"{design.name}_{suffix}"
    root = _export_registers(build_register_map(design.model, design.plan.reloadable), module_name)
    ports = list_verilog_ports(wrapper)
    interfaces = Element(_qualify("busInterfaces"))
    for name, member in wrapper.signature.members.items():
        if member.is_signature:
            signal_names = list(member.signature.members)
            _add_bus_interface(interfaces, name, signal_names, member.flow is wiring.In)
    # The schema fixes the order: busInterfaces, memoryMaps, model, fileSets.
    root.insert(len(root) - 1, interfaces)
    _add_model(root, module_name, ports)
    file_set = _add_element(root, "fileSets/fileSet")
    _add_element(file_set, "name", _FILE_SET)
    for file_name in (CORE_FILE_NAME, f"{suffix}.v"):
        file = _add_element(file_set, "file")
        _add_element(file, "name", file_name)
        _add_element(file, "fileType", "verilogSource")
    ElementTree.register_namespace("ipxact", _NAMESPACE)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True).decode() + "\n"


def _export_registers(registers: Mapping[str, Register], module_name: str) -> Element:
    compiler = RDLCompiler()
    importer = RDLImporter(compiler)
    importer.import_file(IPXACT_FILE_NAME)  # reads nothing, and names the source for messages
    address_map = importer.create_addrmap_definition(_MEMORY_MAP)
    for name, register in registers.items():
        for index in range(register.word_count):
            word_name = f"{name}_{index}" if register.word_count > 1 else name
            address = register.address + BUS_WORD_BYTES * index
            word = _define_word(importer, register, _FLAGS_BY_REGISTER.get(name))
            importer.add_child(address_map, importer.instantiate_reg(word, word_name, address))
    importer.register_root_component(address_map)
    with TemporaryDirectory(prefix="fractile-") as work_directory:
        path = Path(work_directory, IPXACT_FILE_NAME)
        exporter = IPXACTExporter(vendor="fractile", library="cores")
        exporter.export(compiler.elaborate(), str(path), component_name=module_name)
        return ElementTree.parse(path).getroot()


def _define_word(
    importer: RDLImporter, register: Register, flags: type[IntFlag] | None
) -> component.Reg:
    """Return one word of `register`, with a field for each of `flags` or else a single field."""
    word = importer.create_reg_definition()
    importer.assign_property(word, "desc", register.description)
    fields = [(str(flag.name), flag.bit_length() - 1, 1) for flag in flags or ()]
    for name, low_bit, width in fields or [("VALUE", 0, _WORD_BITS)]:
        field = importer.create_field_definition()
        importer.assign_property(field, "sw", _ACCESS_TYPES[register.access])
        hardware_access = AccessType.w if register.access == "read" else AccessType.r
        importer.assign_property(field, "hw", hardware_access)
        importer.add_child(word, importer.instantiate_field(field, name, low_bit, width))
    return word


def _add_bus_interface(parent: Element, name: str, signal_names: list[str], is_slave: bool) -> None:
    bus = "AXI4" if name == _REGISTER_INTERFACE else "AXI4Stream"
    interface = _add_element(parent, "busInterface")
    _add_element(interface, "name", name)
    _add_element(interface, "busType").attrib = _AMBA | {"name": bus}
    abstraction = _add_element(interface, "abstractionTypes/abstractionType")
    _add_element(abstraction, "abstractionRef").attrib = _AMBA | {"name": f"{bus}_rtl"}
    port_maps = _add_element(abstraction, "portMaps")
    port_names = {"aclk": "aclk", "aresetn": "aresetn"}
    port_names |= {signal_name: f"{name}_{signal_name}" for signal_name in signal_names}
    for signal_name, port_name in port_names.items():
        port_map = _add_element(port_maps, "portMap")
        logical_name = signal_name.upper().replace("ARESETN", "ARESETn")
        _add_element(port_map, "logicalPort/name", logical_name)
        _add_element(port_map, "physicalPort/name", port_name)
    mode = _add_element(interface, "slave" if is_slave else "master")
    if name == _REGISTER_INTERFACE:
        _add_element(mode, "memoryMapRef").set("memoryMapRef", f"{_MEMORY_MAP}_mmap")


def _add_model(root: Element, module_name: str, ports: list[VerilogPort]) -> None:
    model = _add_element(root, "model")
    view = _add_element(model, "views/view")
    _add_element(view, "name", "rtl")
    _add_element(view, "componentInstantiationRef", "verilog")
    instantiation = _add_element(model, "instantiations/componentInstantiation")
    _add_element(instantiation, "name", "verilog")
    _add_element(instantiation, "language", "verilog")
    _add_element(instantiation, "moduleName", module_name)
    _add_element(instantiation, "fileSetRef/localName", _FILE_SET)
    port_list = _add_element(model, "ports")
    for port in ports:
        element = _add_element(port_list, "port")
        _add_element(element, "name", port.name)
        wire = _add_element(element, "wire")
        _add_element(wire, "direction", port.direction)
        if len(port.signal) > 1:
            vector = _add_element(wire, "vectors/vector")
            _add_element(vector, "left", str(len(port.signal) - 1))
            _add_element(vector, "right", "0")


def _add_element(parent: Element, path: str, text: str | None = None) -> Element:
    """Append a chain of new elements, such as "views/view", and return the innermost one."""
    for tag in path.split("/"):
        parent = ElementTree.SubElement(parent, _qualify(tag))
    parent.text = text
    return parent


def _qualify(tag: str) -> str:
    return f"{{{_NAMESPACE}}}{tag}"
