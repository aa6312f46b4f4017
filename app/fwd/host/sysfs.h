/* Reading /sys. Each path is a printf format, relative to it. */
#pragma once

#include <glob.h>
#include <limits.h>
#include <sched.h>
#include <stdbool.h>

#define SYSFS_PATH(at) __attribute__((format(printf, at, (at) + 1)))

struct sysfs_text {
	char text[NAME_MAX + 1]; /* "" if there is no such file */
};

bool sysfs_exists(const char *format, ...) SYSFS_PATH(1);

/* A file's first line, without its end. */
struct sysfs_text sysfs_line(const char *format, ...) SYSFS_PATH(1);

/* The last part of what a symbolic link leads to. */
struct sysfs_text sysfs_link(const char *format, ...) SYSFS_PATH(1);

/* In decimal, or in hexadecimal after 0x. */
long sysfs_number(long otherwise, const char *format, ...) SYSFS_PATH(2);

/* A list such as 0-3,8. */
cpu_set_t sysfs_cpus(const char *format, ...) SYSFS_PATH(1);

/* The paths that match, relative to /sys as well. They are for globfree() to release. */
glob_t sysfs_glob(const char *format, ...) SYSFS_PATH(1);
