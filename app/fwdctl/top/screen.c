#include "top/screen.h"

#include <curses.h>
#include <string.h>
#include <sys/param.h>

#include "answer.h"
#include "top/terminal.h"

enum {
	PORT_COLUMNS = 79,
	CHART_LINES_MAX = 12,
	LOAD_CELLS = 20,
	REASON_LINES_MAX = 64,
	RULE_LINES_MAX = 3, /* of each ranking */
};

static json_t *latest(const struct view *view, const char *key)
{
	return json_object_get(json_array_get(view->history, json_array_size(view->history) - 1),
	                       key);
}

/* The rate of one port, or of all for -1, `age` samples ago. */
static double past_rate(const struct view *view, size_t age, int only, const char *key)
{
	json_t *rates = json_array_get(view->history, json_array_size(view->history) - 1 - age),
	       *port;
	double sum = 0;
	size_t index;

	json_array_foreach(json_object_get(rates, "ports"), index, port) {
		sum += only < 0 || (size_t)only == index ? real(port, key) : 0;
	}
	return sum;
}

static double peak_rate(const struct view *view, int width, int only, const char *key)
{
	double peak = 0;

	for (int age = 0; age < width; age++)
		peak = MAX(peak, past_rate(view, age, only, key));
	return peak;
}

/* Anything at all shows as at least one. */
static int eighths_of(double value, double peak, int lines)
{
	return value > 0 ? MAX(1, (int)(8 * lines * value / peak + 0.5)) : 0;
}

static void draw_title(const struct view *view)
{
	long up = real(view->stats, "uptime_seconds");

	move(0, 0);
	say(HEADING, "fwd %s", text(view->stats, "version"));
	if (view->stats != NULL)
		say(PLAIN, "  up %ld:%02ld:%02ld  %s  %s", up / 3600, up / 60 % 60, up % 60,
		    text(view->stats, "variant"),
		    polling_text(json_object_get(view->stats, "polling")).text);
}

static void draw_state(const struct view *view)
{
	json_t *diagnosis = json_object_get(view->stats, "diagnosis"), *notice;
	size_t index;

	if (view->trouble.text[0] != '\0') {
		draw_paragraph(BAD, "UNREACHABLE, and still trying");
		draw_paragraph(BAD, view->trouble.text);
		return;
	}
	draw_paragraph(strcmp(text(diagnosis, "limit"), "none") == 0 ? GOOD : WARM,
	               text(diagnosis, "text"));
	json_array_foreach(json_object_get(view->stats, "notices"), index, notice) {
		draw_paragraph(WARM, json_string_value(notice) ?: "");
	}
}

static void draw_loss(enum ink ink, double rate)
{
	say(rate > 0 ? ink : PLAIN, " %7s", scaled_text(rate, 1000).text);
}

static void draw_ports(const struct view *view)
{
	int width = COLS - PORT_COLUMNS - 3;
	json_t *port;
	size_t index;

	if (!next_section())
		return;
	say(HEADING, "%-8s %-4s %9s %9s %10s %10s %7s %7s %7s%s", "port", "link", "in kpps",
	    "out kpps", "in Mbit/s", "out Mbit/s", "miss/s", "punt/s", "drop/s",
	    width >= 10 ? "  in, lately" : "");
	json_array_foreach(latest(view, "ports"), index, port) {
		bool has_link =
			truth(json_array_get(json_object_get(view->stats, "ports"), index), "link");
		double peak = peak_rate(view, width, index, "received");

		if (!next_line())
			return;
		say(PLAIN, "%-8s ", text(port, "name"));
		say(has_link ? GOOD : BAD, "%-4s", has_link ? "up" : "down");
		say(COOL, " %9.1f", real(port, "received") / 1e3);
		say(GOOD, " %9.1f", real(port, "sent") / 1e3);
		say(PLAIN, " %10.1f %10.1f", real(port, "rx_bytes") * 8e-6,
		    real(port, "tx_bytes") * 8e-6);
		draw_loss(BAD, real(port, "missed"));
		draw_loss(WARM, real(port, "punted"));
		draw_loss(BAD, real(port, "dropped"));
		say(PLAIN, "  ");
		for (int age = width - 1; width >= 10 && age >= 0; age--)
			draw_cell(COOL,
			          eighths_of(past_rate(view, age, index, "received"), peak, 1));
	}
}

static void draw_workers(const struct view *view)
{
	json_t *worker;
	size_t index;

	if (!next_section())
		return;
	say(HEADING, "%-6s %4s  %-*s %9s %13s %10s", "worker", "cpu", LOAD_CELLS + 7, "load",
	    "kpps", "cycles/packet", "mean burst");
	json_array_foreach(latest(view, "workers"), index, worker) {
		double load = real(worker, "load");

		if (!next_line())
			return;
		say(PLAIN, "%-6zu %4lld  [", index, number(worker, "cpu"));
		for (int cell = 0; cell < LOAD_CELLS; cell++)
			say(load > 0.9   ? BAD
			    : load > 0.7 ? WARM
			                 : GOOD,
			    "%c", cell + 0.5 < load * LOAD_CELLS ? '|' : ' ');
		say(PLAIN, "] %3.0f%% %9.1f %13.0f %10.1f", 100 * load,
		    real(worker, "received") / 1e3, real(worker, "cycles_per_packet"),
		    real(worker, "mean_burst"));
	}
}

static void draw_services(const struct view *view)
{
	json_t *services = latest(view, "services"), *service;
	size_t index;

	if (json_array_size(services) == 0 || !next_section())
		return;
	say(HEADING, "%-16s %11s %10s %10s %11s %11s", "service", "connections", "in Mbit/s",
	    "out Mbit/s", "bytes/read", "locks/read");
	json_array_foreach(services, index, service) {
		if (next_line())
			say(PLAIN, "%-16s %11lld %10.1f %10.1f %11.0f %11.2f",
			    text(service, "name"), number(service, "connections"),
			    real(service, "bytes_received") * 8e-6,
			    real(service, "bytes_acked") * 8e-6, real(service, "bytes_per_read"),
			    real(service, "locks_per_read"));
	}
}

/* `key` is busiest or punting. */
static json_t *ranked_rule(const struct view *view, const char *key, size_t index)
{
	return json_array_get(json_object_get(json_object_get(view->stats, "firewall"), key),
	                      index);
}

static size_t ranked_rules(const struct view *view, const char *key)
{
	size_t count = 0;

	while (count < RULE_LINES_MAX && real(ranked_rule(view, key, count), "rate") > 0)
		count++;
	return count;
}

static void draw_rules(const struct view *view)
{
	size_t punting = ranked_rules(view, "punting"), busiest = ranked_rules(view, "busiest");

	if (punting + busiest == 0 || !next_section())
		return;
	say(HEADING, "%-8s %10s  %s", "firewall", "a second", "rule");
	for (size_t i = 0; i < punting + busiest && next_line(); i++) {
		json_t *rule = i < punting ? ranked_rule(view, "punting", i)
		                           : ranked_rule(view, "busiest", i - punting);

		say(i < punting ? WARM : PLAIN, "%-8s %10.0f  %s",
		    i < punting ? "punted" : "counted", real(rule, "rate"), text(rule, "name"));
	}
}

static void draw_tables(const struct view *view)
{
	json_t *tables = json_object_get(view->stats, "tables");
	json_t *mbufs = json_object_get(view->stats, "mbufs");
	json_t *flows = json_object_get(view->stats, "flows");

	if (!next_section())
		return;
	say(PLAIN, "%lld IPv4 and %lld IPv6 routes, %lld neighbours; %lld of %lld mbufs in use",
	    number(tables, "ipv4_routes"), number(tables, "ipv6_routes"),
	    number(tables, "neighbors"), number(mbufs, "in_use"), number(mbufs, "total"));
	if (truth(flows, "tracking") && next_line())
		say(PLAIN, "flows: %s", flows_text(flows).text);
}

/* The most frequent first. */
struct reason_rates {
	struct reason_rate {
		const char *port, *name;
		bool is_drop;
		double rate;
		json_int_t total;
	} lines[REASON_LINES_MAX + 1];
	int count;
};

static void rank(struct reason_rates *reasons, struct reason_rate reason)
{
	int at = reasons->count;

	for (; at > 0; at--) {
		const struct reason_rate *above = &reasons->lines[at - 1];

		if (above->rate != reason.rate ? above->rate > reason.rate
		                               : above->total >= reason.total)
			break;
		reasons->lines[at] = *above;
	}
	reasons->lines[at] = reason;
	reasons->count = MIN(reasons->count + 1, REASON_LINES_MAX);
}

static void gather_reasons(struct reason_rates *reasons, const struct view *view, bool drops)
{
	const char *key = drops ? "drops" : "punts", *name;
	json_t *port, *total;
	size_t index;

	json_array_foreach(json_object_get(view->stats, "ports"), index, port) {
		json_t *rates = json_object_get(json_array_get(latest(view, "ports"), index), key);

		json_object_foreach(json_object_get(port, key), name, total) {
			if (json_integer_value(total) > 0)
				rank(reasons, (struct reason_rate){text(port, "name"), name, drops,
				                                   real(rates, name),
				                                   json_integer_value(total)});
		}
	}
}

static void draw_reasons(const struct reason_rates *reasons)
{
	if (reasons->count == 0 || !next_section())
		return;
	say(HEADING, "%-8s %-8s %-24s %10s %16s", "port", "verdict", "reason", "a second",
	    "in all");
	for (int i = 0; i < reasons->count && next_line(); i++) {
		const struct reason_rate *reason = &reasons->lines[i];
		enum ink ink = reason->is_drop ? BAD : WARM;

		say(reason->rate > 0 ? ink : PLAIN, "%-8s %-8s %-24s %10.0f %16lld", reason->port,
		    reason->is_drop ? "dropped" : "punted", reason->name, reason->rate,
		    reason->total);
	}
}

/* What all ports sent, and above that in another colour what they received and did not send. */
static void draw_chart(const struct view *view, int lines)
{
	int width = COLS - 12;
	double peak =
		MAX(peak_rate(view, width, -1, "received"), peak_rate(view, width, -1, "sent"));

	if (lines < 3 || !next_section())
		return;
	say(HEADING, "%9s  ", "kpps");
	say(COOL, "in %.1f  ", past_rate(view, 0, -1, "received") / 1e3);
	say(GOOD, "out %.1f", past_rate(view, 0, -1, "sent") / 1e3);
	for (int line = lines - 1; line >= 0 && next_line(); line--) {
		if (line == lines - 1 || line == 0)
			say(PLAIN, "%9.1f", line > 0 ? peak / 1e3 : 0);
		move(getcury(stdscr), 11);
		for (int age = width - 1; age >= 0; age--) {
			int in = eighths_of(past_rate(view, age, -1, "received"), peak, lines) -
			         8 * line;
			int out = eighths_of(past_rate(view, age, -1, "sent"), peak, lines) -
			          8 * line;

			draw_cell(out > 0 && 2 * out >= MIN(in, 8) ? GOOD : COOL, MAX(in, out));
		}
	}
}

static int lines_of(size_t rows)
{
	return rows > 0 ? 2 + rows : 0;
}

static void draw_figures(const struct view *view)
{
	struct reason_rates reasons = {0};
	int spare;

	gather_reasons(&reasons, view, true);
	gather_reasons(&reasons, view, false);
	spare = LINES - 2 - getcury(stdscr) - lines_of(json_array_size(latest(view, "ports"))) -
	        lines_of(json_array_size(latest(view, "workers"))) -
	        lines_of(json_array_size(latest(view, "services"))) -
	        lines_of(ranked_rules(view, "punting") + ranked_rules(view, "busiest")) -
	        lines_of(MIN(reasons.count, 4)) - 4 -
	        truth(json_object_get(view->stats, "flows"), "tracking");
	draw_chart(view, MIN(spare, CHART_LINES_MAX));
	draw_ports(view);
	draw_workers(view);
	draw_services(view);
	draw_rules(view);
	draw_tables(view);
	draw_reasons(&reasons);
}

void screen_draw(const struct view *view)
{
	erase();
	draw_title(view);
	draw_state(view);
	if (view->trouble.text[0] == '\0' && json_array_size(view->history) > 0)
		draw_figures(view);
	move(LINES - 1, 0);
	clrtoeol();
	say(PLAIN, "q quits");
	refresh();
}
