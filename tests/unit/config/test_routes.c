#include <stdio.h>

#include "fixture.h"
#include "provision/route.h"

TestSuite(routes, .init = enter_scratch, .fini = leave_scratch);

Test(routes, a_pasted_multipath_route_keeps_every_word)
{
	struct config config;
	const struct provision_route *route;

	load_routes(
		&config,
		"# pasted\r\n198.19.2.0/24 proto bgp src 198.18.0.1 metric 20 table 7 mtu lock 1400 \r\n"
		"\tnexthop via 198.18.9.2 dev em0 weight 1 onlink linkdown\r\n"
		"\tnexthop via inet6 FE80::1 dev em1 weight 256");
	route = config.provision.routes.items;
	cr_assert(config.provision.routes.count == 1 && route->spec->nexthop_count == 2);
	cr_expect_str_eq(ip_prefix_text(&route->prefix).text, "198.19.2.0/24");
	cr_expect(route->line == 2 && route->metric == 20);
	cr_expect(route->spec->protocol == RTPROT_BGP && route->spec->table == 7);
	cr_expect_eq(route->spec->metrics[RTAX_MTU], 1400);
	cr_expect_eq(route->spec->metrics[RTAX_LOCK], 1 << RTAX_MTU);
	cr_expect_str_eq(ip_address_text(&route->spec->source).text, "198.18.0.1");
	cr_expect(route->spec->nexthops[0].onlink && !route->spec->nexthops[1].onlink);
	cr_expect_str_eq(ip_address_text(&route->spec->nexthops[1].gateway).text, "fe80::1");
	cr_expect_str_eq(route->spec->nexthops[1].device, "em1");
	cr_expect_eq(route->spec->nexthops[1].extra_weight, 255);
	config_free(&config);
}

Test(routes, the_destination_is_what_ip_means_by_it)
{
	static const char *const cases[][2] = {
		{"default via 198.18.0.2", "0.0.0.0/0"},
		{"default via 2001:db8::2", "::/0"},
		{"default dev em0", "0.0.0.0/0"},
		{"default dev em0 metric 1024 pref medium", "::/0"},
		{"ip -6 route add default dev em0", "::/0"},
		{"sudo ip -f inet6 r a blackhole default", "::/0"},
		{"default via inet6 fe80::1 dev em0", "0.0.0.0/0"},
		{"route add default via inet6 fe80::1 dev em0", "::/0"},
		{"ip -4 route add default via inet6 fe80::1 dev em0", "0.0.0.0/0"},
		{"\033[35m198.19.0.0/16 \033[0mdev \033[1;36mem0\033[0m", "198.19.0.0/16"},
		{"198.19/16 DEV em0#short", "198.19.0.0/16"},
		{"198.19.0.0/255.255.128.0 dev em0", "198.19.0.0/17"},
		{"route add via 198.18.0.2 to 198.19.0.7", "198.19.0.7/32"},
		{"default \\\tnexthop via 2001:db8::2 \\\tnexthop via 2001:db8::3", "::/0"},
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		struct config config;

		load_routes(&config, cases[i][0]);
		cr_assert_eq(config.provision.routes.count, 1);
		cr_expect_str_eq(ip_prefix_text(&config.provision.routes.items->prefix).text,
		                 cases[i][1], "%s", cases[i][0]);
		config_free(&config);
	}
}

Test(routes, a_large_table_shares_its_specs_and_still_finds_a_repeat)
{
	const unsigned count = 100000;
	FILE *file = fopen("routes.txt", "w");
	struct config config;

	for (unsigned i = 0; i < count; i++)
		fprintf(file, "2001:db8:f%03x:%x::/64 via 2001:db8::%u\n", i >> 16, i & 0xffff,
		        2 + i % 2);
	fflush(file);
	load(&config, WITH_ROUTE_FILE);
	cr_assert_eq(config.provision.routes.count, count);
	cr_expect_eq(config.provision.routes.items[count - 1].spec,
	             config.provision.routes.items[1].spec);
	cr_expect_neq(config.provision.routes.items[0].spec, config.provision.routes.items[1].spec);
	config_free(&config);
	fputs("blackhole 2001:db8:f000:7::/64\n", file);
	fclose(file);
	expect_refusal("routes.txt:100001: ", "already given at routes.txt:8");
}
