#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "answer.h"
#include "capture/filter.h"
#include "capture/session.h"
#include "client.h"
#include "quantity.h"

/* The first four are in the order of enum capture_event. */
enum {
	IN,
	OUT,
	PUNTED,
	DROPPED,
	REASON,
	RULE,
	TABLE,
	FAMILY,
	ALL,
	PORT,
	WRITE,
	SNAPLEN,
	COUNT,
	DURATION,
	SIZE
};

#define FILE_SIZE_DEFAULT (UINT64_C(1) << 30)

static json_t *list_of(const char *commas)
{
	char *copy = strdup(commas ?: ""), *rest = commas != NULL ? copy : NULL;
	json_t *list = json_array();

	for (const char *item; (item = strsep(&rest, ",")) != NULL;)
		json_array_append_new(list, client_word(item));
	free(copy);
	return list;
}

static json_t *points_of(const char *const *values)
{
	json_t *points = json_array();

	for (int point = IN; point <= DROPPED; point++) {
		if (values[point] != NULL || values[ALL] != NULL)
			json_array_append_new(points, json_string(capture_event_name(point)));
	}
	if (json_array_size(points) > 0 || values[REASON] != NULL || values[RULE] != NULL)
		return points;
	json_decref(points);
	return list_of("in,out");
}

static int start(const struct invocation *invocation, struct capture_session *session)
{
	const char *const *values = invocation->values;
	struct control_request request = {.command = "capture", .stream = &session->socket};
	json_t *filter = NULL;
	struct error error;

	if (invocation->words[0] != NULL) {
		filter = filter_compile(invocation->words, &error);
		if (filter == NULL)
			return fail("%s", error.text);
	}
	request.arguments =
		json_pack("{s:o, s:o, s:o, s:o, s:o*}", "ports", list_of(values[PORT]), "points",
	                  points_of(values), "reasons", list_of(values[REASON]), "snaplen",
	                  client_word(values[SNAPLEN] ?: "0"), "filter", filter);
	for (int flag = RULE; flag <= FAMILY; flag++) {
		if (values[flag] != NULL)
			json_object_set_new(request.arguments,
			                    invocation->command->flags[flag].name,
			                    client_word(values[flag]));
	}
	session->legend = client_ask(invocation, request);
	return session->legend != NULL ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool writes_to_stdout(const struct invocation *invocation)
{
	return invocation->values[WRITE] == NULL || strcmp(invocation->values[WRITE], "-") == 0;
}

/* Opens the file for its owner alone, as it holds other people's traffic. */
static int open_file(const struct invocation *invocation, struct pcapng *file)
{
	const char *path = invocation->values[WRITE];
	struct stat info;

	file->fd = writes_to_stdout(invocation)
	                   ? STDOUT_FILENO
	                   : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (file->fd < 0 || fstat(file->fd, &info) != 0)
		return fail("cannot write %s: %m", path);
	if (isatty(file->fd))
		return fail("pcapng is not for a terminal\n  pipe it, as in: | tcpdump -nr -");
	if (file->size_max == 0)
		file->size_max = S_ISREG(info.st_mode) ? FILE_SIZE_DEFAULT : UINT64_MAX;
	return 0;
}

/* Returns how the session ended. Some file systems report a failed write only at the close. */
static int run_and_close(const struct invocation *invocation, struct capture_session *session)
{
	int end = session_run(session);

	if (!writes_to_stdout(invocation) && close(session->file->fd) != 0 && end >= 0)
		return -errno;
	return end;
}

static int conclude(const struct invocation *invocation, const struct capture_session *session,
                    int end)
{
	if (invocation->json && !writes_to_stdout(invocation)) {
		json_t *tally = json_pack("{s:I, s:I}", "packets", (json_int_t)session->packets,
		                          "lost", (json_int_t)session->lost);

		print_json(tally);
		json_decref(tally);
	}
	fprintf(stderr, "%llu captured, %llu lost for want of room\n",
	        (unsigned long long)session->packets, (unsigned long long)session->lost);
	if (end == SESSION_FILLED)
		fprintf(stderr, "stopped at %s bytes; --size allows more\n",
		        scaled_text(session->file->size_max, 1024).text);
	if (end == SESSION_CUT_OFF)
		return fail("fwd has ended the capture\n  it may have been stopped");
	if (end == SESSION_FILLED && invocation->values[SIZE] == NULL &&
	    (invocation->values[COUNT] != NULL || invocation->values[DURATION] != NULL))
		return fail("the file was full before --count or --duration was reached\n"
		            "  give a larger --size");
	/* A reader that has seen enough, such as head, is no failure. */
	if (end >= 0 || end == -EPIPE)
		return EXIT_SUCCESS;
	return fail("cannot write %s: %s",
	            writes_to_stdout(invocation) ? "the packets" : invocation->values[WRITE],
	            strerror(-end));
}

static int run(const struct invocation *invocation)
{
	struct capture_session session = {.json = invocation->json, .count_max = UINT64_MAX};
	struct pcapng file = {0};
	int status = flag_count(invocation, COUNT, 1000, &session.count_max);

	status = status ?: flag_seconds(invocation, DURATION, &session.seconds_max);
	status = status ?: flag_count(invocation, SIZE, 1024, &file.size_max);
	if (status == 0 && file.size_max != 0 && invocation->values[WRITE] == NULL)
		status = fail_usage(invocation->command, "--size limits pcapng, and needs --write");
	if (status == 0 && invocation->values[RULE] == NULL &&
	    (invocation->values[TABLE] != NULL || invocation->values[FAMILY] != NULL))
		status = fail_usage(
			invocation->command,
			"--table and --family tell which rule is meant, and need --rule");
	/* Start first, so that the file is not emptied if fwd refuses. */
	status = status ?: start(invocation, &session);
	if (status == 0 && invocation->values[WRITE] != NULL) {
		session.file = &file;
		status = open_file(invocation, &file);
		pcapng_begin(&file, session.legend);
	}
	status = status ?: conclude(invocation, &session, run_and_close(invocation, &session));
	json_decref(session.legend);
	json_decref(session.rule);
	return status;
}

const struct subcommand capture_command = {
	.name = "capture",
	.words = "[FILTER]",
	.words_max = INT_MAX,
	.summary = "show or save the packets that match a tcpdump filter",
	.flags =
		{
			[IN] = {"in", 0, NULL, "packets as they arrive (default: these and --out)"},
			[OUT] = {"out", 0, NULL, "packets as they leave"},
			[PUNTED] = {"punted", 0, NULL, "packets handed to Linux, with the reason"},
			[DROPPED] = {"dropped", 0, NULL, "packets dropped, with the reason"},
			[REASON] = {"reason", 0, "REASONS",
                                    "packets punted or dropped for these, as in no_route,tx_full"},
			[RULE] = {"rule", 0, "HANDLE",
                                  "packets that this firewall rule or policy dropped"},
			[TABLE] = {"table", 0, "TABLE",
                                   "the rule's table, if several have the handle"},
			[FAMILY] = {"family", 0, "FAMILY", "that table's family"},
			[ALL] = {"all", 0, NULL, "packets at each of those steps"},
			[PORT] = {"port", 'i', "PORTS", "only on these ports, as in em0,em1"},
			[WRITE] = {"write", 'w', "FILE", "write pcapng; - is standard output"},
			[SNAPLEN] = {"snaplen", 's', "BYTES", "keep only the start of each frame"},
			[COUNT] = {"count", 'c', "N", "stop after N packets"},
			[DURATION] = {"duration", 0, "SECONDS", "stop after this time"},
			[SIZE] = {"size", 0, "BYTES",
                                  "stop at this much pcapng (default: 1G for a file)"},
		},
	.example = "--dropped --punted host 198.19.0.7",
	.run = run,
};
