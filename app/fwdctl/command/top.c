#include <stdio.h>
#include <unistd.h>

#include "answer.h"
#include "client.h"
#include "quantity.h"
#include "ticker.h"
#include "top/rates.h"
#include "top/screen.h"
#include "top/terminal.h"

enum {
	INTERVAL,
	COUNT
};

enum {
	HISTORY_MAX = 400 /* samples, each a column */
};

/* Returns the rates since the last sample, which the view owns, or NULL. */
static json_t *sample(struct view *view, const char *socket, enum client_timeout timeout)
{
	struct control_request request = {.command = "stats", .timeout = timeout};
	json_t *stats, *rates;

	view->trouble.text[0] = '\0';
	stats = client_try(socket, request, &view->trouble);
	rates = stats != NULL ? rates_between(view->stats, stats) : NULL;
	json_decref(view->stats);
	view->stats = stats;
	if (rates == NULL)
		json_array_clear(view->history);
	else
		json_array_append_new(view->history, rates);
	if (json_array_size(view->history) > HISTORY_MAX)
		json_array_remove(view->history, 0);
	return rates;
}

static int print_lines(const struct invocation *invocation, struct view *view, double seconds,
                       uint64_t count)
{
	struct ticker ticker = ticker_every(seconds);

	while (count > 0 && view->stats != NULL && fflush(stdout) == 0) {
		json_t *rates;

		ticker_wait(&ticker);
		rates = sample(view, invocation->socket, TIMEOUT_USUAL);
		if (rates != NULL) {
			print_json_line(rates);
			count--;
		}
	}
	return view->stats != NULL ? EXIT_SUCCESS : fail("%s", view->trouble.text);
}

static int draw(const struct invocation *invocation, struct view *view, double seconds,
                uint64_t count)
{
	struct ticker ticker = ticker_every(seconds);
	bool quits = false;

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO) || terminal_open() != 0)
		return fail("top needs a terminal that TERM describes\n"
		            "  for a pipe, use `fwdctl --json top` or `fwdctl netstat -w 1`");
	while (count > 0 && !quits) {
		int left = ticker_check(&ticker);

		if (left == 0) {
			sample(view, invocation->socket, TIMEOUT_SHORT);
			count--;
		}
		screen_draw(view);
		quits = terminal_wait(left);
	}
	terminal_close();
	return quits || view->stats != NULL ? EXIT_SUCCESS : fail("%s", view->trouble.text);
}

static int run(const struct invocation *invocation)
{
	uint64_t count = UINT64_MAX;
	double seconds = 1;
	struct view view = {0};
	int status = flag_seconds(invocation, INTERVAL, &seconds)
	                     ?: flag_count(invocation, COUNT, 1000, &count);

	if (status != 0)
		return status;
	view.history = json_array();
	sample(&view, invocation->socket, TIMEOUT_USUAL);
	if (view.stats == NULL)
		status = fail("%s", view.trouble.text);
	else
		status = (invocation->json ? print_lines : draw)(invocation, &view, seconds, count);
	json_decref(view.stats);
	json_decref(view.history);
	return status;
}

const struct subcommand top_command = {
	.name = "top",
	.summary = "watch rates, losses and load in the terminal",
	.flags =
		{
			[INTERVAL] = {"interval", 'd', "SECONDS",
                                      "the time between samples (default: 1)"},
			[COUNT] = {"count", 'n', "N", "stop after N samples"},
		},
	.run = run,
};
