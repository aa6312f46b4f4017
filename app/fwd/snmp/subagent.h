/*
 * Keeps fwd-snmp running while there is an [snmp] section. For the control thread.
 *
 * The AgentX subagent is a program of its own because net-snmp's library waits for snmpd, and
 * cannot be stopped while it does. So too that library, and the Perl and OpenSSL that it loads,
 * stay out of the process that has the ports and the capabilities.
 */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "config/config.h"
#include "fwd/linux/netns.h"

/* Starts zeroed, but for the first two. */
struct subagent {
	const char *control_socket;
	const struct netns *netns;
	char agentx[AGENTX_PATH_BYTES]; /* empty while it is off */
	pid_t pid;                      /* or 0 */
	unsigned failures;              /* that have been logged */
};

/* Whether subagent_configure() could start it. An empty `agentx` stands for none. */
int subagent_check(const char *agentx, struct error *error);

/* Starts it, moves it to another socket, or ends it. */
void subagent_configure(struct subagent *subagent, const char *agentx);

/* Once a second: starts it again if it has ended. */
void subagent_tick(struct subagent *subagent);
