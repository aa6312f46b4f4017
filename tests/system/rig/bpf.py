"""Others' BPF programs, attached by links, of which Linux announces nothing."""

import ctypes
import os
import socket
import struct
from contextlib import ExitStack, contextmanager

from lab.namespace import LIBC

from rig.plan import V4

SYS_BPF, MAP_CREATE, PROG_LOAD, LINK_CREATE = 321, 0, 5, 28
SCHED_CLS, XDP, NETFILTER = 3, 6, 32
ATTACH_XDP, ATTACH_NETFILTER, ATTACH_TCX = 37, 45, {"ingress": 46, "egress": 47}
XDP_DROP, XDP_PASS, TCX_DROP, TCX_PASS, NF_DROP = 1, 2, 2, 0, 0
NF_INET_FORWARD, XDP_GENERIC_MODE, XDP_DRIVER_MODE = 2, 2, 4
PROG_ARRAY, TAIL_CALL = 3, 12
SET, SET_MAP, CALL, EXIT = 0xb7, 0x18, 0x85, 0x95


def _bpf(command, request):
    result = LIBC.syscall(SYS_BPF, command, ctypes.create_string_buffer(request), len(request))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"bpf({command}) failed")
    return result


def _instruction(opcode, value=0, destination=0, source=0):
    return struct.pack("<BBhi", opcode, source << 4 | destination, 0, value)


def _load(program_type, attach_type, verdict, prologue=b"", name=b""):
    instructions = prologue + _instruction(SET, verdict) + _instruction(EXIT)
    code, licence = ctypes.create_string_buffer(instructions), ctypes.create_string_buffer(1)
    return _bpf(PROG_LOAD, struct.pack("<IIQQ24x16s4xI", program_type, len(instructions) // 8,
                                       ctypes.addressof(code), ctypes.addressof(licence), name,
                                       attach_type))


@contextmanager
def _attached(namespace, program_type, attach_type, verdict, interface=None, flags=0, details=b"",
              **more):
    program = _load(program_type, attach_type, verdict, **more)
    try:
        with namespace.entered():
            target = socket.if_nametoindex(interface) if interface else 0
            link = _bpf(LINK_CREATE,
                        struct.pack("<4I", program, target, attach_type, flags) + details)
    finally:
        os.close(program)
    try:
        yield
    finally:
        os.close(link)


def _is_at_least(*version):
    return tuple(map(int, os.uname().release.split(".")[:2])) >= version


def has_netfilter_links():
    return _is_at_least(6, 4)


def has_tcx():
    return _is_at_least(6, 6)


def dropping_in_xdp(namespace, interface):
    return _attached(namespace, XDP, ATTACH_XDP, XDP_DROP, interface, XDP_GENERIC_MODE)


def passing_in_xdp(namespace, interface):
    return _attached(namespace, XDP, ATTACH_XDP, XDP_PASS, interface, XDP_DRIVER_MODE)


@contextmanager
def dispatching_in_xdp(namespace, interface, name):
    """Runs the first of an array of four programs, and nobody holds that array."""
    with ExitStack() as stack:
        with open(_bpf(MAP_CREATE, struct.pack("<4I", PROG_ARRAY, 4, 4, 4))) as array:
            tail_call = (_instruction(SET_MAP, array.fileno(), destination=2, source=1)
                         + _instruction(0) + _instruction(SET, 0, destination=3)
                         + _instruction(CALL, TAIL_CALL))
            stack.enter_context(_attached(namespace, XDP, ATTACH_XDP, XDP_PASS, interface,
                                          XDP_DRIVER_MODE, prologue=tail_call, name=name.encode()))
        yield


def in_tcx(namespace, interface, direction, verdict):
    return _attached(namespace, SCHED_CLS, ATTACH_TCX[direction], verdict, interface)


def dropping_in_netfilter(namespace, family):
    protocol_family = socket.AF_INET if family is V4 else socket.AF_INET6
    return _attached(namespace, NETFILTER, ATTACH_NETFILTER, NF_DROP,
                     details=struct.pack("<4I", protocol_family, NF_INET_FORWARD, 7, 0))
