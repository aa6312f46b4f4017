#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "control_loop.h"
#include "fwd/base/log.h"
#include "fwd/linux/priority.h"
#include "host/doctor.h"
#include "host/notify.h"
#include "host/privileges.h"
#include "router/make_twins.h"
#include "router/remove_twins.h"

enum {
	EXIT_USAGE = 2
};

static int run(const struct config *config, const struct options *options, struct error *error)
{
	int signal_fd = control_loop_take_signals();
	struct control_socket control;
	struct router *router = NULL;

	if (signal_fd < 0)
		return error_set(error, errno, "cannot receive signals: %s", strerror(errno));
	if (control_socket_open(&control, config->socket, error) != 0)
		return -EIO;
	if (control_listener_share(&control.listener, config->socket_group, error) == 0)
		router = router_start(config, options, error);
	if (router == NULL) {
		control_socket_close(&control);
		return -EIO;
	}
	priority_raise(NICENESS_CONTROL);
	privileges_reduce(config);
	log_info("ready: %u port%s, %u worker%s, %s variant", config->port_count,
	         config->port_count == 1 ? "" : "s", router->settings.worker_count,
	         router->settings.worker_count == 1 ? "" : "s", router->settings.variant->name);
	log_stop_waiting();
	notify_systemd("READY=1");
	control_loop_run(router, &control, signal_fd, options->stats_period);
	notify_systemd("STOPPING=1");
	router_stop(router);
	control_socket_close(&control);
	return 0;
}

/* Only creates the namespace: one made inside a service manager's sandbox would be hidden. */
static int make_netns(const struct config *config, struct error *error)
{
	struct netns netns;
	int result = netns_open(&netns, config->netns, error);

	netns_close(&netns, false);
	return result;
}

static int act(struct config *config, const struct options *options, struct error *error)
{
	if (options->doctor) {
		printf("ok: %s is sound\n", config->path);
		error->text[0] = '\0';
		return doctor_examine(config, options, DOCTOR_REPORT) == 0 ? 0 : -ENODEV;
	}
	if (options->check) {
		printf("%s: ok\n", config->path);
		return 0;
	}
	if (options->print_netns) {
		if (config->netns != NULL)
			puts(config->netns);
		return 0;
	}
	if (options->make_twins)
		return make_twins(config, error);
	if (options->make_netns)
		return make_netns(config, error);
	if (options->remove_twins)
		return remove_twins(config, error);
	if (doctor_examine(config, options, DOCTOR_START) > 0)
		return error_set(error, ENODEV, "fwd: not started, and nothing was changed");
	return run(config, options, error);
}

/*
 * Opens /dev/null on each closed standard stream. A twin or a socket would otherwise take that
 * descriptor, and be sent what is printed.
 */
static void open_standard_streams(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDWR);
	while (fd >= 0 && fd <= STDERR_FILENO);
	if (fd >= 0)
		close(fd);
}

/* The exit status of a command whose work is done once its output has been written. */
static int flush_output(void)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return EXIT_SUCCESS;
	fprintf(stderr, "fwd: cannot write the output: %s\n", strerror(errno));
	return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	struct options options;
	struct config config;
	struct error error;
	int result;

	open_standard_streams();
	if (options_parse(&options, argc, argv, &error) != 0) {
		fprintf(stderr, "fwd: %s\n", error.text);
		return EXIT_USAGE;
	}
	if (options.help) {
		options_print_help(stdout);
		return flush_output();
	}
	if (options.version) {
		puts("fwd " FWD_VERSION);
		return flush_output();
	}
	result = config_load(&config, &options, &error);
	if (result == 0) {
		result = act(&config, &options, &error);
		config_free(&config);
	}
	if (result != 0 && error.text[0] != '\0')
		fprintf(stderr, "%s\n", error.text);
	if (result != 0)
		return EXIT_FAILURE;
	return options.check || options.doctor || options.print_netns || options.make_twins
	               ? flush_output()
	               : EXIT_SUCCESS;
}
