"""Debian's snmpd, and the programs that ask it."""

from contextlib import contextmanager

from lab.process import Process

from web.programs import program

SNMP_ADDRESS = "127.0.0.1:1161"
IF_ENTRY, IFX_ENTRY = ".1.3.6.1.2.1.2.2.1", ".1.3.6.1.2.1.31.1.1.1"
COLUMNS = {
    **{name: f"{IF_ENTRY}.{number}" for name, number in dict(
        ifDescr=2, ifMtu=4, ifSpeed=5, ifAdminStatus=7, ifOperStatus=8, ifInOctets=10,
        ifInUcastPkts=11, ifInDiscards=13, ifOutOctets=16, ifOutUcastPkts=17).items()},
    **{name: f"{IFX_ENTRY}.{number}" for name, number in dict(
        ifName=1, ifHCInOctets=6, ifHCInUcastPkts=7, ifHCOutOctets=10, ifHCOutUcastPkts=11,
        ifHighSpeed=15).items()},
}
TRAFFIC = ("ifHCInUcastPkts", "ifHCInOctets", "ifHCOutUcastPkts", "ifHCOutOctets")


def _net_snmp(folder, name):
    """Keeps the program from the machine's settings, and from loading MIB files."""
    return ["env", "MIBS=", "MIBDIRS=", f"SNMPCONFPATH={folder}/none",
            f"SNMP_PERSISTENT_DIR={folder}/snmp", program(name)]


def snmpd_command(folder, agentx):
    return [*_net_snmp(folder, "snmpd"), "-f", "-Lo", "-C", "-I", "-smux", "--master=agentx",
            "--rocommunity=public", "-x", str(agentx), f"udp:{SNMP_ADDRESS}"]


@contextmanager
def snmpd(namespace, folder, agentx):
    with Process(namespace, snmpd_command(folder, agentx), folder / "snmpd.log") as process:
        process.await_log("NET-SNMP version")
        yield process


def snmp_command(folder, tool, *names):
    return [*_net_snmp(folder, tool), "-v2c", "-cpublic", "-Oqv", "-t10", SNMP_ADDRESS, *names]


def snmp(namespace, folder, tool, *names):
    return namespace.run(*snmp_command(folder, tool, *names)).replace('"', "").splitlines()


def snmpget(namespace, folder, index, *columns):
    values = snmp(namespace, folder, "snmpget", *(f"{COLUMNS[name]}.{index}" for name in columns))
    return [int(value) if value.isdigit() else value for value in values]
