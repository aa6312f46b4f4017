/* fwd gives the ruleset a page at a time. It is printed once all pages are of one ruleset. */
#include <stdio.h>
#include <string.h>

#include "answer.h"
#include "client.h"

enum {
	ATTEMPTS = 10,
	RULESET_CHANGED = -1,
};

/* The lists of the JSON answer. Text has all its lines in the first. */
static const struct {
	const char *kind, *key;
} LISTS[] = {{"rule", "rules"}, {"policy", "policies"}, {"counter", "counters"}};

enum {
	LIST_COUNT = sizeof(LISTS) / sizeof(*LISTS)
};

/* Entries are kept as printed text, which takes far less memory than their JSON objects. */
struct ruleset_text {
	json_t *status, *last_entry;
	struct printed_list {
		FILE *stream;
		char *text;
		size_t size, count;
	} lists[LIST_COUNT];
};

/* A name or comment may hold anything, and must not steer the terminal. */
static void print_safely(FILE *out, const char *words)
{
	for (; *words != '\0'; words++)
		fputc((unsigned char)*words < ' ' || *words == 0x7f ? '?' : *words, out);
}

static bool are_in_one_chain(const json_t *a, const json_t *b)
{
	return strcmp(text(a, "family"), text(b, "family")) == 0 &&
	       strcmp(text(a, "table"), text(b, "table")) == 0 &&
	       strcmp(text(a, "chain"), text(b, "chain")) == 0;
}

static void print_heading(FILE *out, const json_t *entry)
{
	bool is_chain = *text(entry, "chain") != '\0';

	fprintf(out, "\ntable %s ", text(entry, "family"));
	print_safely(out, text(entry, "table"));
	fputs(is_chain ? ", chain " : ", named counters", out);
	print_safely(out, text(entry, "chain"));
	fprintf(out, "\n%8s %14s %16s %11s\n", "handle", "packets", "bytes", "punted");
}

static void print_entry(FILE *out, const json_t *entry)
{
	fprintf(out, "%8lld ", number(entry, "handle"));
	if (truth(entry, "has_counter") || number(entry, "packets") > 0)
		fprintf(out, "%14lld %16lld", number(entry, "packets"), number(entry, "bytes"));
	else
		fprintf(out, "%14s %16s", "-", "-");
	fprintf(out, " %11lld  ", number(entry, "punted"));
	if (*text(entry, "counter") != '\0')
		print_safely(out, text(entry, "counter"));
	else if (*text(entry, "policy") != '\0')
		fprintf(out, "policy %s%s", text(entry, "policy"),
		        truth(entry, "fast") ? "" : ", ");
	else if (truth(entry, "fast"))
		fputs(truth(entry, "nat") ? "NAT, for first packets" : "fast", out);
	if (!truth(entry, "fast")) {
		fputs("slow, because ", out);
		print_safely(out, text(entry, "cause"));
	}
	if (number(entry, "unserved") > 0)
		fprintf(out, "; kept %lld from services", number(entry, "unserved"));
	if (*text(entry, "comment") != '\0') {
		fputs("  # ", out);
		print_safely(out, text(entry, "comment"));
	}
	fputc('\n', out);
}

static void add_entry(struct ruleset_text *ruleset, json_t *entry, bool as_json)
{
	struct printed_list *list = &ruleset->lists[0];

	if (as_json) {
		for (int i = 0; i < LIST_COUNT; i++) {
			if (strcmp(text(entry, "kind"), LISTS[i].kind) == 0)
				list = &ruleset->lists[i];
		}
		fputs(list->count > 0 ? ",\n" : "\n", list->stream);
		json_dumpf(entry, list->stream, JSON_COMPACT);
	} else {
		if (!are_in_one_chain(ruleset->last_entry, entry))
			print_heading(list->stream, entry);
		print_entry(list->stream, entry);
	}
	list->count++;
	json_decref(ruleset->last_entry);
	ruleset->last_entry = json_incref(entry);
}

static bool add_page(struct ruleset_text *ruleset, json_t *page, bool as_json)
{
	json_t *status = json_object_get(page, "status"), *entry;
	size_t index;

	if (ruleset->status == NULL)
		ruleset->status = json_incref(status);
	if (number(status, "compilations") != number(ruleset->status, "compilations"))
		return false;
	json_array_foreach(json_object_get(page, "entries"), index, entry) {
		add_entry(ruleset, entry, as_json);
	}
	return true;
}

/* Returns the exit status, or RULESET_CHANGED. */
static int read_pages(const struct invocation *invocation, struct ruleset_text *ruleset)
{
	json_t *from = NULL;
	bool is_same;

	do {
		struct control_request request = {.command = "firewall",
		                                  .arguments = client_flags(invocation),
		                                  .timeout = TIMEOUT_TABLES};
		json_t *page;

		if (from != NULL)
			json_object_set_new(request.arguments, "from", from);
		page = client_ask(invocation, request);
		if (page == NULL)
			return EXIT_FAILURE;
		is_same = add_page(ruleset, page, invocation->json);
		from = json_incref(json_object_get(page, "next"));
		json_decref(page);
	} while (is_same && json_is_string(from));
	json_decref(from);
	return is_same ? EXIT_SUCCESS : RULESET_CHANGED;
}

static void print_as_json(const struct ruleset_text *ruleset)
{
	fputs("{\"status\":", stdout);
	json_dumpf(ruleset->status, stdout, JSON_COMPACT);
	for (int i = 0; i < LIST_COUNT; i++)
		printf(",\n\"%s\":[%s]", LISTS[i].key, ruleset->lists[i].text);
	puts("}");
}

static void print_as_text(const struct ruleset_text *ruleset)
{
	const json_t *status = ruleset->status;

	puts(firewall_text(status).text);
	if (*text(status, "failure") != '\0')
		printf("all is left to Linux, because %s\n", text(status, "failure"));
	if (*text(status, "unread_set") != '\0')
		printf("what is looked up in a set is left to Linux, because %s\n",
		       text(status, "unread_set"));
	fputs(ruleset->lists[0].text, stdout);
	if (ruleset->lists[0].count > 0)
		puts("\n`nft -a list ruleset` shows the rule that has each handle");
}

static int read_and_print(const struct invocation *invocation)
{
	struct ruleset_text ruleset = {0};
	bool has_memory = true;
	int status;

	for (struct printed_list *list = ruleset.lists; list < ruleset.lists + LIST_COUNT; list++) {
		list->stream = open_memstream(&list->text, &list->size);
		has_memory &= list->stream != NULL;
	}
	status = has_memory ? read_pages(invocation, &ruleset) : EXIT_SUCCESS;
	for (struct printed_list *list = ruleset.lists; list < ruleset.lists + LIST_COUNT; list++) {
		if (list->stream != NULL) {
			has_memory &= !ferror(list->stream);
			has_memory &= fclose(list->stream) == 0;
		}
	}
	if (!has_memory)
		status = fail("out of memory\n  ask for less, with --table or --chain");
	if (status == EXIT_SUCCESS)
		(invocation->json ? print_as_json : print_as_text)(&ruleset);
	for (int i = 0; i < LIST_COUNT; i++)
		free(ruleset.lists[i].text);
	json_decref(ruleset.status);
	json_decref(ruleset.last_entry);
	return status;
}

static int run(const struct invocation *invocation)
{
	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		int status = read_and_print(invocation);

		if (status != RULESET_CHANGED)
			return status;
	}
	return fail("the ruleset changed each of the %d times that it was being read\n"
	            "  try again, or ask for less, with --table or --chain",
	            ATTEMPTS);
}

const struct subcommand firewall_command = {
	.name = "firewall",
	.summary = "list the firewall's rules: which are fast, and what they have counted",
	.flags = {{"family", 0, "FAMILY", "only tables of this family: ip, ip6, inet or netdev"},
                  {"table", 't', "TABLE", "only this table"},
                  {"chain", 'c', "CHAIN", "only this chain"},
                  {"slow", 0, NULL, "only rules that send packets to Linux"}},
	.example = "--table filter --chain forward",
	.run = run,
};
