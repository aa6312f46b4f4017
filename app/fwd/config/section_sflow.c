#include <errno.h>
#include <string.h>

#include "config/section.h"

const struct sflow_config sflow_defaults = {.rate = 1000, .max_samples = 5000, .interval = 10};

static bool endpoint_equal(const struct endpoint *a, const struct endpoint *b)
{
	return a->port == b->port && memcmp(&a->address, &b->address, sizeof(a->address)) == 0;
}

bool sflow_config_equal(const struct sflow_config *a, const struct sflow_config *b)
{
	bool is_equal = a->is_on == b->is_on && a->collector_count == b->collector_count &&
	                a->has_agent == b->has_agent &&
	                memcmp(&a->agent, &b->agent, sizeof(a->agent)) == 0 && a->rate == b->rate &&
	                a->max_samples == b->max_samples && a->interval == b->interval;

	for (unsigned i = 0; is_equal && i < a->collector_count; i++)
		is_equal = endpoint_equal(&a->collectors[i], &b->collectors[i]);
	return is_equal;
}

static int check_host(const struct ip_address *address, struct error *error)
{
	static const uint8_t unspecified[IP_ADDRESS_BYTES];
	const uint8_t *bytes = address->bytes;
	const bool is_group = address->family == IPV4 ? bytes[0] >= 224 : bytes[0] == 0xff;

	if (is_group || memcmp(bytes, unspecified, sizeof(unspecified)) == 0)
		return error_set(error, EINVAL, "%s names no one host\n  give a unicast address",
		                 ip_address_text(address).text);
	if (address->family == IPV6 && bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80)
		return error_set(error, EINVAL, "%s is link-local\n  give a routable address",
		                 ip_address_text(address).text);
	return 0;
}

static int set_collector(const struct setting *setting, struct error *error)
{
	struct sflow_config *sflow = &setting->config->sflow;
	struct endpoint collector;
	int result = endpoint_parse(setting->value, &collector, error)
	                     ?: check_host(&collector.address, error);

	if (result != 0)
		return result;
	for (unsigned i = 0; i < sflow->collector_count; i++) {
		if (endpoint_equal(&collector, &sflow->collectors[i]))
			return error_set(error, EEXIST,
			                 "%s is already a collector\n  keep one of the two",
			                 endpoint_text(&collector).text);
	}
	if (sflow->collector_count == SFLOW_COLLECTORS_MAX)
		return error_set(error, E2BIG,
		                 "the limit is %d collectors\n  let one pass the datagrams on",
		                 SFLOW_COLLECTORS_MAX);
	sflow->collectors[sflow->collector_count++] = collector;
	return 0;
}

static int set_agent(const struct setting *setting, struct error *error)
{
	struct sflow_config *sflow = &setting->config->sflow;

	sflow->has_agent = true;
	return value_address(setting->value, &sflow->agent, error)
	               ?: check_host(&sflow->agent, error);
}

static int close_sflow(const struct setting *setting, struct error *error __attribute__((unused)))
{
	setting->config->sflow.is_on = true;
	return 0;
}

static const struct key keys[] = {
	{"collector", set_collector, .repeatable = true},
	{.name = "agent", .set = set_agent},
	{"rate", set_number, .offset = offsetof(struct config, sflow.rate),
         .range = {1, 16000000, 1000}},
	{"max_samples", set_number, .offset = offsetof(struct config, sflow.max_samples),
         .range = {100, 1000000, 1000}},
	{"interval", set_number, .offset = offsetof(struct config, sflow.interval),
         .range = {0, 3600, 0}},
	{0},
};

const struct section sflow_section = {.kind = "sflow", .keys = keys, .close = close_sflow};
