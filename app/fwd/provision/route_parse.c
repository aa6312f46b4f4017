/* The words of a route, in any order, as `ip route` prints and takes them. */
#include <ctype.h>
#include <errno.h>
#include <linux/icmpv6.h>
#include <string.h>

#include "provision/route_draft.h"
#include "syntax/suggest.h"

/* One keyword being parsed. */
struct keyword_context {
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

static struct provision_nexthop *add_nexthop(struct route_spec *spec)
{
	return memset(&spec->nexthops[spec->nexthop_count++], 0, sizeof(*spec->nexthops));
}

static struct provision_nexthop *current_nexthop(struct route_spec *spec)
{
	return spec->nexthop_count == 0 ? add_nexthop(spec)
	                                : &spec->nexthops[spec->nexthop_count - 1];
}

static int take_number(const struct keyword_context *context, uint32_t min, uint32_t max,
                       uint32_t *number)
{
	return words_number(context->words, context->keyword, (struct number_range){min, max, 0},
	                    number, context->error);
}

static int take_address(const struct keyword_context *context, struct ip_address *address)
{
	const char *text;

	return words_value(context->words, context->keyword, &text, context->error)
	               ?: value_address(text, address, context->error);
}

static int parse_nexthop(const struct keyword_context *context)
{
	if (!context->draft->multipath && context->spec->nexthop_count > 0)
		return error_set(context->error, EINVAL,
		                 "`nexthop` follows a route that has its own `via` or `dev`\n"
		                 "  start each of the paths with `nexthop`");
	if (!(context->draft->parts & PART_DESTINATION))
		return error_set(context->error, EINVAL, "`nexthop` has no route to belong to");
	if (context->spec->nexthop_count == ROUTE_NEXTHOPS_MAX)
		return error_set(context->error, E2BIG, "a route has at most %d next hops",
		                 ROUTE_NEXTHOPS_MAX);
	add_nexthop(context->spec);
	context->draft->multipath = true;
	context->draft->parts &= ~PARTS_OF_A_NEXTHOP;
	return 0;
}

static int parse_via(const struct keyword_context *context)
{
	struct provision_nexthop *nexthop = current_nexthop(context->spec);
	bool inet6 = words_accept(context->words, "inet6");
	bool inet = !inet6 && words_accept(context->words, "inet");
	int result = take_address(context, &nexthop->gateway);

	nexthop->has_gateway = true;
	context->draft->via_names_family |= inet6;
	if (result == 0 && (nexthop->gateway.family == IPV4 ? inet6 : inet))
		return error_set(context->error, EINVAL, "%s is not an `%s` address",
		                 ip_address_text(&nexthop->gateway).text, inet6 ? "inet6" : "inet");
	return result;
}

static int parse_dev(const struct keyword_context *context)
{
	return words_interface(context->words, context->keyword,
	                       current_nexthop(context->spec)->device, context->error);
}

static int parse_weight(const struct keyword_context *context)
{
	uint32_t weight = 1;
	int result = take_number(context, 1, 256, &weight);

	if (!context->draft->multipath)
		return error_set(context->error, EINVAL, "`weight` belongs to a `nexthop`");
	current_nexthop(context->spec)->extra_weight = weight - 1;
	return result;
}

static int parse_onlink(const struct keyword_context *context)
{
	current_nexthop(context->spec)->onlink = true;
	return 0;
}

static int parse_metric(const struct keyword_context *context)
{
	return take_number(context, 0, UINT32_MAX, &context->draft->route.metric);
}

static int take_small_name(const struct keyword_context *context, enum name_kind kind,
                           uint8_t *field)
{
	uint32_t number = 0;
	int result =
		names_take(context->draft->names, kind, context->words, &number, context->error);

	*field = number;
	return result;
}

static int parse_protocol(const struct keyword_context *context)
{
	return take_small_name(context, NAME_PROTOCOL, &context->spec->protocol);
}

static int parse_scope(const struct keyword_context *context)
{
	return take_small_name(context, NAME_SCOPE, &context->spec->scope);
}

static int parse_table(const struct keyword_context *context)
{
	return names_take(context->draft->names, NAME_TABLE, context->words, &context->spec->table,
	                  context->error);
}

static int parse_source(const struct keyword_context *context)
{
	context->spec->has_source = true;
	return take_address(context, &context->spec->source);
}

static int parse_preference(const struct keyword_context *context)
{
	static const char *const names[] = {"low", "medium", "high", NULL};
	static const uint8_t values[] = {ICMPV6_ROUTER_PREF_LOW, ICMPV6_ROUTER_PREF_MEDIUM,
	                                 ICMPV6_ROUTER_PREF_HIGH};
	const char *text;
	int choice = words_value(context->words, context->keyword, &text, context->error)
	                     ?: value_choice(context->keyword, text, names, context->error);

	if (choice < 0)
		return choice;
	context->spec->preference = values[choice];
	return 0;
}

static int parse_expires(const struct keyword_context *context)
{
	char *text = words_next(context->words), *unit = text != NULL ? strstr(text, "sec") : NULL;

	if (unit != NULL && strcmp(unit, "sec") == 0)
		*unit = '\0';
	return value_number(context->keyword, text != NULL ? text : "",
	                    (struct number_range){1, UINT32_MAX, 0}, &context->spec->expires,
	                    context->error);
}

/* Beside `nhid`, `ip route` prints the object's next hops, and those are what we use. */
static int parse_nhid(const struct keyword_context *context)
{
	uint32_t id;

	return take_number(context, 1, UINT32_MAX, &id);
}

/* `ip -6 route` may print the errno of a route that rejects, which follows from its type. */
static int parse_errno(const struct keyword_context *context)
{
	const char *text;

	return words_value(context->words, context->keyword, &text, context->error);
}

static int refuse_unsupported(const struct keyword_context *context)
{
	return error_set(context->error, ENOTSUP,
	                 "`%s` would change how packets are forwarded, and is not supported here\n"
	                 "  add this route with `ip route` once fwd runs",
	                 context->keyword);
}

static int refuse_neighbor(const struct keyword_context *context)
{
	return error_set(context->error, EINVAL,
	                 "`%s` belongs to a neighbour, not a route\n"
	                 "  in a route file, start the line with `neigh add`",
	                 context->keyword);
}

/* The keywords are searched in order, so the commonest come first. */
static const struct keyword {
	const char *name;
	int (*parse)(const struct keyword_context *context);
	enum draft_part part;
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

static int claim(const struct keyword_context *context, enum draft_part part, const char *what)
{
	if (context->draft->parts & part)
		return error_set(context->error, EINVAL, "`%.64s` gives the route a second %s%s",
		                 context->keyword, what,
		                 part & PARTS_OF_A_NEXTHOP
		                         ? "\n  start each of several paths with `nexthop`"
		                         : "");
	context->draft->parts |= part;
	return 0;
}

static int refuse_unknown(const struct keyword_context *context)
{
	struct suggestion suggestion = {.word = context->keyword};

	if (!(context->draft->parts & PART_DESTINATION)) {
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
		context->error, EINVAL, "unknown word `%.64s` in a route%s", context->keyword,
		suggestion.best != NULL ? suggestion_cure(&suggestion)
					: "\n  a route reads: PREFIX via GATEWAY dev PORT");
}

static int parse_word(const struct keyword_context *context)
{
	struct route_draft *draft = context->draft;
	const char *word = context->keyword;

	if (isdigit(word[0]) || (isxdigit(word[0]) && strchr(word, ':') != NULL) || word[0] == ':')
		return claim(context, PART_DESTINATION, "destination")
		               ?: value_prefix(word, &draft->route.prefix, context->error);
	for (const struct keyword *keyword = keywords; keyword->name != NULL; keyword++) {
		if (strcasecmp(word, keyword->name) == 0)
			return claim(context, keyword->part, keyword->name)
			               ?: (keyword->parse != NULL ? keyword->parse(context) : 0);
	}
	if (strcasecmp(word, "default") == 0) {
		draft->is_default = true;
		return claim(context, PART_DESTINATION, "destination");
	}
	for (unsigned type = RTN_UNICAST; type <= RTN_THROW; type++) {
		if (strcasecmp(word, types[type]) == 0) {
			context->spec->type = type;
			return claim(context, PART_TYPE, "type");
		}
	}
	for (unsigned metric = 0; metric < ROUTE_METRICS; metric++) {
		if (route_metric_name(metric) != NULL &&
		    strcasecmp(word, route_metric_name(metric)) == 0)
			return route_parse_metric(draft, metric, context->words, context->error);
	}
	return refuse_unknown(context);
}

int route_parse(struct route_draft *draft, struct words *words, struct error *error)
{
	struct keyword_context context = {draft, draft->route.spec, NULL, words, error};
	int result = 0;

	while (result == 0 && (context.keyword = words_next(words)) != NULL)
		result = parse_word(&context);
	return result;
}
