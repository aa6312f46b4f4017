#include "host/sysfs.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ROOT "/sys/"

/* Fills `path` from the calling function's own format and arguments. */
#define FORMAT_PATH(path, format) \
	do { \
		va_list arguments; \
		va_start(arguments, format); \
		vsnprintf(stpcpy(path, ROOT), sizeof(path) - strlen(ROOT), format, arguments); \
		va_end(arguments); \
	} while (0)

static void read_line(const char *path, char *line, size_t size)
{
	FILE *file = fopen(path, "re");

	if (file == NULL || fgets(line, size, file) == NULL)
		line[0] = '\0';
	line[strcspn(line, "\n")] = '\0';
	if (file != NULL)
		fclose(file);
}

bool sysfs_exists(const char *format, ...)
{
	char path[PATH_MAX];

	FORMAT_PATH(path, format);
	return access(path, F_OK) == 0;
}

struct sysfs_text sysfs_line(const char *format, ...)
{
	struct sysfs_text line;
	char path[PATH_MAX];

	FORMAT_PATH(path, format);
	read_line(path, line.text, sizeof(line.text));
	return line;
}

struct sysfs_text sysfs_link(const char *format, ...)
{
	char path[PATH_MAX], target[PATH_MAX] = "";
	struct sysfs_text name = {""};

	FORMAT_PATH(path, format);
	if (readlink(path, target, sizeof(target) - 1) > 0)
		snprintf(name.text, sizeof(name.text), "%s", basename(target));
	return name;
}

long sysfs_number(long otherwise, const char *format, ...)
{
	char path[PATH_MAX], line[32], *end;
	long number;

	FORMAT_PATH(path, format);
	read_line(path, line, sizeof(line));
	number = strtol(line, &end, 0);
	return end != line ? number : otherwise;
}

cpu_set_t sysfs_cpus(const char *format, ...)
{
	char path[PATH_MAX], line[4 * CPU_SETSIZE];
	cpu_set_t cpus;

	FORMAT_PATH(path, format);
	read_line(path, line, sizeof(line));
	CPU_ZERO(&cpus);
	for (char *rest = line, *range; (range = strsep(&rest, ",")) != NULL && *range != '\0';) {
		unsigned long first = strtoul(range, &range, 10);
		unsigned long last = *range == '-' ? strtoul(range + 1, NULL, 10) : first;

		for (unsigned long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
			CPU_SET(cpu, &cpus);
	}
	return cpus;
}

glob_t sysfs_glob(const char *format, ...)
{
	char pattern[PATH_MAX];
	glob_t found = {0};

	FORMAT_PATH(pattern, format);
	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		char *path = found.gl_pathv[i];

		memmove(path, path + strlen(ROOT), strlen(path) - strlen(ROOT) + 1);
	}
	return found;
}
