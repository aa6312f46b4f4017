#include <errno.h>
#include <string.h>

#include "config/section.h"

#define DEFAULT_AGENTX "/var/agentx/master"

static int set_agentx(const struct setting *setting, struct error *error)
{
	struct config *config = setting->config;
	const char *path = setting->value;

	/* As snmpd.conf may have it. */
	if (strncmp(path, "unix:", strlen("unix:")) == 0)
		path += strlen("unix:");
	if (*path != '/')
		return error_set(error, EINVAL,
		                 "`%.64s` is not the full path of a Unix socket\n"
		                 "  give snmpd's agentXSocket, which is usually " DEFAULT_AGENTX,
		                 setting->value);
	if (strlen(path) >= sizeof(config->agentx))
		return error_set(error, ENAMETOOLONG,
		                 "a socket's path has at most %zu bytes\n"
		                 "  give snmpd a shorter agentXSocket",
		                 sizeof(config->agentx) - 1);
	memcpy(config->agentx, path, strlen(path) + 1);
	return 0;
}

static int close_snmp(const struct setting *setting, struct error *error __attribute__((unused)))
{
	if (setting->config->agentx[0] == '\0')
		memcpy(setting->config->agentx, DEFAULT_AGENTX, sizeof(DEFAULT_AGENTX));
	return 0;
}

const struct section snmp_section = {
	.kind = "snmp",
	.keys = (const struct key[]){{.name = "agentx", .set = set_agentx}, {0}},
	.close = close_snmp,
};
