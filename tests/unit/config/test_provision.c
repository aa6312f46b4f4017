/* Each test has a network namespace of its own, whose TAPs are up and have no carrier. */
#include <errno.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "apply/update.h"
#include "fixture.h"

/*
 * Linux adds an IPv6 address's local and anycast routes later, in one job that holds its lock on
 * links. This waits for the first of them, and then for that lock.
 */
#define AWAIT_LOCAL_ROUTES \
	"for address in $(ip -6 -o address show -tentative | awk -F'[ /]+' '{print $4}'); do\n" \
	"  for try in $(seq 1000); do\n" \
	"    ip -6 route show table local | grep -q \"^local $address \" && continue 2\n" \
	"    sleep 0.01\n" \
	"  done; exit 1\n" \
	"done; ip link set lo up\n"

/* Linux adds multicast routes and neighbours in its own time. */
#define LIST \
	AWAIT_LOCAL_ROUTES \
	"(ip -4 route show table all; ip -6 route show table all; ip neigh show nud all | sort) | grep -v 'ff0[02]::'"

static const struct netns own = {.fd = -1, .home_fd = -1};

struct output {
	char text[16384];
};

static struct output run(const char *command)
{
	FILE *pipe = popen(command, "r");
	struct output output = {0};

	cr_assert_not_null(pipe);
	cr_assert_lt(fread(output.text, 1, sizeof(output.text), pipe), sizeof(output.text));
	cr_assert_eq(pclose(pipe), 0, "%s", command);
	return output;
}

static void enter_new_namespace(void)
{
	if (unshare(CLONE_NEWNET) != 0) {
		cr_log_warn("SKIPPED: provisioning needs root, to make a network namespace");
		leave_scratch(); /* Criterion skips the teardown too */
		cr_skip_test("needs root");
	}
	run("set -e; ip link set lo up\n"
	    "for twin in em0 em1; do ip tuntap add $twin mode tap; done\n"
	    "for conf in /proc/sys/net/ipv[46]/conf/*; do\n"
	    "  echo 1 >$conf/forwarding; echo 1 >$conf/ignore_routes_with_linkdown\n"
	    "done\n"
	    "for twin in em0 em1; do ip link set $twin up; done");
}

static struct record record;

/* Does what a start does, with the record in the scratch folder. */
static int start(const struct config *config, struct error *error)
{
	const struct record_owner owner = {.socket = "/fwd.sock"};
	struct provision inherited = {0};
	struct provision_changes changes;
	int result;

	record_close(&record, false);
	result = record_open(&record, "records", &own, &owner, error)
	                 ?: record_read(&record, &inherited, error)
	                 ?: provision_update(&inherited, &config->provision, &record, &changes, error);
	provision_free(&inherited);
	return result;
}

/* Hands `routes` to Linux, and ends as a killed fwd would. */
static void apply_routes(const char *routes)
{
	struct config config;
	struct error error = {0};

	load_routes(&config, routes);
	cr_assert_eq(start(&config, &error), 0, "%s", error.text);
	config_free(&config);
}

static void expect_listing(const struct output *expected)
{
	struct output found = run(LIST);

	cr_expect_str_eq(found.text, expected->text, "expected:\n%s\nfound:\n%s", expected->text,
	                 found.text);
}

TestSuite(provision, .init = enter_scratch, .fini = leave_scratch);

static const char batch[] =
	"route add default via 198.18.0.2 dev em0 proto static metric 100 onlink\n"
	"route add 198.19.0.7 via 198.18.1.2 dev em1  proto 186  metric 20\n"
	"route add 198.19.2.0/24 proto bgp metric 20 nexthop via 198.18.1.2 dev em1 weight 1 "
	"nexthop via 198.18.1.3 weight 2 nexthop via 198.18.9.9 dev em0 onlink nexthop dev em0\n"
	"route add blackhole 198.19.3.0/25 proto bird\n"
	"route add unreachable 198.19.3.128/26\n"
	"route add prohibit 198.19.3.192/26 metric 4294967295\n"
	"route add throw 198.19.3.0/24 table 1000\n"
	"route replace 198.19.4.0/24 via inet6 fe80::1 dev em1\n"
	"route add 198.19.5.0/24 dev em1 src 198.18.0.1 mtu lock 1400 advmss 1360 hoplimit 9\n"
	"route add 198.19.6.0/24 via 198.19.5.9 rtt 10ms rttvar 1s rto_min 200ms initcwnd 20 "
	"features ecn congctl reno quickack 1\n"
	"route add 198.19.7.0/24 via 198.18.0.2\n"
	"route append 198.19.7.0/24 dev em1\n"
	"route prepend 198.19.7.0/24 via 198.18.0.3\n"
	"route add 198.19.8.0/24 via 198.18.0.2\n"
	"route replace 198.19.8.0/24 via 198.18.0.4\n"
	"route add local 198.19.9.1 dev lo\n"
	"route add default via 2001:db8::2\n"
	"route add 2001:db8:200::/48 via 2001:db8:1::2 dev em1 metric 1024 pref medium\n"
	"route add 2001:db8:300::/48 via 2001:db8:1::2 src 2001:db8:1::1 pref high mtu 1300\n"
	"route add 2001:db8:400::/48 nexthop via fe80::1 dev em0 weight 3 nexthop via fe80::1 dev em1\n"
	"route add blackhole 2001:db8:500::/48\n"
	"route add unreachable 2001:db8:600::/48 metric 5\n"
	"route add 2001:db8:700::/48 via 2001:db8:9::9 dev em1 onlink\n"
	"neigh add 198.18.0.2 lladdr 02:00:00:00:00:02 dev em0\n"
	"neigh replace 2001:db8:1::2 dev em1 lladdr 02:00:00:00:01:02 nud noarp router\n";

static struct output listing_made_by_ip(void)
{
	enter_new_namespace();
	write_text("batch.txt", batch);
	run("set -e; ip address add 198.18.0.1/24 dev em0; ip address add 2001:db8::1/64 dev em0 nodad\n"
	    "ip address add 198.18.1.1/24 dev em1; ip address add 2001:db8:1::1/64 dev em1 nodad\n"
	    "while read -r line; do ip $line; done <batch.txt");
	return run(LIST);
}

Test(provision, a_batch_gives_what_ip_makes_of_it)
{
	struct output expected = listing_made_by_ip();

	enter_new_namespace();
	apply_routes(batch);
	expect_listing(&expected);
}

Test(provision, a_pasted_listing_gives_the_same_listing)
{
	struct output expected = listing_made_by_ip();
	struct output pasted = run("ip -4 route show table all; ip -6 route show table all\n"
	                           "echo 'fe80::/64 dev em0 proto kernel metric 256 pref medium'\n"
	                           "echo 'fe80::/64 dev em1 proto kernel metric 256 pref medium'\n"
	                           "grep ^neigh batch.txt");

	enter_new_namespace();
	apply_routes(pasted.text);
	expect_listing(&expected);
}

Test(provision, a_gateway_may_be_reached_through_a_later_line)
{
	enter_new_namespace();
	apply_routes("default via 198.19.0.1 dev em1\ndefault via 2001:db8:9::1\n"
	             "198.19.0.1 dev em1 scope link\n2001:db8:9::/64 dev em0\n");
	run("ip route | grep '^default via 198.19.0.1 dev em1'");
	run("ip -6 route | grep '^default via 2001:db8:9::1 dev em0'");
}

Test(provision, a_refusal_names_its_line_and_leaves_nothing_applied)
{
	FILE *file;
	struct output before;
	struct config config;
	struct error error;

	enter_new_namespace();
	run("ip route add prohibit 198.19.255.0/24; ip route add blackhole 198.19.254.0/24");
	before = run(LIST);
	file = fopen("routes.txt", "w");
	fputs("route replace 198.19.255.0/24 dev em0\nblackhole 198.19.254.0/24\n"
	      "neigh add 198.18.0.2 lladdr 02:00:00:00:00:02\n2001:db8:9::/48 dev lo\n",
	      file);
	for (unsigned i = 0; i < 1000; i++)
		fprintf(file, "198.19.%u.%u via 198.18.%u.2\n", i / 256, i % 256, i < 500 ? 0 : 9);
	fclose(file);
	load(&config, WITH_ROUTE_FILE);
	cr_assert_eq(start(&config, &error), -ENETUNREACH);
	cr_expect_str_eq(error.text, "routes.txt:505: Linux refuses the route to 198.19.1.244/32: "
	                             "Nexthop has invalid gateway");
	expect_listing(&before);
	config_free(&config);
}

Test(provision, a_missing_interface_or_anothers_route_is_refused)
{
	static const char *const cases[][2] = {
		{"default dev wg0",
	         "routes.txt:1: Linux refuses the route to 0.0.0.0/0: the namespace has no interface wg0"},
		{"\n198.19.0.0/16 dev em0",
	         "routes.txt:2: Linux refuses the route to 198.19.0.0/16: File exists"},
	};
	struct output before;

	enter_new_namespace();
	run("ip route add 198.19.0.0/16 dev lo");
	before = run(LIST);
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct config config;
		struct error error;

		load_routes(&config, cases[i][0]);
		cr_assert_lt(start(&config, &error), 0);
		cr_expect_eq(strstr(error.text, cases[i][1]), error.text, "%s", error.text);
		expect_listing(&before);
		config_free(&config);
	}
}

Test(provision, a_start_after_a_kill_needs_no_clean_up)
{
	struct output expected;

	enter_new_namespace();
	apply_routes(batch);
	expected = run(LIST);
	apply_routes(batch);
	expect_listing(&expected);
	run("set -e; for twin in em0 em1; do\n"
	    "  ip link delete $twin; ip tuntap add $twin mode tap; ip link set $twin up\n"
	    "done; ip route | grep ^blackhole");
	apply_routes(batch);
	expect_listing(&expected);
}

Test(provision, withdrawing_leaves_only_what_others_made)
{
	struct output before;
	struct config config;
	struct error error;

	enter_new_namespace();
	run("ip route add 198.19.1.0/24 dev lo; ip route add 198.19.2.0/24 dev lo mtu 1400");
	before = run(LIST);
	apply_routes("blackhole 198.19.3.0/24\n");
	load_routes(&config,
	            "198.19.1.0/24 dev lo\nroute replace prohibit 198.19.2.0/24\n"
	            "blackhole 198.19.3.0/24\n198.19.4.0/24 dev lo\nthrow 2001:db8:9::/48 table 9\n"
	            "default via 198.18.0.2\n");
	cr_assert_eq(start(&config, &error), 0, "%s", error.text);
	run("ip route | grep '^prohibit 198.19.2.0/24'");
	provision_withdraw(&config.provision, &record);
	run("ip link delete em0; ip link delete em1");
	expect_listing(&before);
	config_free(&config);
}

Test(provision, every_kind_of_route_is_known_again_and_removed)
{
	struct provision_changes changes;
	struct output before;
	struct error error;

	enter_new_namespace();
	before = run(LIST);
	apply_routes(batch);
	cr_assert_eq(provision_remove(&record, &changes, &error), 0, "%s", error.text);
	expect_listing(&before);
	/* Linux deletes many routes along with an address, so the count is checked too. */
	cr_expect_eq(changes.routes.removed, 22);
	cr_expect_eq(changes.neighbors.removed, 2);
}

/* A child begins the update and ends at once, so the record lists the routes of both files. */
static void die_amid_update(const char *routes)
{
	pid_t child;
	int status;

	write_text("routes.txt", routes);
	child = fork();
	if (child == 0) {
		struct provision inherited = {0};
		struct update *update;
		struct config config;
		struct error error;

		_exit(try_load(&config, "", &error) != 0 ||
		      record_read(&record, &inherited, &error) != 0 ||
		      update_begin(&update, &inherited, &config.provision, &record, &error) != 0);
	}
	cr_assert(waitpid(child, &status, 0) == child && status == 0);
}

Test(provision, a_start_after_an_unfinished_update_ends_with_just_its_own_file)
{
	static const char *const files[] = {
		"198.19.1.0/24 via 198.18.0.2\nblackhole 198.19.2.0/24\n2001:db8:9::/48 via 2001:db8::2\n",
		"198.19.1.0/24 via 198.18.1.2\nblackhole 198.19.3.0/24\n2001:db8:9::/48 via 2001:db8:1::2\n",
		"198.19.1.0/24 dev em0\n",
	};

	for (size_t last = 0; last < COUNT(files); last++) {
		struct output expected;

		enter_new_namespace();
		apply_routes(files[last]);
		expected = run(LIST);
		enter_new_namespace();
		apply_routes(files[0]);
		die_amid_update(files[1]);
		apply_routes(files[last]);
		expect_listing(&expected);
	}
}
