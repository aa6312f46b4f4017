/*
 * Signals each thread to drop its own capabilities: Linux keeps them per thread, and some threads
 * are DPDK's.
 */
#include "host/privileges.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_eal.h>

#include "fwd/base/log.h"
#include "fwd/linux/capabilities.h"

enum {
	TRIES = 5000 /* a millisecond apart */
};

static _Atomic uint64_t kept;

/* docs/security.md says what each is for. */
static uint64_t needed_by(const struct config *config)
{
	uint64_t needed = CAPABILITY(CAP_NET_ADMIN) | CAPABILITY(CAP_NET_RAW) |
	                  CAPABILITY(CAP_DAC_READ_SEARCH);

	for (unsigned i = 0; i < config->port_count; i++)
		needed |= config->ports[i].is_pci ? CAPABILITY(CAP_IPC_LOCK) : 0;
	if (config->netns != NULL || config_has_xdp(config) || rte_eal_iova_mode() == RTE_IOVA_PA)
		needed |= CAPABILITY(CAP_SYS_ADMIN);
	return needed;
}

static void reduce_own(int signal __attribute__((unused)))
{
	int saved = errno;

	capabilities_keep(kept);
	errno = saved;
}

/* Returns whether any thread still had more. */
static bool signal_the_privileged(void)
{
	DIR *threads = opendir("/proc/self/task");
	const struct dirent *entry;
	bool any = threads == NULL;

	while (threads != NULL && (entry = readdir(threads)) != NULL) {
		int thread = (int)strtol(entry->d_name, NULL, 10);

		if (thread > 0 && (capabilities_of(thread) & ~kept) != 0)
			any |= tgkill(getpid(), thread, SIGURG) == 0;
	}
	if (threads != NULL)
		closedir(threads);
	return any;
}

void privileges_reduce(const struct config *config)
{
	kept = needed_by(config);
	capabilities_keep(kept);
	sigaction(SIGURG, &(struct sigaction){.sa_handler = reduce_own, .sa_flags = SA_RESTART},
	          NULL);
	for (unsigned try = 0; try < TRIES; try++) {
		if (!signal_the_privileged())
			return;
		usleep(1000);
	}
	log_warning("a thread has kept capabilities that it does not need");
}
