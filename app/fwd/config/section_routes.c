#include "config/section.h"

static int set_route(const struct setting *setting, struct error *error)
{
	return provision_add_route(&setting->config->provision, setting->value,
	                           setting_origin(setting), error);
}

static int set_neighbor(const struct setting *setting, struct error *error)
{
	return provision_add_neighbor(&setting->config->provision, setting->value,
	                              setting_origin(setting), error);
}

static int set_file(const struct setting *setting, struct error *error)
{
	return provision_add_file(&setting->config->provision, setting->value,
	                          setting_origin(setting), error);
}

static const struct key keys[] = {
	{"route", set_route, .repeatable = true, .locates_errors = true},
	{"neighbor", set_neighbor, .repeatable = true, .locates_errors = true},
	{"file", set_file, .repeatable = true, .locates_errors = true, .verbatim = true},
	{0},
};

const struct section routes_section = {.kind = "routes", .keys = keys};
