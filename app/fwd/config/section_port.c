#include <errno.h>
#include <string.h>

#include "config/device.h"
#include "config/section.h"
#include "fwd/port/xdp/nic.h"

#define FIELD(name) .offset = offsetof(struct port_config, name)

static int open_port(struct setting *setting, const char *name, struct error *error)
{
	struct config *config = setting->config;
	struct port_config port = {
		.section_line = setting->line,
		.mtu = 1500,
		.rx_descriptors = 1024,
		.tx_descriptors = 1024,
	};
	int result = value_interface(name, port.name, error);

	if (result != 0)
		return result;
	if (strcmp(name, "lo") == 0 || strcmp(name, "all") == 0 || strcmp(name, "default") == 0)
		return error_set(error, EINVAL, "Linux reserves the interface name `%s`", name);
	for (unsigned i = 0; i < config->port_count; i++) {
		if (strcmp(name, config->ports[i].name) == 0)
			return error_set(error, EEXIST, "port %s is already defined on line %u",
			                 name, config->ports[i].section_line);
	}
	if (config->port_count == PORTS_MAX)
		return error_set(error, E2BIG, "fwd drives at most %d ports", PORTS_MAX);
	memcpy(port.interface, port.name, IFNAMSIZ);
	config->ports[config->port_count] = port;
	setting->target = &config->ports[config->port_count++];
	return 0;
}

static int close_port(const struct setting *setting, struct error *error)
{
	const struct port_config *port = setting->target;

	if (port->device == NULL)
		return error_set(error, EINVAL,
		                 "port %s has no device\n"
		                 "  add a line such as: device = 0000:03:00.0",
		                 port->name);
	if (port->is_xdp && port->mtu > XDP_MTU_MAX)
		return error_set(error, ERANGE,
		                 "port %s is an XDP port, and cannot carry an MTU of %u\n"
		                 "  set mtu to %d or less, or bind the NIC to DPDK",
		                 port->name, port->mtu, XDP_MTU_MAX);
	for (const struct port_config *other = setting->config->ports; other < port; other++) {
		if (strcmp(port->name, other->interface) == 0 ||
		    strcmp(port->interface, other->name) == 0)
			return error_set(
				error, EEXIST,
				"of ports %s and %s, one has the name of the other's interface\n"
				"  name an XDP port after its own interface",
				other->name, port->name);
	}
	return 0;
}

static int set_mtu(const struct setting *setting, struct error *error)
{
	struct port_config *port = setting->target;

	port->has_mtu = true;
	return set_number(setting, error);
}

static int set_device(const struct setting *setting, struct error *error)
{
	struct port_config *port = setting->target;
	int result = device_parse(setting->value, port, error);

	port->line = setting->line;
	for (struct port_config *other = setting->config->ports; result == 0 && other < port;
	     other++) {
		if (device_same(port->device, other->device))
			return error_set(error, EEXIST,
			                 "port %s already has the device %.*s, on line %u",
			                 other->name, (int)strcspn(port->device, ","), port->device,
			                 other->line);
	}
	return result;
}

static int set_address(const struct setting *setting, struct error *error)
{
	const struct port_config *port = setting->target;
	struct config *config = setting->config;

	return provision_add_address(&config->provision, port->name, setting->value,
	                             setting_origin(setting), error);
}

static int set_mac(const struct setting *setting, struct error *error)
{
	static const uint8_t zero[MAC_BYTES];
	struct port_config *port = setting->target;
	int result = value_mac(setting->value, port->mac, error);

	if (result != 0)
		return result;
	if ((port->mac[0] & 1) != 0 || memcmp(port->mac, zero, MAC_BYTES) == 0)
		return error_set(error, EINVAL,
		                 "%s is a multicast or all-zero MAC address\n"
		                 "  one that starts with 02 is yours to choose",
		                 setting->value);
	port->has_mac = true;
	return 0;
}

static int set_descriptors(const struct setting *setting, struct error *error)
{
	struct error cause;
	int result = set_number(setting, &cause);

	if (result != 0)
		error_format(
			error,
			"%s\n  em and ixgbe ports take 64 to 4096, and fwd fits the number to the port",
			cause.text);
	return result;
}

static const struct key keys[] = {
	{"device", set_device, .verbatim = true},
	{"address", set_address, .repeatable = true, .locates_errors = true},
	{.name = "mac", .set = set_mac},
	{"mtu", set_mtu, FIELD(mtu), .range = {MTU_MIN, MTU_MAX, 0}},
	{"rx_queues", set_number, FIELD(rx_queues), .range = {1, RX_QUEUES_MAX, 0}},
	{"rx_descriptors", set_descriptors, FIELD(rx_descriptors), .range = {1, UINT16_MAX, 1024}},
	{"tx_descriptors", set_descriptors, FIELD(tx_descriptors), .range = {1, UINT16_MAX, 1024}},
	{0},
};

const struct section port_section = {
	.kind = "port",
	.keys = keys,
	.open = open_port,
	.close = close_port,
};
