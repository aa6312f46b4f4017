/* Any bytes on the control socket of a whole running fwd get one line: a result or an error. */
#include <pthread.h>
#include <sanitizer/lsan_interface.h>
#include <signal.h>
#include <sys/un.h>
#include <unistd.h>

#include "control_loop.h"
#include "input.h"

static const char text[] = "[fwd]\nsocket = fwd.sock\n"
			   "[port em0]\ndevice = net_null0,no-rx=1\n"
			   "address = 198.18.0.1/24\naddress = 2001:db8::1/64\n"
			   "[routes]\nneighbor = 198.18.0.2 lladdr 02:00:00:00:00:02 dev em0\n"
			   "route = 198.19.0.0/16 nexthop via 198.18.0.2 nexthop via 198.18.0.3\n"
			   "[service echo]\ntype = echo\nlisten = *:7\n";

static struct options options;
static struct config config;
static struct control_socket control;
static struct router *router;

static void *serve(void *unused)
{
	control_loop_run(router, &control, -1, 0);
	return unused;
}

int LLVMFuzzerInitialize(int *argc __rte_unused, char ***argv __rte_unused)
{
	static char *words[] = {"fwd",      "--no-huge", "--no-telemetry", "--", "--config",
	                        "fwd.conf", NULL};
	struct error error;
	pthread_t thread;

	write_file("fwd.conf", text, strlen(text));
	REQUIRE(unshare(CLONE_NEWNET) == 0);
	REQUIRE(options_parse(&options, RTE_DIM(words) - 1, words, &error) == 0);
	REQUIRE(config_load(&config, &options, &error) == 0);
	REQUIRE(control_socket_open(&control, config.socket, &error) == 0);
	router = router_start(&config, &options, &error);
	REQUIRE(router != NULL && pthread_create(&thread, NULL, serve, NULL) == 0);
	__lsan_register_root_region(router->fib, sizeof(*router->fib));
	return 0;
}

/* libFuzzer looks for hangs on a timer, whose signal would cut the wait for an answer short. */
static void outlast_alarms(void)
{
	struct sigaction action;

	sigaction(SIGALRM, NULL, &action);
	action.sa_flags |= SA_RESTART;
	sigaction(SIGALRM, &action, NULL);
}

static void ask(const void *request, size_t size)
{
	struct sockaddr_un address = {AF_UNIX, "fwd.sock"};
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);
	size_t room = 0;
	char *line = NULL;
	json_t *reply;
	FILE *stream;

	REQUIRE(fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0);
	send(fd, request, size, MSG_NOSIGNAL);
	shutdown(fd, SHUT_WR);
	stream = fdopen(fd, "r");
	REQUIRE(stream != NULL && getline(&line, &room, stream) > 0);
	reply = json_loads(line, JSON_ALLOW_NUL, NULL);
	REQUIRE(json_object_get(reply, "result") != NULL ||
	        json_string_length(json_object_get(reply, "error")) > 0);
	json_decref(reply);
	free(line);
	fclose(stream);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static const char calm[] = "{\"command\": \"set\", \"arguments\": "
				   "[\"hz\", \"0\", \"idle\", \"sleep\"]}\n";

	outlast_alarms();
	ask(bytes, size);
	if (!polling_equal(router->datapath.live.polling, config_polling(&config)))
		ask(calm, strlen(calm));
	return 0;
}
