/*
 * Times nftables sets of each kind, in CPU time: loading, changing one element, and lookups of
 * which one in 100 hits. An argument picks the kinds whose name has it.
 */
#include <stdio.h>
#include <time.h>

#include "fwd/base/clock.h"
#include "policy/set_column.h"
#include "support/random.h"

enum {
	BURSTS = 2048,
	KEY_WORDS = 4,
	CHANGES = 500,
	PASSES = 7,
};

/* Makes the nth element, whose intervals overlap no other's. */
typedef void element_maker(uint32_t n, struct set_element *element);

/* Different for every n below 2 to the power of `bits`. */
static uint32_t scatter(uint32_t n, unsigned bits)
{
	n = n * UINT32_C(0x9e3779b1) << (32 - bits) >> (32 - bits);
	return (n ^ n >> bits / 2) * UINT32_C(0x85ebca6b) << (32 - bits);
}

static void make_port(uint32_t n, struct set_element *element)
{
	element->low[0] = scatter(n, 16);
}

static void make_name(uint32_t n, struct set_element *element)
{
	element->low[0] = 'e' << 24 | 'm' << 16 | ('0' + n % 10) << 8 | n / 10 % 256;
}

static void make_address(uint32_t n, struct set_element *element)
{
	for (unsigned word = 0; word < KEY_WORDS; word++)
		element->low[word] = scatter(n + word, 32);
}

static void make_ipv4_prefix(uint32_t n, struct set_element *element)
{
	element->low[0] = scatter(n, 28);
	element->high[0] = element->low[0] | 0xf;
}

/* A /48 in one of 65,536 /32s. */
static void make_ipv6_prefix(uint32_t n, struct set_element *element)
{
	element->low[0] = element->high[0] = 0x20000000 | scatter(n, 32) >> 16 << 8;
	element->low[1] = scatter(n, 32) << 16;
	element->high[1] = element->low[1] | 0xffff;
	element->high[2] = element->high[3] = UINT32_MAX;
}

/* Source, destination and ports. In one of four, either address may be anything. */
static void make_concatenation(uint32_t n, struct set_element *element)
{
	for (unsigned word = 0; word < 2; word++) {
		element->low[word] = n % 8 == word ? 0 : scatter(n + word, 28);
		element->high[word] = n % 8 == word ? UINT32_MAX : element->low[word] | 0xf;
	}
	element->low[2] = scatter(n % 60, 12);
	element->high[2] = element->low[2] + (n % 3 << 16);
}

static const struct kind {
	const char *name;
	element_maker *make;
	struct set_shape shape;
	uint32_t sizes[4];
} kinds[] = {
	{"ports", make_port, {1, 0, false, false, 1, {1}}, {8}},
	{"names", make_name, {4, 0, false, false, 1, {4}}, {2}},
	{"IPv4 addresses", make_address, {1, 0, false, false, 1, {1}}, {100000, 1000000}},
	{"IPv6 addresses", make_address, {4, 0, false, false, 1, {4}}, {100000, 1000000}},
	{"IPv4 prefixes",
         make_ipv4_prefix,
         {1, 0, true, false, 1, {1}},
         {9, 1000, 100000, 1000000}},
	{"IPv6 prefixes",
         make_ipv6_prefix,
         {4, 0, true, false, 1, {4}},
         {9, 1000, 100000, 1000000}},
	{"concatenations",
         make_concatenation,
         {3, 0, true, false, 3, {1, 1, 1}},
         {9, 10000, 100000, 1000000}},
};

static column_t keys[KEY_WORDS][BURSTS];

static double cpu_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / NANOSECONDS_PER_SECOND;
}

static struct set_element element_of(const struct kind *kind, uint32_t n)
{
	struct set_element element = {.expires = SET_NEVER};

	kind->make(n, &element);
	return element;
}

static void draw_keys(const struct kind *kind, uint32_t size)
{
	struct random random = random_seeded(1);

	for (size_t i = 0; i < (size_t)BURSTS * COLUMN_LENGTH; i++) {
		uint32_t n = random_one_in(&random, 100) ? random_below(&random, size)
		                                         : size + random_below(&random, 1 << 26);
		struct set_element element = element_of(kind, n);

		for (unsigned word = 0; word < KEY_WORDS; word++)
			keys[word][i / COLUMN_LENGTH][i % COLUMN_LENGTH] = element.low[word];
	}
}

/* Nanoseconds for each packet, in the best pass. */
static double time_lookups(const struct set_version *version, uint64_t packets)
{
	set_column_lookup *lookup = best_set_lookup();
	double best = 1e9;

	for (unsigned pass = 0; pass < PASSES; pass++) {
		double start = cpu_seconds();

		for (size_t burst = 0; burst < BURSTS; burst++) {
			const uint32_t *columns[] = {keys[0][burst], keys[1][burst], keys[2][burst],
			                             keys[3][burst]};

			lookup(version, &(struct set_query){columns, NULL, COLUMN_LENGTH, 0},
			       packets);
		}
		best = RTE_MIN(best, cpu_seconds() - start);
	}
	return best * NANOSECONDS_PER_SECOND / BURSTS / __builtin_popcountll(packets);
}

/* The longest of many commits, which add or remove one element. */
static double time_changes(struct set *set, const struct kind *kind, uint32_t size,
                           struct reclaim *reclaim)
{
	double longest = 0;

	for (uint32_t change = 0; change < 2 * CHANGES; change++) {
		struct set_element element = element_of(kind, size + change % CHANGES);
		double start = cpu_seconds();

		RTE_VERIFY((change < CHANGES ? set_add : set_remove)(set, &element) == 0);
		RTE_VERIFY(set_commit(set, 0) != NULL);
		reclaim_poll(reclaim);
		longest = RTE_MAX(longest, cpu_seconds() - start);
	}
	return longest;
}

static void measure(const struct kind *kind, uint32_t size, struct reclaim *reclaim)
{
	double start = cpu_seconds();
	struct set *set = set_create(&kind->shape, reclaim);
	const struct set_version *version;

	RTE_VERIFY(set != NULL);
	for (uint32_t n = 0; n < size; n++) {
		struct set_element element = element_of(kind, n);

		RTE_VERIFY(set_add(set, &element) == 0);
	}
	version = set_commit(set, 0);
	RTE_VERIFY(version != NULL);
	printf("%-15s %8zu %8.1f %9.1f", kind->name, set_count(set), (cpu_seconds() - start) * 1e3,
	       (double)set_bytes(set) / 1e3);
	draw_keys(kind, size);
	printf(" %8.2f", time_lookups(version, UINT64_MAX));
	printf(" %8.2f", time_lookups(version, UINT64_C(0x0101010101010101)));
	printf(" %8.2f", time_lookups(version, 1));
	printf(" %10.3f\n", time_changes(set, kind, size, reclaim) * 1e3);
	set_destroy(set);
	reclaim_wait(reclaim);
}

int main(int argc, char **argv)
{
	struct reclaim reclaim;

	RTE_VERIFY(reclaim_init(&reclaim, 1) == 0);
	printf("%44s%s\n", "", "ns a packet, in bursts of");
	printf("%-15s %8s %8s %9s %8s %8s %8s %10s\n", "kind", "elements", "load, ms", "kB", "64",
	       "8 of 64", "1", "change, ms");
	for (const struct kind *kind = kinds; kind < kinds + RTE_DIM(kinds); kind++) {
		if (argc > 1 && strstr(kind->name, argv[1]) == NULL)
			continue;
		for (size_t i = 0; i < RTE_DIM(kind->sizes) && kind->sizes[i] > 0; i++)
			measure(kind, kind->sizes[i], &reclaim);
	}
	reclaim_destroy(&reclaim);
	return 0;
}
