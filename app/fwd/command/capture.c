/*
 * Arguments: `ports`, `points` and `reasons`, which are lists of names; `snaplen`; `rule`, a
 * handle, with those of rule_filter.h; and `filter`, which the client compiles, since libpcap may
 * have to look up host names for it.
 */
#include "command/arguments.h"
#include "command/rule_filter.h"
#include "syntax/suggest.h"

static int select_ports(struct capture_selection *selection, const struct router *router,
                        json_t *names, struct error *error)
{
	json_t *name;
	size_t index;

	memset(selection->ports, json_array_size(names) == 0, sizeof(selection->ports));
	json_array_foreach(names, index, name) {
		int port = find_port(router, json_string_value(name) ?: "", error);

		if (port < 0)
			return port;
		selection->ports[port] = true;
	}
	return 0;
}

static int check_is_seen(enum reason reason, struct error *error)
{
	if (reason == DROP_NO_MBUF || reason == DROP_TWIN_REFUSED)
		return error_set(
			error, EINVAL,
			"`%s` is counted where no worker holds the packet, so it cannot be "
			"captured\n  use %s",
			reasons[reason].name,
			reason == DROP_NO_MBUF ? "tcpdump on the twin" : "--punted");
	return 0;
}

static int select_reason(struct capture_selection *selection, const char *name, struct error *error)
{
	struct suggestion suggestion = {.word = name};

	for (int reason = REASON_NONE + 1; reason < REASONS; reason++) {
		if (strcmp(name, reasons[reason].name) == 0) {
			selection->reasons[reason] = true;
			return check_is_seen(reason, error);
		}
		suggestion_offer(&suggestion, reasons[reason].name);
	}
	return error_set(error, EINVAL, "there is no reason `%.64s`%s", name,
	                 suggestion.best != NULL ? suggestion_cure(&suggestion)
	                                         : "\n  `fwdctl --json stats` names them all");
}

static bool has_point(json_t *names, enum capture_event point)
{
	json_t *name;
	size_t index;

	json_array_foreach(names, index, name) {
		if (strcmp(json_string_value(name) ?: "", capture_event_name(point)) == 0)
			return true;
	}
	return false;
}

static int select_points(struct capture_selection *selection, json_t *points, json_t *reason_names,
                         struct error *error)
{
	json_t *name;
	size_t index;

	selection->arriving = has_point(points, CAPTURE_IN);
	selection->leaving = has_point(points, CAPTURE_OUT);
	for (int reason = REASON_NONE + 1; reason < REASONS; reason++)
		selection->reasons[reason] = has_point(
			points, reason_is_drop(reason) ? CAPTURE_DROPPED : CAPTURE_PUNTED);
	json_array_foreach(reason_names, index, name) {
		if (select_reason(selection, json_string_value(name) ?: "", error) != 0)
			return -EINVAL;
	}
	return 0;
}

static int select_rule(struct capture_selection *selection, struct mirror *mirror,
                       const struct control_call *call, struct error *error)
{
	const struct firewall_entry *entry = NULL;
	const struct firewall_report *report;
	struct rule_filter filter;
	uint32_t handle = 0;

	if (argument_text(call, "rule") == NULL)
		return 0;
	if (argument_number(call, "rule", 0, UINT32_MAX, &handle, error) != 0)
		return -EINVAL;
	report = mirror_hold_firewall(mirror);
	if (rule_filter_read(&filter, call, report, error) == 0)
		entry = rule_filter_find(&filter, report, handle, error);
	if (entry != NULL) {
		rule_watch_choose(&selection->rule, entry);
		selection->reasons[DROP_FIREWALL] = true;
	}
	mirror_release_firewall(mirror);
	return entry != NULL ? 0 : -ENOENT;
}

/* What the numbers in the records stand for. */
static json_t *legend(const struct router *router, const struct capture_selection *selection)
{
	json_t *ports = json_array(), *names = json_array();

	for (unsigned port = 0; port < router->config->port_count; port++)
		json_array_append_new(ports, json_string(router->ports[port].name));
	for (int reason = 0; reason < REASONS; reason++)
		json_array_append_new(names, json_pack("{s:s?, s:s?}", "name", reasons[reason].name,
		                                       "meaning", reasons[reason].meaning));
	return json_pack("{s:o, s:o, s:i}", "ports", ports, "reasons", names, "snaplen",
	                 selection->snaplen);
}

json_t *command_capture(struct command_context *context, struct control_call *call,
                        struct error *error)
{
	struct capture_selection selection = {0};
	const char *filter = argument_text(call, "filter");
	json_t *arguments = call->arguments;

	if (select_ports(&selection, context->router, json_object_get(arguments, "ports"), error) ||
	    select_points(&selection, json_object_get(arguments, "points"),
	                  json_object_get(arguments, "reasons"), error) ||
	    select_rule(&selection, context->router->mirror, call, error) ||
	    argument_number(call, "snaplen", 0, INT32_MAX, &selection.snaplen, error) ||
	    (filter != NULL && selection_set_filter(&selection, filter, error)))
		return NULL;
	/* As for tcpdump, 0 is the whole frame. */
	if (selection.snaplen == 0 || selection.snaplen > CAPTURE_SNAPLEN_MAX)
		selection.snaplen = CAPTURE_SNAPLEN_MAX;
	call->stream = capture_start(&context->captures, &selection, error);
	return call->stream != NULL ? legend(context->router, &selection) : NULL;
}
