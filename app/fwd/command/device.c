/* `xstats` and `optics`, with the argument `port`: what only a port's driver can tell. */
#include "command/arguments.h"

/* Returns the index of a DPDK port, or -errno. `flag` is ethtool's for the same question. */
static int find_device(const struct router *router, const struct control_call *call,
                       const char *flag, struct error *error)
{
	int index = find_port(router, argument_text(call, "port") ?: "", error);

	if (index >= 0 && router->ports[index].xdp != NULL)
		return error_set(
			error, ENOTSUP,
			"%s is an XDP port, so Linux drives its NIC\n  run: %sethtool %s %s",
			router->ports[index].name, netns_command_prefix(&router->netns).text, flag,
			router->twins[index].name);
	return index;
}

static json_t *refuse_broken(const struct port *port, struct error *error)
{
	error_format(error, "%s is out of use until its device can be reset\n  fwd's log says why",
	             port->name);
	return NULL;
}

static json_t *read_xstats(const struct port *port, int count)
{
	struct rte_eth_xstat_name *names = calloc(count + 1, sizeof(*names));
	struct rte_eth_xstat *values = calloc(count + 1, sizeof(*values));
	json_t *counters = NULL;

	if (names != NULL && values != NULL &&
	    rte_eth_xstats_get_names(port->ethdev, names, count) == count &&
	    rte_eth_xstats_get(port->ethdev, values, count) == count)
		counters = json_object();
	for (int i = 0; counters != NULL && i < count; i++) {
		if (values[i].id < (unsigned)count)
			json_object_set_new(
				counters, names[values[i].id].name,
				json_integer(RTE_MIN(values[i].value, (uint64_t)INT64_MAX)));
	}
	free(names);
	free(values);
	return counters;
}

json_t *xstats_json(const struct port *port, struct error *error)
{
	json_t *counters = NULL;
	int count;

	if (port->is_broken)
		return refuse_broken(port, error);
	count = port->xdp == NULL ? rte_eth_xstats_get_names(port->ethdev, NULL, 0) : -ENOTSUP;
	if (count >= 0)
		counters = read_xstats(port, count);
	if (counters == NULL)
		error_format(error, "%s: %s does not give its counters\n  fwd's log may say why",
		             port->name, port->driver);
	return counters;
}

json_t *command_xstats(struct command_context *context, struct control_call *call,
                       struct error *error)
{
	int index = find_device(context->router, call, "--statistics", error);
	const struct port *port;
	json_t *counters, *answer;

	if (index < 0)
		return NULL;
	port = &context->router->ports[index];
	counters = port->is_busy ? NULL : xstats_json(port, error);
	if (counters == NULL)
		return NULL;
	answer = json_pack("{s:s, s:s, s:o}", "port", port->name, "driver", port->driver,
	                   "counters", counters);
	if (answer == NULL || argument_text(call, "since-mark") == NULL)
		return answer;
	return mark_subtract_xstats(&context->mark, answer, error);
}

static json_t *sensor_json(const struct optics_sensor *sensor)
{
	static const char *const names[OPTICS_LIMITS + 1] = {"high_alarm", "low_alarm",
	                                                     "high_warning", "low_warning", "ok"};
	json_t *readings, *limits;

	if (sensor->count == 0)
		return json_null();
	readings = json_array();
	limits = sensor->has_limits ? json_object() : json_null();
	for (unsigned i = 0; i < sensor->count; i++) {
		const char *state = names[optics_limit_passed(sensor, sensor->values[i])];

		json_array_append_new(readings,
		                      json_pack("{s:f, s:s?}", "value", sensor->values[i], "state",
		                                sensor->has_limits ? state : NULL));
	}
	for (int limit = 0; sensor->has_limits && limit < OPTICS_LIMITS; limit++)
		json_object_set_new(limits, names[limit], json_real(sensor->limits[limit]));
	return json_pack("{s:o, s:o}", "readings", readings, "limits", limits);
}

static json_t *optics_json(const struct port *port, const struct optics *optics)
{
	static const char *const keys[OPTICS_QUANTITIES] = {
		"temperature_celsius", "voltage_volts", "bias_milliamperes", "tx_power_milliwatts",
		"rx_power_milliwatts"};
	json_t *answer = json_pack(
		"{s:s, s:s, s:s, s:s, s:s, s:o}", "port", port->name, "form", optics->form,
		"vendor", optics->vendor, "part", optics->part, "serial", optics->serial,
		"nanometers", optics->nanometers > 0 ? json_real(optics->nanometers) : json_null());

	for (int quantity = 0; quantity < OPTICS_QUANTITIES; quantity++)
		json_object_set_new(answer, keys[quantity],
		                    sensor_json(&optics->sensors[quantity]));
	return answer;
}

/* Answers with the first reading that ends after the call. */
json_t *command_optics(struct command_context *context, struct control_call *call,
                       struct error *error)
{
	struct router *router = context->router;
	int index = find_device(router, call, "--module-info", error);
	const struct port_state *state;
	const struct port *port;
	struct optics optics;

	if (index < 0)
		return NULL;
	state = &router->port_states[index];
	port = &router->ports[index];
	call->ticket = call->ticket ?: state->optics_readings + 1;
	if (state->optics_readings < call->ticket) {
		port_state_read_optics(router, index);
		return port->is_broken ? refuse_broken(port, error) : NULL;
	}
	if (state->optics_result != 0)
		*error = state->optics_error;
	else if (optics_decode(&state->optics, &optics, error) == 0)
		return optics_json(port, &optics);
	error_prefix(error, "%s: ", port->name);
	return NULL;
}
