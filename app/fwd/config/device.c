#include "config/device.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "syntax/text.h"
#include "syntax/value.h"

enum {
	DEVICE_BYTES_MAX = 4096,
};

/*
 * Drops the spaces that people put around commas and equals signs, where DPDK takes none. An
 * argument's value may be a path, and is otherwise kept as it was written.
 */
static void squeeze(const char *text, char *out)
{
	bool in_value = false;
	char previous = ',';

	while (*text != '\0') {
		const char *character = text;
		char plain = text_take(&text);
		bool is_blank = plain == ' ' || plain == 0;

		if (is_blank && (strchr(",=", previous) != NULL ||
		                 strchr(",=", *text_skip_blanks(text)) != NULL))
			continue;
		if (in_value || !is_blank)
			out = mempcpy(out, character, text - character);
		else if (plain == ' ')
			*out++ = ' ';
		in_value = plain == '=' || (in_value && plain != ',');
		previous = plain ?: previous;
	}
	*out = '\0';
}

/* Reads a hexadecimal field and the separator after it. */
static bool take_field(const char **text, const char *separators, unsigned long max,
                       unsigned long *field)
{
	char *end;

	if (!isxdigit(**text))
		return false;
	*field = strtoul(*text, &end, 16);
	*text = end + (*end != '\0');
	return *field <= max && (*end == '\0' ? *separators == ',' : *end == *separators);
}

static int parse_pci(const char *text, char *out, size_t size, struct error *error)
{
	size_t length = strcspn(text, ",");
	bool has_domain = memchr(text, ':', length) != memrchr(text, ':', length);
	unsigned long domain = 0, bus, slot, function;
	const char *at = text;

	if ((has_domain && !take_field(&at, ":", UINT32_MAX, &domain)) ||
	    !take_field(&at, ":", 0xff, &bus) || !take_field(&at, ".", 0x1f, &slot) ||
	    !take_field(&at, ",", 7, &function))
		return error_set(error, EINVAL,
		                 "`%.64s` is not a PCI address\n"
		                 "  write it as `lspci -D` does, as in 0000:03:00.0",
		                 text);
	snprintf(out, size, "%04lx:%02lx:%02lx.%lx%s", domain, bus, slot, function, text + length);
	return 0;
}

static int check_devargs(const char *text, struct error *error)
{
	size_t length = strcspn(text, ",");

	/* DPDK's names have a driver (net_tap0), a bus (vmbus:..., bus=...) or a UUID's dashes. */
	if (strcspn(text, "_:=-") >= length || strcspn(text, " ") < length || !isalnum(text[0]))
		return error_set(error, EINVAL,
		                 "`%.64s` is neither a PCI address nor a DPDK device\n"
		                 "  a Linux interface is given as: xdp:NAME",
		                 text);
	return 0;
}

static int parse_xdp(const char *interface, struct port_config *port, struct error *error)
{
	int result;

	if (strchr(interface, ',') != NULL)
		return error_set(error, EINVAL,
		                 "an XDP port takes no arguments\n  write only: xdp:NAME");
	memset(port->interface, 0, sizeof(port->interface));
	result = value_interface(interface + strspn(interface, " "), port->interface, error);
	port->is_xdp = true;
	if (result == 0 && asprintf(&port->device, "xdp:%s", port->interface) < 0) {
		port->device = NULL;
		return error_set(error, ENOMEM, "out of memory");
	}
	return result;
}

int device_parse(const char *text, struct port_config *port, struct error *error)
{
	char squeezed[DEVICE_BYTES_MAX + 1] = "", pci[sizeof(squeezed) + 16];
	const char *name = squeezed;
	int result;

	if (strlen(text) > DEVICE_BYTES_MAX)
		return error_set(error, E2BIG, "the device is longer than the limit of %d bytes",
		                 DEVICE_BYTES_MAX);
	squeeze(text, squeezed);
	if (strncasecmp(name, "xdp:", 4) == 0)
		return parse_xdp(name + 4, port, error);
	if (strncasecmp(name, "pci:", 4) == 0 || strncasecmp(name, "pci@", 4) == 0)
		name += 4;
	port->is_pci = name != squeezed || name[strspn(name, "0123456789abcdefABCDEF")] == ':';
	result = port->is_pci ? parse_pci(name, pci, sizeof(pci), error)
	                      : check_devargs(name, error);
	if (result != 0)
		return result;
	port->device = strdup(port->is_pci ? pci : name);
	return port->device == NULL ? error_set(error, ENOMEM, "out of memory") : 0;
}

bool device_same(const char *a, const char *b)
{
	size_t length = strcspn(a, ",");

	/* In bus=...,name=... the name is among the arguments. */
	if (memchr(a, '=', length) != NULL)
		return strcmp(a, b) == 0;
	return length == strcspn(b, ",") && strncmp(a, b, length) == 0;
}
