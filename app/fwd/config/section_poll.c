#include "config/section.h"

static int set_idle(const struct setting *setting, struct error *error)
{
	static const char *const modes[] = {"sleep", "spin", NULL};
	int choice = value_choice("idle", setting->value, modes, error);

	if (choice < 0)
		return choice;
	setting->config->idle_spin = choice == 1;
	return 0;
}

static const struct key keys[] = {
	{"burst", set_number, .offset = offsetof(struct config, burst), .range = {1, BURST_MAX, 0}},
	{"hz", set_number, .offset = offsetof(struct config, hz), .range = {0, 1000000, 1000}},
	{"quota", set_number, .offset = offsetof(struct config, quota), .range = {0, 65535, 1024}},
	{.name = "idle", .set = set_idle},
	{0},
};

const struct section poll_section = {.kind = "poll", .keys = keys};

struct polling config_polling(const struct config *config)
{
	return (struct polling){.hz = config->hz,
	                        .quota = config->quota,
	                        .burst = config->burst,
	                        .spin = config->idle_spin};
}

int config_set_polling(struct polling *polling, const char *name, const char *value,
                       struct error *error)
{
	struct config config = {.hz = polling->hz,
	                        .quota = polling->quota,
	                        .burst = polling->burst,
	                        .idle_spin = polling->spin};
	int result = section_find_key(&poll_section, name, error);

	if (result >= 0)
		result = keys[result].set(
			&(struct setting){&config, &config, &keys[result], value, 0}, error);
	if (result == 0)
		*polling = config_polling(&config);
	return result;
}
