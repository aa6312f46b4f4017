#include "command/arguments.h"

#include "fwd/mirror/listing.h"
#include "syntax/suggest.h"
#include "syntax/value.h"

int argument_number(const struct control_call *call, const char *name, uint32_t min, uint32_t max,
                    uint32_t *number, struct error *error)
{
	const char *text = argument_text(call, name);

	if (text == NULL)
		return 0;
	return value_number(name, text, (struct number_range){min, max, 0}, number, error);
}

int argument_address(const struct control_call *call, const char *name, struct ip_address *address,
                     struct error *error)
{
	const char *text = argument_text(call, name);

	return text != NULL ? value_address(text, address, error) : 0;
}

int find_port(const struct router *router, const char *name, struct error *error)
{
	struct suggestion suggestion = {.word = name};

	for (unsigned i = 0; i < router->config->port_count; i++) {
		if (strcmp(name, router->ports[i].name) == 0)
			return i;
		suggestion_offer(&suggestion, router->ports[i].name);
	}
	return error_set(error, ENODEV, "there is no port `%.64s`%s", name,
	                 suggestion_cure(&suggestion));
}

const struct interface_view *find_vrf(const struct mirror *mirror, const char *name,
                                      struct error *error)
{
	const struct interface_table *interfaces = mirror_interfaces(mirror);
	struct suggestion suggestion = {.word = name};
	const struct interface_view *vrf = NULL;

	while ((vrf = interface_next(interfaces, vrf, INTERFACE_VRF)) != NULL) {
		if (strcmp(name, vrf->link.name) == 0)
			return vrf;
		suggestion_offer(&suggestion, vrf->link.name);
	}
	error_format(error, "there is no VRF `%.64s`%s", name,
	             suggestion.best != NULL ? suggestion_cure(&suggestion)
	                                     : "\n  `ip vrf` lists them");
	return NULL;
}
