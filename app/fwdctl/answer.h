/* Reading fwd's answers, and putting them into words. A field that is absent reads as nothing. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

static inline json_int_t number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static inline double real(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static inline bool truth(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static inline const char *text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

/* By how much a counter has grown. One that has been cleared has grown from zero. */
static inline json_int_t growth(const json_t *before, const json_t *after, const char *key)
{
	return number(after, key) -
	       (number(before, key) <= number(after, key) ? number(before, key) : 0);
}

void print_json(const json_t *value);

/* On one line, for what goes on printing. */
void print_json_line(const json_t *value);

/* Returned by value, so that it can stand in a printf argument list. */
struct short_text {
	char text[96];
};

/* Three or four figures and a suffix, as in 12.3M. `kilo` is 1000 or 1024. */
struct short_text scaled_text(double value, double kilo);

struct short_text polling_text(const json_t *polling);
struct short_text firewall_text(const json_t *status);
struct short_text flows_text(const json_t *flows);
