#include "snmp/netsnmp.h"

#include <sys/param.h>

#include "fwd/base/clock.h"
#include "protocol/if_entry.h"
#include "protocol/request.h"
#include "snmp/if_mib.h"

enum {
	/* An answer is used for this many times as long as it took, so no walk keeps fwd busy. */
	REST = 10,
	OID_MAX = 12,
	STATUS_UP = 1,
	STATUS_DOWN = 2,
};

enum column_kind {
	INTEGER,
	TYPE,
	STATUS,
	TEXT,
	MAC,
	COUNTER32,
	COUNTER64,
	GAUGE,
	BITS_PER_SECOND,
};

static const struct column {
	bool is_extension; /* of ifXTable */
	uint8_t number;
	enum column_kind kind;
	const char *key; /* in fwd's answer */
} COLUMNS[] = {
	{false, 1, INTEGER, "ifindex"},
	{false, 2, TEXT, "name"},
	{false, 3, TYPE, ""},
	{false, 4, INTEGER, "mtu"},
	{false, 5, BITS_PER_SECOND, "megabits"},
	{false, 6, MAC, "mac"},
	{false, 8, STATUS, "is_up"},
	{false, 10, COUNTER32, "in_octets"},
	{false, 11, COUNTER32, "in_packets"},
	{false, 13, COUNTER32, "in_discards"},
	{false, 14, COUNTER32, "in_errors"},
	{false, 16, COUNTER32, "out_octets"},
	{false, 17, COUNTER32, "out_packets"},
	{false, 19, COUNTER32, "out_discards"},
	{false, 20, COUNTER32, "out_errors"},
	{true, 1, TEXT, "name"},
	{true, 6, COUNTER64, "in_octets"},
	{true, 7, COUNTER64, "in_packets"},
	{true, 10, COUNTER64, "out_octets"},
	{true, 11, COUNTER64, "out_packets"},
	{true, 15, GAUGE, "megabits"},
};

enum {
	COLUMN_COUNT = sizeof(COLUMNS) / sizeof(*COLUMNS)
};

struct cell_name {
	oid parts[OID_MAX];
	size_t length;
};

struct index_key {
	char text[24];
};

static struct cell_name cell_name(const struct column *column, oid ifindex)
{
	if (column->is_extension)
		return (struct cell_name){{1, 3, 6, 1, 2, 1, 31, 1, 1, 1, column->number, ifindex},
		                          12};
	return (struct cell_name){{1, 3, 6, 1, 2, 1, 2, 2, 1, column->number, ifindex}, 11};
}

static struct index_key index_key(unsigned long ifindex)
{
	struct index_key key;

	snprintf(key.text, sizeof(key.text), "%lu", ifindex);
	return key;
}

/* If fwd does not answer, the counters stand still. Linux's would be a leap back. */
static void refresh(struct if_mib *mib)
{
	const struct control_request request = {.command = "interfaces", .timeout = TIMEOUT_SHORT};
	const uint64_t began = clock_now();
	json_t *answer, *entry;
	struct error error;
	uint64_t ended;
	size_t index;

	if (began < mib->fresh_until)
		return;
	answer = client_try(mib->control_socket, request, &error);
	if (answer != NULL) {
		json_decref(mib->entries);
		mib->entries = json_object();
	}
	json_array_foreach(answer, index, entry) {
		json_object_set(
			mib->entries,
			index_key(json_integer_value(json_object_get(entry, "ifindex"))).text,
			entry);
	}
	json_decref(answer);
	ended = clock_now();
	mib->fresh_until = ended + MIN(REST * (ended - began), NANOSECONDS_PER_SECOND);
}

static void set_mac(netsnmp_variable_list *variable, const json_t *bytes)
{
	uint8_t mac[MAC_BYTES];

	for (size_t i = 0; i < MAC_BYTES; i++)
		mac[i] = json_integer_value(json_array_get(bytes, i));
	snmp_set_var_typed_value(variable, ASN_OCTET_STR, mac, sizeof(mac));
}

static void set_value(netsnmp_variable_list *variable, enum column_kind kind, const json_t *value)
{
	const uint64_t number = json_integer_value(value);
	const struct counter64 wide = {number >> 32, (uint32_t)number};

	switch (kind) {
	case INTEGER:
		snmp_set_var_typed_integer(variable, ASN_INTEGER, (long)number);
		break;
	case TYPE:
		snmp_set_var_typed_integer(variable, ASN_INTEGER, IF_TYPE_ETHERNET);
		break;
	case STATUS:
		snmp_set_var_typed_integer(variable, ASN_INTEGER,
		                           json_is_true(value) ? STATUS_UP : STATUS_DOWN);
		break;
	case TEXT:
		snmp_set_var_typed_value(variable, ASN_OCTET_STR, json_string_value(value),
		                         json_string_length(value));
		break;
	case MAC:
		set_mac(variable, value);
		break;
	case COUNTER32:
		snmp_set_var_typed_integer(variable, ASN_COUNTER, (uint32_t)number);
		break;
	case COUNTER64:
		snmp_set_var_typed_value(variable, ASN_COUNTER64, &wide, sizeof(wide));
		break;
	case GAUGE:
		snmp_set_var_typed_integer(variable, ASN_GAUGE, (uint32_t)number);
		break;
	case BITS_PER_SECOND:
		snmp_set_var_typed_integer(variable, ASN_GAUGE,
		                           (long)MIN(number * 1000000, UINT32_MAX));
		break;
	}
}

/* net-snmp's helper for a single instance turns each kind of read into a GET. */
static int answer(netsnmp_mib_handler *handler, netsnmp_handler_registration *registration,
                  netsnmp_agent_request_info *information, netsnmp_request_info *requests)
{
	const struct column *column = registration->my_reg_void;
	const oid ifindex = registration->rootoid[registration->rootoid_len - 1];
	struct if_mib *mib = handler->myvoid;
	const json_t *entry;

	refresh(mib);
	entry = json_object_get(mib->entries, index_key(ifindex).text);
	for (netsnmp_request_info *request = requests; request != NULL; request = request->next) {
		if (entry == NULL)
			netsnmp_set_request_error(information, request, SNMP_NOSUCHINSTANCE);
		else
			set_value(request->requestvb, column->kind,
			          json_object_get(entry, column->key));
	}
	return SNMP_ERR_NOERROR;
}

static void register_cell(struct if_mib *mib, const struct column *column, oid ifindex)
{
	const struct cell_name name = cell_name(column, ifindex);
	netsnmp_handler_registration *registration = netsnmp_create_handler_registration(
		"fwd", answer, name.parts, name.length, HANDLER_CAN_RONLY);

	if (registration == NULL)
		return;
	registration->my_reg_void = (void *)column;
	registration->handler->myvoid = mib;
	netsnmp_register_read_only_instance(registration);
}

static void withdraw_cell(const struct column *column, oid ifindex)
{
	struct cell_name name = cell_name(column, ifindex);

	unregister_mib(name.parts, name.length);
}

void if_mib_follow(struct if_mib *mib)
{
	json_t *wanted, *value;
	const char *key;

	refresh(mib);
	/* Keep this answer: registering waits for snmpd, whose requests meanwhile fetch others. */
	wanted = json_incref(mib->entries);
	json_object_foreach(mib->registered, key, value) {
		for (size_t i = 0; json_object_get(wanted, key) == NULL && i < COLUMN_COUNT; i++)
			withdraw_cell(&COLUMNS[i], strtoul(key, NULL, 10));
	}
	/* A column at a time, as net-snmp is quickest with names that come in order. */
	for (size_t i = 0; i < COLUMN_COUNT; i++) {
		json_object_foreach(wanted, key, value) {
			if (json_object_get(mib->registered, key) == NULL)
				register_cell(mib, &COLUMNS[i], strtoul(key, NULL, 10));
		}
	}
	json_decref(mib->registered);
	mib->registered = wanted;
}
