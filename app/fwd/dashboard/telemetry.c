#include "dashboard/telemetry.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <rte_common.h>
#include <rte_telemetry.h>

#include "fwd/base/dpdk_versions.h"

/*
 * The publisher is a global under a lock: DPDK gives a command no context, and can neither
 * unregister one nor end its threads.
 */
static pthread_mutex_t source_lock = PTHREAD_MUTEX_INITIALIZER;
static struct publisher *source;

typedef char number_text[32];

static void add_fields(struct rte_tel_data *dictionary, json_t *object);

/* Returns NULL for an array that holds neither numbers nor strings. */
static struct rte_tel_data *new_container(json_t *value)
{
	json_t *first = json_array_get(value, 0), *item;
	struct rte_tel_data *container = NULL;
	size_t i;

	if (json_is_object(value) || json_is_integer(first) || json_is_string(first))
		container = rte_tel_data_alloc();
	if (container == NULL)
		return NULL;
	if (json_is_object(value)) {
		add_fields(container, value);
		return container;
	}
	rte_tel_data_start_array(container,
	                         json_is_string(first) ? RTE_TEL_STRING_VAL : RTE_TEL_UINT_VAL);
	json_array_foreach(value, i, item) {
		if (json_is_string(item))
			rte_tel_data_add_array_string(container, json_string_value(item));
		else
			rte_tel_data_add_array_uint(container, json_integer_value(item));
	}
	return container;
}

/* Telemetry has no fractions, booleans or null: they become text, 0 or 1, and nothing. */
static void add_field(struct rte_tel_data *dictionary, const char *name, json_t *value)
{
	struct rte_tel_data *container;
	number_text text;

	if (json_is_integer(value)) {
		rte_tel_data_add_dict_uint(dictionary, name, json_integer_value(value));
	} else if (json_is_boolean(value)) {
		rte_tel_data_add_dict_int(dictionary, name, json_is_true(value));
	} else if (json_is_string(value)) {
		rte_tel_data_add_dict_string(dictionary, name, json_string_value(value));
	} else if (json_is_real(value)) {
		snprintf(text, sizeof(text), "%.3f", json_real_value(value));
		rte_tel_data_add_dict_string(dictionary, name, text);
	} else if ((container = new_container(value)) != NULL) {
		if (rte_tel_data_add_dict_container(dictionary, name, container, 0) != 0)
			rte_tel_data_free(container);
	}
}

static void add_fields(struct rte_tel_data *dictionary, json_t *object)
{
	const char *name;
	json_t *value;

	rte_tel_data_start_dict(dictionary);
	json_object_foreach(object, name, value)
		add_field(dictionary, name, value);
}

/* A worker has no name, and goes by its index. */
static const char *name_of(const json_t *list, size_t index, number_text text)
{
	const char *name = json_string_value(json_object_get(json_array_get(list, index), "name"));

	snprintf(text, sizeof(number_text), "%zu", index);
	return name != NULL ? name : text;
}

static int answer_whole(json_t *part, const char *parameter __rte_unused,
                        struct rte_tel_data *answer)
{
	add_fields(answer, part);
	return 0;
}

static int answer_names(json_t *list, const char *parameter __rte_unused,
                        struct rte_tel_data *answer)
{
	number_text text;

	rte_tel_data_start_array(answer, RTE_TEL_STRING_VAL);
	for (size_t i = 0; i < json_array_size(list); i++)
		rte_tel_data_add_array_string(answer, name_of(list, i, text));
	return 0;
}

static int answer_named(json_t *list, const char *name, struct rte_tel_data *answer)
{
	number_text text;

	for (size_t i = 0; name != NULL && i < json_array_size(list); i++) {
		if (strcmp(name, name_of(list, i, text)) == 0)
			return answer_whole(json_array_get(list, i), NULL, answer);
	}
	return -ENOENT;
}

static const struct telemetry_command {
	const char *name;
	const char *part; /* of the snapshot; NULL for all of it */
	int (*answer)(json_t *part, const char *parameter, struct rte_tel_data *answer);
	const char *help;
} COMMANDS[] = {
	{"/fwd/stats", NULL, answer_whole, "Totals, tables, polling and diagnosis. No parameters"},
	{"/fwd/port/list", "ports", answer_names, "The ports' names. No parameters"},
	{"/fwd/port/stats", "ports", answer_named, "A port's counters. Parameters: name"},
	{"/fwd/worker/list", "workers", answer_names, "The workers' indexes. No parameters"},
	{"/fwd/worker/stats", "workers", answer_named, "A worker's counters. Parameters: index"},
	{"/fwd/service/list", "services", answer_names, "The services' names. No parameters"},
	{"/fwd/service/stats", "services", answer_named, "A service's counters. Parameters: name"},
};

static int run_command(const char *name, const char *parameter, struct rte_tel_data *answer)
{
	const struct telemetry_command *command = COMMANDS;
	json_t *snapshot;
	int result;

	while (strcmp(command->name, name) != 0)
		command++;
	pthread_mutex_lock(&source_lock);
	snapshot = source != NULL ? publisher_get(source) : NULL;
	pthread_mutex_unlock(&source_lock);
	if (snapshot == NULL)
		return -EAGAIN;
	result = command->answer(command->part != NULL ? json_object_get(snapshot, command->part)
	                                               : snapshot,
	                         parameter, answer);
	json_decref(snapshot);
	return result;
}

static void set_source(struct publisher *publisher)
{
	pthread_mutex_lock(&source_lock);
	source = publisher;
	pthread_mutex_unlock(&source_lock);
}

void telemetry_start(struct publisher *publisher)
{
	set_source(publisher);
	for (size_t i = 0; i < RTE_DIM(COMMANDS); i++)
		rte_telemetry_register_cmd(COMMANDS[i].name, run_command, COMMANDS[i].help);
}

void telemetry_stop(void)
{
	set_source(NULL);
}
