#include <stdio.h>

#include "fixture.h"

#define PORT "[port em0]\ndevice = 03:00.0\n"
#define ECHO "[service s]\ntype = echo\nlisten = *:7\n"
#define NEW_NAMESPACE "[fwd]\nnetns = fwd-test-that-never-exists\n"

TestSuite(errors, .init = enter_scratch, .fini = leave_scratch);

static void expect_refusals(const char *path, const struct refusal *cases, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		char location[64];

		snprintf(location, sizeof(location), "%s:%s: ", path, cases[i].location);
		write_text(path, cases[i].text);
		expect_refusal(location, cases[i].words);
	}
}

Test(errors, in_the_config_file_have_line_and_cause)
{
	static const struct refusal cases[] = {
		{"", "1", "defines no port"},
		{"mtu = 1500\n", "1", "before any section"},
		{"\n[prot em0]\n", "2", "did you mean `port`?"},
		{"[port em0\n", "1", "closing ]"},
		{"[port em0] device = x\n", "1", "follows the section header"},
		{"[port]\n", "1", "needs a name"},
		{"[fwd main]\n", "1", "takes no name"},
		{"[port em0]\n\n[port em1]\n", "1", "port em0 has no device"},
		{PORT "[port em1]\nmtu = 1500\n", "3", "port em1 has no device"},
		{"[port sixteen-letters1]\n", "1", "name of an interface"},
		{"[port em%d]\n", "1", "name of an interface"},
		{"[port lo]\n", "1", "reserves"},
		{PORT "[port em0]\n", "3", "already defined on line 1"},
		{PORT "[port b]\ndevice = 0000:03:00.0,x=1\n", "4", "em0 already has the device"},
		{"[sflow]\ncollector = 198.18.0.9\n", "2", "write ADDRESS:PORT"},
		{"[sflow]\ncollector = 0.0.0.0:6343\n", "2", "give a unicast address"},
		{"[sflow]\nagent = fe80::1\n", "2", "link-local"},
		{"[sflow]\ncollector = [::1]:1\ncollector = [::1]:1\n", "3", "already a collector"},
		{"[sflow]\nrate = 0\n", "2", "from 1 to 16000000"},
		{"[snmp]\nagentx = tcp:localhost:705\n", "2", "full path of a Unix socket"},
		{"[dashboard]\ntalkers = maybe\n", "2", "talkers"},
		{PORT "mut = 1500\n", "3", "did you mean `mtu`?"},
		{PORT "burst = 8\n", "3", "move it under [poll]"},
		{PORT "mtu = 1500\nMTU = 9000\n", "4", "already set on line 3"},
		{PORT "mtu = 9001\n", "3", "from 68 to 9000"},
		{PORT "mtu = \"1500 # all\"\n", "3", "not `1500 # all`"},
		{PORT "mtu = 1,500\n", "3", "whole number"},
		{PORT "mtu = 18446744073709553116\n", "3", "whole number"},
		{PORT "mtu = # none\n", "3", "has no value"},
		{PORT "mtu = 15\x1b\n", "3", "control character"},
		{PORT "rx_descriptors = 64K\n", "3", "from 1 to 65535"},
		{PORT "mac = 01:00:5e:00:00:01\n", "3", "multicast"},
		{PORT "mac = 02:00:00:00:00\n", "3", "not a MAC address"},
		{PORT "address 2001:db8::1/64\n", "3", "neither `key = value`"},
		{PORT "address = 198.18.0.1\n", "3", "length of its subnet"},
		{PORT "address = 198.18.1/24\n", "3", "four numbers"},
		{PORT "address = 198.18.0.1/33\n", "3", "from 0 to 32"},
		{PORT "address = ff02::1/64\n", "3", "not an address that a port can have"},
		{PORT "address = 198.18.0.1/24\naddress = 198.18.0.1/25\n", "4", "on line 3"},
		{PORT "address = 2001:db8::1/64\nmtu = 1279\n", "3", "1280"},
		{"[port a]\ndevice = 03:00.8\n", "2", "not a PCI address"},
		{"[port a]\ndevice = 0000:03:00\n", "2", "not a PCI address"},
		{"[port a]\ndevice = eth0\n", "2", "xdp:NAME"},
		{"[port a]\ndevice = xdp:\n", "2", "cannot be the name of an interface"},
		{"[port a]\ndevice = xdp:eth0,queues=2\n", "2", "takes no arguments"},
		{"[port a]\ndevice = xdp:eth0\nmtu = 9000\n", "1", "cannot carry an MTU of 9000"},
		{"[port a]\ndevice = xdp:eth0\n[port b]\ndevice = XDP: eth0\n", "4",
	         "already has the device"},
		{"[port a]\ndevice = xdp:b\n[port b]\ndevice = net_null0\n", "3",
	         "name of the other's interface"},
		{PORT "[service speed]\n", "3", "service speed has no type"},
		{PORT "[service s]\ntype = iperf\n", "4", "iperf3"},
		{PORT "[service s]\ntype = echo\n", "3", "listen"},
		{PORT ECHO "listen = 198.18.0.1\n", "6", "ADDRESS:PORT"},
		{PORT ECHO "listen = 198.18.0.1:7\n", "6", "already listens"},
		{PORT ECHO "protocol = udp\n", "6", "over TCP only"},
		{PORT "[service s]\ntype = discard\nprotocol = udp\nlisten = *:3784\n", "6",
	         "routing protocol"},
		{PORT ECHO "path = /\n", "6", "sends no file"},
		{PORT ECHO "allow = 198.18.0.1/15\n", "6", "host bits"},
		{PORT ECHO "rcvbuf = 1G\n", "6", "256M"},
		{PORT "[service s]\ntype = file\nlisten = *:7\npath = /\n", "6",
	         "not a regular file"},
		{PORT "[tcp]\nmax_connections = 0\n", "4", "1000000"},
		{"[fwd]\nbypass = none, rules\n", "2", "remove one"},
		{PORT "[Dashboard]\nlisten = 9180\n", "4", "write ADDRESS:PORT"},
		{"[fwd]\ncpus = 3-1\n", "2", "not a list of CPUs"},
		{"[fwd]\ncpus = 0-64\n", "2", "at most 64 workers"},
		{"[fwd]\nnetns = ../r\n", "2", "network namespace"},
		{"[fwd]\nvariant = neon\n", "2", "auto, scalar, baseline, avx2"},
		{"[fwd]\nsocket = /12345678901234567890123456789012345678901234567890"
	         "123456789012345678901234567890123456789012345678901234567\n",
	         "2", "Linux allows 107"},
		{"[poll]\nidle = slep\n", "2", "did you mean `sleep`?"},
		{"[punt]\nlocl = 5\n", "2", "did you mean `local`?"},
		{PORT "[routes]\nfile = absent.txt\n", "4", "cannot read absent.txt"},
		{PORT "[routes]\nfile = .\n", "4", "is a directory"},
		{PORT "[routes]\nroute = 198.19.0.1/16 dev em0\n", "4", "host bits"},
		{PORT "[routes]\nneighbor = 198.18.0.2 dev em0\n", "4", "lacks its MAC"},
		{PORT "mtu = 576\n[routes]\nroute = 2001:db8::/48 dev em0\n", "5", "1280"},
	};

	expect_refusals("fwd.conf", cases, COUNT(cases));
}

Test(errors, in_a_route_file_have_line_and_cause)
{
	static const struct refusal cases[] = {
		{"\n198.19.0.1/16 via 198.18.0.2", "2", "write 198.19.0.0/16 for the network"},
		{"198.19.0.0/16 vai 198.18.0.2", "1", "did you mean `via`?"},
		{"defualt via 198.18.0.2", "1", "did you mean `default`?"},
		{"route ad default dev em0 metirc 5", "1", "did you mean `metric`?"},
		{"route repalce default dev em0", "1", "did you mean `replace`?"},
		{"route del default", "1", "nothing can be deleted"},
		{"route change default dev em0", "1", "no earlier line"},
		{"ip addr add 198.18.2.1/24 dev em0", "1", "only the commands"},
		{"ip -n other route add default dev em0", "1", "-4 and -6"},
		{"default dev em0 proto bpg", "1", "did you mean `bgp`?"},
		{"default dev em0 table nosuchtable", "1", "rt_tables"},
		{"default dev em0 metric", "1", "`metric` needs a value"},
		{"default dev em0 metric 010", "1", "octal"},
		{"default dev em0 metric 1 priority 2", "1", "second"},
		{"default dev em0 mtu 1400 mtu 1300", "1", "twice"},
		{"default tos 0x10 dev em0", "1", "`tos` would change"},
		{"default from 2001:db8::/48 dev em0", "1", "`from` would change"},
		{"default encap mpls 100 dev em0", "1", "`encap` would change"},
		{"default nhid 7", "1", "nexthop objects"},
		{"198.19.0.0/16\n198.19.1.0/24 dev em0", "1", "leads nowhere"},
		{"via 198.18.0.2", "1", "no destination"},
		{"nexthop via 198.18.0.2", "1", "no route to belong to"},
		{"default dev em0\n nexthop via 198.18.0.2", "2", "its own `via` or `dev`"},
		{"default\n nexthop dev em0\n\n# b\n nexthop dev em1 weight 257", "5",
	         "from 1 to 256"},
		{"default \\\n via 198.18.0.256", "2", "not an IPv4 or IPv6 address"},
		{"default via 198.18.0.2 weight 2", "1", "belongs to a `nexthop`"},
		{"::/0 nexthop dev em0 nexthop dev em1", "1", "needs `via`"},
		{"::/0 nexthop via 2001:db8::2 nexthop via 2001:db8::2", "1", "twice"},
		{"2001:db8:9::/48 via 198.18.0.2", "1", "IPv4 gateway"},
		{"ip -6 route add 198.19.0.0/16 dev em0", "1", "asks for IPv6"},
		{"default via fe80::1", "1", "add `dev PORT`"},
		{"default via 2001:db8::1", "1", "router's own address"},
		{"default via 198.18.0.255", "1", "broadcast address"},
		{"default via 198.18.1.2 dev em0", "1", "on no subnet of port em0"},
		{"default via 198.18.0.2 scope link", "1", "takes no gateway"},
		{"default dev em0 onlink", "1", "describes a gateway"},
		{"blackhole default via 198.18.0.2", "1", "has no next hop"},
		{"198.19.0.0/16 dev em0 pref high", "1", "only IPv6"},
		{"198.19.0.0/16 dev em0 src 2001:db8::1", "1", "cannot have src"},
		{"198.18.7.0/24 dev em0 proto kernel src 198.18.7.1", "1",
	         "add it as an `address`"},
		{"198.18.0.0/24 via 198.18.1.2", "1", "subnet of port em0"},
		{"default via 198.18.0.2\ndefault via 198.18.1.2", "2", "at routes.txt:1"},
		{"::/0 dev em0\n::/0 dev em0 metric 1024", "2", "at routes.txt:1"},
		{"198.18.0.2 dev em0 lladdr 2:0:0:0:0:2", "1", "neigh add"},
		{"neigh add 198.18.0.2 lladr 2:0:0:0:0:2", "1", "did you mean `lladdr`?"},
		{"neigh add 198.18.9.2 lladdr 2:0:0:0:0:2", "1", "add `dev PORT`"},
		{"neigh add 198.18.0.2 lladdr 2:0:0:0:0:2 dev en0", "1", "did you mean `em0`?"},
		{"n a 198.18.0.2 lladdr 2:0:0:0:0:2\nn a 198.18.0.2 lladdr 2:0:0:0:0:3", "2",
	         "at routes.txt:1"},
	};

	write_text("fwd.conf", WITH_ROUTE_FILE);
	expect_refusals("routes.txt", cases, COUNT(cases));
}

Test(errors, what_needs_another_interface_is_refused_only_in_a_new_namespace)
{
	static const struct refusal cases[] = {
		{"default dev en1", "1", "dev en1 names no port\n  did you mean `em1`?"},
		{"default via 198.18.9.2", "1", "on no port's subnet"},
		{"default dev em0 src 198.18.9.1", "1", "not an address of any port"},
	};
	char warnings[2048] = "";

	write_text("fwd.conf", NEW_NAMESPACE WITH_ROUTE_FILE);
	expect_refusals("routes.txt", cases, COUNT(cases));
	cr_assert_not_null(freopen("warnings.txt", "w+", stderr));
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct config config;

		load_routes(&config, cases[i].text);
		config_free(&config);
	}
	rewind(stderr);
	cr_assert_gt(fread(warnings, 1, sizeof(warnings) - 1, stderr), 0);
	for (size_t i = 0; i < COUNT(cases); i++)
		cr_expect_not_null(strstr(warnings, cases[i].words), "%s", warnings);
}
