/*
 * fwd-snmp, the AgentX subagent that fwd runs for its [snmp] section. It asks fwd's control socket
 * for the counters, and ends with fwd.
 */
#include "snmp/netsnmp.h"

#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fwd/base/log.h"
#include "fwd/linux/capabilities.h"
#include "snmp/if_mib.h"

#define NAME "fwd-snmp"

enum {
	EXIT_USAGE = 2
};

enum argument {
	FWD_PID = 1,
	CONTROL_SOCKET,
	MASTER_SOCKET,
	NAMESPACE_MARK, /* the inode of /proc/net/dev among the twins, or 0 */
	ARGUMENTS
};

struct master {
	const char *path;
	unsigned long twins_mark;
	bool is_connected;
	bool was_refused; /* since it connected */
	int obstacle;     /* the errno that was logged last */
};

static bool is_among_the_twins(const struct master *master, netsnmp_session *session)
{
	const netsnmp_transport *transport = snmp_sess_transport(snmp_sess_pointer(session));
	struct ucred peer;
	socklen_t size = sizeof(peer);
	struct stat status;
	char path[64];

	if (master->twins_mark == 0 || transport == NULL ||
	    getsockopt(transport->sock, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
		return true;
	snprintf(path, sizeof(path), "/proc/%d/net/dev", peer.pid);
	return stat(path, &status) != 0 || status.st_ino == master->twins_mark;
}

static int on_connection(int major __attribute__((unused)), int event, void *session, void *context)
{
	struct master *master = context;

	if (event == SNMPD_CALLBACK_INDEX_STOP && master->is_connected)
		log_warning("snmp: lost snmpd at %s, and waiting for it", master->path);
	master->is_connected = event == SNMPD_CALLBACK_INDEX_START;
	if (!master->is_connected)
		return 0;
	master->was_refused = false;
	master->obstacle = 0;
	log_info("snmp: connected to snmpd at %s", master->path);
	if (!is_among_the_twins(master, session))
		log_warning(
			"snmp: snmpd is in another network namespace than the twins, so they hide "
			"any of its interfaces that has the same ifindex\n"
			"  run it with `ip netns exec`, or systemd's NetworkNamespacePath");
	return 0;
}

/* Of all that net-snmp has to say, only this is of use to an operator, and only once. */
static int on_message(int major __attribute__((unused)), int minor __attribute__((unused)),
                      void *message, void *context)
{
	struct master *master = context;

	if (!master->was_refused &&
	    strstr(((const struct snmp_log_message *)message)->msg, "registering pdu failed")) {
		master->was_refused = true;
		log_warning("snmp: snmpd has not accepted all of fwd's interfaces\n"
		            "  another subagent, or another fwd, may have the same ifindexes");
	}
	return 0;
}

static void explain_waiting(struct master *master)
{
	const int obstacle = access(master->path, W_OK) == 0 ? ECONNREFUSED : errno;

	if (master->is_connected || obstacle == master->obstacle)
		return;
	master->obstacle = obstacle;
	log_warning("snmp: cannot reach snmpd at %s: %s\n  fwd keeps trying; %s", master->path,
	            strerror(obstacle),
	            obstacle == EACCES ? "give its user the socket, with agentXPerms in snmpd.conf"
	                               : "start snmpd, with `master agentx` in snmpd.conf");
}

static void set_flag(unsigned alarm __attribute__((unused)), void *flag)
{
	*(bool *)flag = true;
}

/* Keeps net-snmp from reading or writing any file, and from starting Perl. */
static void confine_library(void)
{
	static const char *const lists[] = {"MIBS", "MIBDIRS", "SNMPCONFPATH"};
	static const int switches[] = {
		NETSNMP_DS_LIB_DONT_READ_CONFIGS,       NETSNMP_DS_LIB_DONT_PERSIST_STATE,
		NETSNMP_DS_LIB_DISABLE_PERSISTENT_LOAD, NETSNMP_DS_LIB_DISABLE_PERSISTENT_SAVE,
		NETSNMP_DS_LIB_DONT_LOAD_HOST_FILES,    NETSNMP_DS_LIB_ALARM_DONT_USE_SIG,
	};

	for (size_t i = 0; i < sizeof(lists) / sizeof(*lists); i++)
		setenv(lists[i], "", true);
	for (size_t i = 0; i < sizeof(switches) / sizeof(*switches); i++)
		netsnmp_ds_set_boolean(NETSNMP_DS_LIBRARY_ID, switches[i], true);
	set_persistent_directory("/proc/self/none"); /* which cannot be made */
	netsnmp_ds_set_boolean(NETSNMP_DS_APPLICATION_ID, NETSNMP_DS_AGENT_DISABLE_PERL, true);
}

static void start_library(struct master *master)
{
	char address[PATH_MAX];

	confine_library();
	snmp_enable_calllog();
	snmp_register_callback(SNMP_CALLBACK_LIBRARY, SNMP_CALLBACK_LOGGING, on_message, master);
	snmp_register_callback(SNMP_CALLBACK_APPLICATION, SNMPD_CALLBACK_INDEX_START, on_connection,
	                       master);
	snmp_register_callback(SNMP_CALLBACK_APPLICATION, SNMPD_CALLBACK_INDEX_STOP, on_connection,
	                       master);
	snprintf(address, sizeof(address), "unix:%s", master->path);
	netsnmp_ds_set_boolean(NETSNMP_DS_APPLICATION_ID, NETSNMP_DS_AGENT_ROLE, true);
	netsnmp_ds_set_string(NETSNMP_DS_APPLICATION_ID, NETSNMP_DS_AGENT_X_SOCKET, address);
	init_agent(NAME);
	/* The library then tries to connect every second, and registers everything again. */
	netsnmp_ds_set_int(NETSNMP_DS_APPLICATION_ID, NETSNMP_DS_AGENT_AGENTX_PING_INTERVAL, 1);
	init_snmp(NAME);
}

/* Gives up what it has inherited from fwd's control thread. Returns false if fwd has ended. */
static bool step_down(pid_t fwd)
{
	sigset_t signals;

	capabilities_keep(0);
	setpriority(PRIO_PROCESS, 0, MAX(getpriority(PRIO_PROCESS, 0), 0));
	/* A terminal's SIGINT and SIGHUP stay blocked: they are for fwd. */
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_UNBLOCK, &signals, NULL);
	log_stop_waiting();
	return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == fwd;
}

int main(int argc, char **argv)
{
	struct master master = {0};
	struct if_mib mib = {0};
	bool is_due = true;

	if (argc != ARGUMENTS) {
		fputs(NAME ": fwd runs this program itself\n  add an [snmp] section to fwd.conf\n",
		      stderr);
		return EXIT_USAGE;
	}
	if (!step_down((pid_t)strtol(argv[FWD_PID], NULL, 10)))
		return EXIT_FAILURE;
	master.path = argv[MASTER_SOCKET];
	master.twins_mark = strtoul(argv[NAMESPACE_MARK], NULL, 10);
	mib.control_socket = argv[CONTROL_SOCKET];
	start_library(&master);
	snmp_alarm_register(1, SA_REPEAT, set_flag, &is_due);
	for (;;) {
		if (is_due) {
			is_due = false;
			explain_waiting(&master);
			if_mib_follow(&mib);
		}
		agent_check_and_process(true);
	}
}
