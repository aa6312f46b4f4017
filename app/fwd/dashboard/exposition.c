#include "dashboard/exposition.h"

#include <assert.h>

struct labels labels_with(struct labels labels, const char *name, const char *value)
{
	size_t count = 0;

	while (labels.each[count].name != NULL)
		count++;
	assert(count + 1 < sizeof(labels.each) / sizeof(*labels.each));
	labels.each[count] = (struct label){name, value != NULL ? value : ""};
	return labels;
}

void exposition_begin(FILE *out, const char *name, const char *type, const char *help)
{
	fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void write_quoted(FILE *out, const char *text)
{
	fputc('"', out);
	for (; *text != '\0'; text++) {
		if (*text == '\\' || *text == '"' || *text == '\n')
			fputc('\\', out);
		fputc(*text == '\n' ? 'n' : *text, out);
	}
	fputc('"', out);
}

static void write_series(FILE *out, const char *name, const struct labels *labels)
{
	fputs(name, out);
	for (const struct label *label = labels->each; label->name != NULL; label++) {
		fprintf(out, "%c%s=", label == labels->each ? '{' : ',', label->name);
		write_quoted(out, label->value);
	}
	if (labels->each[0].name != NULL)
		fputc('}', out);
}

void exposition_integer(FILE *out, const char *name, struct labels labels, json_int_t value)
{
	write_series(out, name, &labels);
	fprintf(out, " %" JSON_INTEGER_FORMAT "\n", value);
}

void exposition_real(FILE *out, const char *name, struct labels labels, double value)
{
	write_series(out, name, &labels);
	fprintf(out, " %.13g\n", value);
}

void exposition_json(FILE *out, const char *name, struct labels labels, const json_t *value)
{
	if (json_is_real(value))
		exposition_real(out, name, labels, json_real_value(value));
	else if (json_is_integer(value))
		exposition_integer(out, name, labels, json_integer_value(value));
	else if (json_is_boolean(value))
		exposition_integer(out, name, labels, json_is_true(value));
}
