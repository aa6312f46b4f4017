/* A config file, and after a form feed its route file, either load or get a file and a cause. */
#include <unistd.h>

#include "config/config.h"
#include "input.h"

/* The machine's own files are not under test, and some never end. */
static bool may_name_other_files(const uint8_t *bytes, size_t size)
{
	static const char *const signs[] = {"/dev", "/proc", "/sys", "/run",
	                                    "/tmp", "/usr",  "/var"};

	for (size_t i = 0; i < sizeof(signs) / sizeof(*signs); i++) {
		if (memmem(bytes, size, signs[i], strlen(signs[i])) != NULL)
			return true;
	}
	return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	const uint8_t *end = bytes + size, *split = memchr(bytes, '\f', size) ?: end;
	const uint8_t *routes = split + (split < end);
	struct options options = {.config_path = "fwd.conf"};
	struct error error = {""};
	struct config config;

	if (may_name_other_files(bytes, split - bytes))
		return 0;
	write_file("fwd.conf", bytes, split - bytes);
	write_file("routes.txt", routes, end - routes);
	if (config_load(&config, &options, &error) == 0)
		config_free(&config);
	else
		REQUIRE(strstr(error.text, ": ") != NULL);
	return 0;
}
