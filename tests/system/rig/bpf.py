"""BPF programs that drop every packet, attached by links, of which Linux announces nothing."""

import ctypes
import os
import socket
import struct
from contextlib import contextmanager

from lab.namespace import LIBC

from rig.plan import V4

SYS_BPF, PROG_LOAD, LINK_CREATE = 321, 5, 28
SCHED_CLS, XDP, NETFILTER = 3, 6, 32
ATTACH_XDP, ATTACH_NETFILTER, ATTACH_TCX = 37, 45, {"ingress": 46, "egress": 47}
XDP_DROP, TCX_DROP, TCX_PASS, NF_DROP = 1, 2, 0, 0
NF_INET_FORWARD, XDP_GENERIC_MODE = 2, 2


def _bpf(command, request):
    result = LIBC.syscall(SYS_BPF, command, ctypes.create_string_buffer(request), len(request))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"bpf({command}) failed")
    return result


def _load(program_type, attach_type, verdict):
    code = ctypes.create_string_buffer(struct.pack("<BBhiBBhi", 0xb7, 0, 0, verdict, 0x95, 0, 0, 0))
    licence = ctypes.create_string_buffer(1)
    return _bpf(PROG_LOAD, struct.pack("<IIQQ44xI", program_type, 2, ctypes.addressof(code),
                                       ctypes.addressof(licence), attach_type))


@contextmanager
def _attached(namespace, program_type, attach_type, verdict, interface=None, flags=0, details=b""):
    program = _load(program_type, attach_type, verdict)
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


def in_tcx(namespace, interface, direction, verdict):
    return _attached(namespace, SCHED_CLS, ATTACH_TCX[direction], verdict, interface)


def dropping_in_netfilter(namespace, family):
    protocol_family = socket.AF_INET if family is V4 else socket.AF_INET6
    return _attached(namespace, NETFILTER, ATTACH_NETFILTER, NF_DROP,
                     details=struct.pack("<4I", protocol_family, NF_INET_FORWARD, 7, 0))
