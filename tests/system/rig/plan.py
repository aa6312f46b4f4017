"""The addresses of the test network.

    sources ── gateway ── em0 ┐        ┌ em1 ── gateway ── far network 1
                              ├ router ┤
                              ┘        └ em2 ── gateway ── far network 2

On each port's subnet the router is host 1, the gateway host 2, and host 10 an ordinary host.
Far networks 0 to 255 other than 1 and 2 have no route until a test gives them one.
"""

from ipaddress import ip_network

PORTS = range(3)
ROUTER, GATEWAY, HOST = 1, 2, 10


def mac(port, host):
    return f"02:00:00:00:{port:02x}:{host:02x}"


class Family:
    def __init__(self, version, subnets, far_networks, sources):
        self.version = version
        self.name = f"ipv{version}"
        self._subnets = subnets
        self._far_networks = far_networks
        self.sources = ip_network(sources)
        self.default = "0.0.0.0/0" if version == 4 else "::/0"
        self._sources_used = 0

    def __repr__(self):
        return self.name

    def subnet(self, port):
        return ip_network(self._subnets.format(port))

    def near(self, port, host):
        return str(self.subnet(port)[host])

    def gateway(self, port):
        return self.near(port, GATEWAY)

    def address(self, port, host=ROUTER):
        """With its prefix length, as `ip address` takes it."""
        return f"{self.near(port, host)}/{self.subnet(port).prefixlen}"

    def network(self, number):
        return ip_network(self._far_networks.format(number))

    def far(self, number, host=7):
        return str(self.network(number)[host])

    def new_source(self):
        """Linux sends few "unreachable" errors to one address, and no namespace can lift that."""
        self._sources_used += 1
        return str(self.sources[1 + self._sources_used % 30000])


V4 = Family(4, "198.18.{}.0/24", "198.19.{}.0/24", "198.18.128.0/17")
V6 = Family(6, "2001:db8:{}::/64", "2001:db8:f{:02x}::/48", "2001:db8:8000::/48")
FAMILIES = (V4, V6)


def neighbor(address, port, lladdr, state="permanent"):
    return f"neighbor replace {address} lladdr {lladdr} dev em{port} nud {state}"


def addresses(port):
    return [f"address replace {family.address(port)} dev em{port}" for family in FAMILIES]


def neighbors(port):
    return [neighbor(family.near(port, host), port, mac(port, host))
            for family in FAMILIES for host in (GATEWAY, HOST)]


def routes(port):
    return [f"route replace {family.network(port) if port else family.sources} "
            f"via {family.gateway(port)} proto static" for family in FAMILIES]
