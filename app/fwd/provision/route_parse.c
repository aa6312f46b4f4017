/* The words of a route, in any order, as `ip route` prints and takes them. */
#include <ctype.h>
#include <errno.h>
#include <linux/icmpv6.h>
#include <string.h>

#include "config/suggest.h"
#include "provision/route_draft.h"

/* One keyword being parsed. */
struct phrase {
	struct route_draft *draft;
	struct route_spec *spec;
	const char *keyword;
	struct words *words;
	struct error *error;
};

static const char *const types[] = {
	[RTN_UNICAST] = "unicast",
	[RTN_LOCAL] = "local",
	[RTN_BROADCAST] = "broadcast",
	[RTN_ANYCAST] = "anycast",
	[RTN_MULTICAST] = "multicast",
	[RTN_BLACKHOLE] = "blackhole",
	[RTN_UNREACHABLE] = "unreachable",
	[RTN_PROHIBIT] = "prohibit",
	[RTN_THROW] = "throw",
};

static struct route_hop *add_hop(struct route_spec *spec)
{
	return memset(&spec->hops[spec->hop_count++], 0, sizeof(*spec->hops));
}

static struct route_hop *current_hop(struct route_spec *spec)
{
	return spec->hop_count == 0 ? add_hop(spec) : &spec->hops[spec->hop_count - 1];
}

static int take_number(const struct phrase *phrase, uint32_t min, uint32_t max, uint32_t *number)
{
	return words_number(phrase->words, phrase->keyword, (struct number_range){min, max, 0},
	                    number, phrase->error);
}

static int take_address(const struct phrase *phrase, struct ip_address *address)
{
	const char *text;

	return words_value(phrase->words, phrase->keyword, &text, phrase->error)
	               ?: value_address(text, address, phrase->error);
}

static int parse_nexthop(const struct phrase *phrase)
{
	if (!phrase->draft->multipath && phrase->spec->hop_count > 0)
		return error_set(phrase->error, EINVAL,
		                 "`nexthop` follows a route that has its own `via` or `dev`\n"
		                 "  start each of the paths with `nexthop`");
	if (!(phrase->draft->parts & PART_DESTINATION))
		return error_set(phrase->error, EINVAL, "`nexthop` has no route to belong to");
	if (phrase->spec->hop_count == ROUTE_HOPS_MAX)
		return error_set(phrase->error, E2BIG, "a route has at most %d next hops",
		                 ROUTE_HOPS_MAX);
	add_hop(phrase->spec);
	phrase->draft->multipath = true;
	phrase->draft->parts &= ~PARTS_OF_A_HOP;
	return 0;
}

static int parse_via(const struct phrase *phrase)
{
	struct route_hop *hop = current_hop(phrase->spec);
	bool inet6 = words_accept(phrase->words, "inet6");
	bool inet = !inet6 && words_accept(phrase->words, "inet");
	int result = take_address(phrase, &hop->gateway);

	hop->has_gateway = true;
	phrase->draft->via_names_family |= inet6;
	if (result == 0 && (hop->gateway.family == IPV4 ? inet6 : inet))
		return error_set(phrase->error, EINVAL, "%s is not an `%s` address",
		                 ip_address_text(&hop->gateway).text, inet6 ? "inet6" : "inet");
	return result;
}

static int parse_dev(const struct phrase *phrase)
{
	return words_interface(phrase->words, phrase->keyword, current_hop(phrase->spec)->device,
	                       phrase->error);
}

static int parse_weight(const struct phrase *phrase)
{
	uint32_t weight = 1;
	int result = take_number(phrase, 1, 256, &weight);

	if (!phrase->draft->multipath)
		return error_set(phrase->error, EINVAL, "`weight` belongs to a `nexthop`");
	current_hop(phrase->spec)->extra_weight = weight - 1;
	return result;
}

static int parse_onlink(const struct phrase *phrase)
{
	current_hop(phrase->spec)->onlink = true;
	return 0;
}

static int parse_metric(const struct phrase *phrase)
{
	return take_number(phrase, 0, UINT32_MAX, &phrase->draft->route.metric);
}

static int take_small_name(const struct phrase *phrase, enum name_kind kind, uint8_t *field)
{
	uint32_t number = 0;
	int result = names_take(phrase->draft->names, kind, phrase->words, &number, phrase->error);

	*field = number;
	return result;
}

static int parse_protocol(const struct phrase *phrase)
{
	return take_small_name(phrase, NAME_PROTOCOL, &phrase->spec->protocol);
}

static int parse_scope(const struct phrase *phrase)
{
	return take_small_name(phrase, NAME_SCOPE, &phrase->spec->scope);
}

static int parse_table(const struct phrase *phrase)
{
	return names_take(phrase->draft->names, NAME_TABLE, phrase->words, &phrase->spec->table,
	                  phrase->error);
}

static int parse_source(const struct phrase *phrase)
{
	phrase->spec->has_source = true;
	return take_address(phrase, &phrase->spec->source);
}

static int parse_preference(const struct phrase *phrase)
{
	static const char *const names[] = {"low", "medium", "high", NULL};
	static const uint8_t values[] = {ICMPV6_ROUTER_PREF_LOW, ICMPV6_ROUTER_PREF_MEDIUM,
	                                 ICMPV6_ROUTER_PREF_HIGH};
	const char *text;
	int choice = words_value(phrase->words, phrase->keyword, &text, phrase->error)
	                     ?: value_choice(phrase->keyword, text, names, phrase->error);

	if (choice < 0)
		return choice;
	phrase->spec->preference = values[choice];
	return 0;
}

static int parse_expires(const struct phrase *phrase)
{
	char *text = words_next(phrase->words), *unit = text != NULL ? strstr(text, "sec") : NULL;

	if (unit != NULL && strcmp(unit, "sec") == 0)
		*unit = '\0';
	return value_number(phrase->keyword, text != NULL ? text : "",
	                    (struct number_range){1, UINT32_MAX, 0}, &phrase->spec->expires,
	                    phrase->error);
}

/* Beside `nhid`, `ip route` prints the object's next hops, and those are what we use. */
static int parse_nhid(const struct phrase *phrase)
{
	uint32_t id;

	return take_number(phrase, 1, UINT32_MAX, &id);
}

/* `ip -6 route` may print the errno of a route that rejects, which follows from its type. */
static int parse_errno(const struct phrase *phrase)
{
	const char *text;

	return words_value(phrase->words, phrase->keyword, &text, phrase->error);
}

static int refuse_unsupported(const struct phrase *phrase)
{
	return error_set(phrase->error, ENOTSUP,
	                 "`%s` would change how packets are forwarded, and is not supported here\n"
	                 "  add this route with `ip route` once fwd runs",
	                 phrase->keyword);
}

static int refuse_neighbor(const struct phrase *phrase)
{
	return error_set(phrase->error, EINVAL,
	                 "`%s` belongs to a neighbour, not a route\n"
	                 "  in a route file, start the line with `neigh add`",
	                 phrase->keyword);
}

/* The commonest come first. */
static const struct keyword {
	const char *name;
	int (*parse)(const struct phrase *phrase);
	enum route_part part;
} keywords[] = {
	{"via", parse_via, PART_VIA},
	{"dev", parse_dev, PART_DEV},
	{"proto", parse_protocol, PART_PROTOCOL},
	{"metric", parse_metric, PART_METRIC},
	{"pref", parse_preference, PART_PREFERENCE},
	{"nexthop", parse_nexthop, 0},
	{"weight", parse_weight, PART_WEIGHT},
	{"onlink", parse_onlink, PART_ONLINK},
	{"src", parse_source, PART_SOURCE},
	{"scope", parse_scope, PART_SCOPE},
	{"table", parse_table, PART_TABLE},
	{"nhid", parse_nhid, PART_NHID},
	{"expires", parse_expires, PART_EXPIRES},
	{"oif", parse_dev, PART_DEV},
	{"protocol", parse_protocol, PART_PROTOCOL},
	{"priority", parse_metric, PART_METRIC},
	{"preference", parse_metric, PART_METRIC},
	{"error", parse_errno, 0},
	{.name = "to"},
	/* These tell a route's state where it was printed, and ask for nothing. */
	{.name = "linkdown"},
	{.name = "dead"},
	{.name = "offload"},
	{.name = "trap"},
	{.name = "notify"},
	{.name = "rt_offload"},
	{.name = "rt_trap"},
	{.name = "rt_offload_failed"},
	{"from", refuse_unsupported, 0},
	{"tos", refuse_unsupported, 0},
	{"dsfield", refuse_unsupported, 0},
	{"encap", refuse_unsupported, 0},
	{"as", refuse_unsupported, 0},
	{"vrf", refuse_unsupported, 0},
	{"realm", refuse_unsupported, 0},
	{"realms", refuse_unsupported, 0},
	{"pervasive", refuse_unsupported, 0},
	{"ttl-propagate", refuse_unsupported, 0},
	{"lladdr", refuse_neighbor, 0},
	{0},
};

static int claim(const struct phrase *phrase, enum route_part part, const char *what)
{
	if (phrase->draft->parts & part)
		return error_set(phrase->error, EINVAL, "`%.64s` gives the route a second %s%s",
		                 phrase->keyword, what,
		                 part & PARTS_OF_A_HOP
		                         ? "\n  start each of several paths with `nexthop`"
		                         : "");
	phrase->draft->parts |= part;
	return 0;
}

static int refuse_unknown(const struct phrase *phrase)
{
	struct suggestion suggestion = {.word = phrase->keyword};

	if (!(phrase->draft->parts & PART_DESTINATION)) {
		suggestion_offer(&suggestion, "default");
		suggestion_offer(&suggestion, "route");
		suggestion_offer(&suggestion, "neigh");
		for (unsigned type = RTN_UNICAST; type <= RTN_THROW; type++)
			suggestion_offer(&suggestion, types[type]);
	}
	for (const struct keyword *keyword = keywords; keyword->name != NULL; keyword++)
		suggestion_offer(&suggestion, keyword->name);
	for (unsigned metric = 0; metric < ROUTE_METRICS; metric++) {
		if (route_metric_name(metric) != NULL)
			suggestion_offer(&suggestion, route_metric_name(metric));
	}
	return error_set(
		phrase->error, EINVAL, "unknown word `%.64s` in a route%s", phrase->keyword,
		suggestion.best != NULL ? suggestion_cure(&suggestion)
					: "\n  a route reads: PREFIX via GATEWAY dev PORT");
}

static int parse_word(const struct phrase *phrase)
{
	struct route_draft *draft = phrase->draft;
	const char *word = phrase->keyword;

	if (isdigit(word[0]) || (isxdigit(word[0]) && strchr(word, ':') != NULL) || word[0] == ':')
		return claim(phrase, PART_DESTINATION, "destination")
		               ?: value_prefix(word, &draft->route.prefix, phrase->error);
	for (const struct keyword *keyword = keywords; keyword->name != NULL; keyword++) {
		if (strcasecmp(word, keyword->name) == 0)
			return claim(phrase, keyword->part, keyword->name)
			               ?: (keyword->parse != NULL ? keyword->parse(phrase) : 0);
	}
	if (strcasecmp(word, "default") == 0) {
		draft->is_default = true;
		return claim(phrase, PART_DESTINATION, "destination");
	}
	for (unsigned type = RTN_UNICAST; type <= RTN_THROW; type++) {
		if (strcasecmp(word, types[type]) == 0) {
			phrase->spec->type = type;
			return claim(phrase, PART_TYPE, "type");
		}
	}
	for (unsigned metric = 0; metric < ROUTE_METRICS; metric++) {
		if (route_metric_name(metric) != NULL &&
		    strcasecmp(word, route_metric_name(metric)) == 0)
			return route_parse_metric(draft, metric, phrase->words, phrase->error);
	}
	return refuse_unknown(phrase);
}

int route_parse(struct route_draft *draft, struct words *words, struct error *error)
{
	struct phrase phrase = {draft, draft->route.spec, NULL, words, error};
	int result = 0;

	while (result == 0 && (phrase.keyword = words_next(words)) != NULL)
		result = parse_word(&phrase);
	return result;
}
