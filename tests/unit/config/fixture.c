#include "fixture.h"

#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#define SCRATCH "/tmp/fwd-config-test-"

void enter_scratch(void)
{
	char path[] = SCRATCH "XXXXXX";

	cr_assert_not_null(mkdtemp(path));
	cr_assert_eq(chdir(path), 0);
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
	(void)info, (void)type, (void)walk;
	return remove(path);
}

void leave_scratch(void)
{
	char path[PATH_MAX];

	if (getcwd(path, sizeof(path)) != NULL && strstr(path, SCRATCH) != NULL)
		nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

void write_bytes(const char *path, const void *bytes, size_t size)
{
	FILE *file = fopen(path, "w");

	cr_assert_not_null(file);
	cr_assert_eq(fwrite(bytes, 1, size, file), size);
	cr_assert_eq(fclose(file), 0);
}

void write_text(const char *path, const char *text)
{
	write_bytes(path, text, strlen(text));
}

int try_load(struct config *config, const char *flags, struct error *error)
{
	char line[512], *argv[64], *rest = line;
	struct options options;
	int argc = 0;

	snprintf(line, sizeof(line), "fwd --config fwd.conf %s", flags);
	while ((argv[argc] = strtok_r(rest, " ", &rest)) != NULL)
		argc++;
	return options_parse(&options, argc, argv, error) ?: config_load(config, &options, error);
}

void load(struct config *config, const char *text)
{
	struct error error = {0};

	write_text("fwd.conf", text);
	cr_assert_eq(try_load(config, "", &error), 0, "%s", error.text);
}

void load_routes(struct config *config, const char *routes)
{
	write_text("routes.txt", routes);
	load(config, WITH_ROUTE_FILE);
}

void expect_refusal(const char *location, const char *words)
{
	struct error error = {0};
	struct config config;

	cr_assert_lt(try_load(&config, "", &error), 0, "accepted; expected %s%s", location, words);
	cr_expect(strstr(error.text, location) == error.text && strstr(error.text, words) != NULL,
	          "expected %s ... %s, got %s", location, words, error.text);
}
