#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

#include "config/section.h"
#include "fwd/mirror/cause/cause.h"

static int set_cpus(const struct setting *setting, struct error *error)
{
	struct config *config = setting->config;
	int result = value_cpus(setting->value, &config->cpus, error);

	config->cpus_line = setting->line;
	if (result != 0)
		return result;
	if (CPU_COUNT(&config->cpus) > WORKERS_MAX)
		return error_set(error, EINVAL,
		                 "cpus lists %d CPUs, and fwd runs at most %d workers",
		                 CPU_COUNT(&config->cpus), WORKERS_MAX);
	return 0;
}

static int set_netns(const struct setting *setting, struct error *error)
{
	const char *name = setting->value;

	if (strlen(name) > NAME_MAX || strpbrk(name, "/ ") != NULL || strcmp(name, ".") == 0 ||
	    strcmp(name, "..") == 0)
		return error_set(error, EINVAL,
		                 "`%.64s` cannot be the name of a network namespace\n"
		                 "  give a name as `ip netns` lists it, without spaces or /",
		                 name);
	return set_text(setting, error);
}

static int set_socket(const struct setting *setting, struct error *error)
{
	size_t length = strlen(setting->value),
	       limit = sizeof((struct sockaddr_un){0}.sun_path) - 1;

	if (length > limit)
		return error_set(error, ENAMETOOLONG,
		                 "the socket's path has %zu bytes, and Linux allows %zu\n"
		                 "  choose a shorter one, such as " CONTROL_DEFAULT_SOCKET,
		                 length, limit);
	if (setting->value[length - 1] == '/')
		return error_set(error, EISDIR,
		                 "the socket's path names a directory\n"
		                 "  add a file name, as in " CONTROL_DEFAULT_SOCKET);
	return set_text(setting, error);
}

static int set_variant(const struct setting *setting, struct error *error)
{
	static const char *const variants[] = {"auto", "scalar", "baseline", "avx2", NULL};
	int choice = value_choice("variant", setting->value, variants, error);
	struct setting canonical = *setting;

	if (choice < 0)
		return choice;
	if (choice == 0) {
		free(setting->config->variant);
		setting->config->variant = NULL;
		return 0;
	}
	canonical.value = variants[choice];
	return set_text(&canonical, error);
}

static int set_bypass(const struct setting *setting, struct error *error)
{
	static const char *const kinds[] = {[BYPASS_RULES] = "rules",
	                                    [BYPASS_IPSEC] = "ipsec",
	                                    [BYPASS_FIREWALL] = "firewall",
	                                    [BYPASS_TC] = "tc",
	                                    [BYPASS_MODULES] = "modules",
	                                    [BYPASS_KINDS] = "none",
	                                    NULL};
	unsigned bypass = 0;

	for (const char *text = setting->value; *(text += strspn(text, ", ")) != '\0';) {
		int choice = value_next_choice("bypass", &text, kinds, error);

		if (choice < 0)
			return choice;
		bypass |= 1 << choice;
	}
	if (bypass > 1 << BYPASS_KINDS)
		return error_set(error, EINVAL,
		                 "bypass names both `none` and something\n  remove one");
	setting->config->bypass = bypass & ~(1 << BYPASS_KINDS);
	return 0;
}

static const struct key keys[] = {
	{.name = "cpus", .set = set_cpus},
	{"netns", set_netns, .offset = offsetof(struct config, netns)},
	{"socket", set_socket, .verbatim = true, .offset = offsetof(struct config, socket)},
	{"socket_group", set_text, .offset = offsetof(struct config, socket_group)},
	{"variant", set_variant, .offset = offsetof(struct config, variant)},
	{.name = "bypass", .set = set_bypass},
	{"keep_twins", set_number, .offset = offsetof(struct config, keep_twins),
         .range = {0, 3600, 0}},
	{"max_flows", set_number, .offset = offsetof(struct config, max_flows),
         .range = {1, MAX_FLOWS_MAX, 1000}},
	{0},
};

const struct section fwd_section = {.kind = "fwd", .keys = keys};
