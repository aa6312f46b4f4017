"""Linux hosts on the router's links, which resolve and are resolved in the ordinary way."""

from lab.namespace import Namespace

from rig.plan import FAMILIES, ROUTER

HOST = 20


def attach_host(router, port):
    host = router.enter_context(Namespace(f"host{port}"))
    host.plug_into(router.outside, f"host{port}")
    router.outside.ip(f"link add switch{port} up type bridge mcast_snooping 0",
                      f"link set wire{port} master switch{port}",
                      f"link set host{port} master switch{port}")
    if router.mtu != 1500:
        router.outside.ip(f"link set host{port} mtu {router.mtu}")
        host.ip(f"link set eth0 mtu {router.mtu}")
    host.ip(*(line for family in FAMILIES for line in (
        f"address add {family.address(port, HOST)} dev eth0",
        f"route add {family.default} via {family.near(port, ROUTER)}")))
    router.set_neighbor_timers(port, retrans_time_ms=1000)
    return host
