#include "listing.h"

#include <linux/rtnetlink.h>
#include <stdio.h>
#include <string.h>

#include "answer.h"
#include "client.h"

static void print_entries(const struct invocation *invocation, json_t *page,
                          void (*print)(json_t *entry), size_t *count)
{
	json_t *entry;
	size_t index;

	json_array_foreach(json_object_get(page, "entries"), index, entry) {
		if (invocation->json) {
			fputs(*count == 0 ? "[\n" : ",\n", stdout);
			json_dumpf(entry, stdout, JSON_COMPACT | JSON_REAL_PRECISION(13));
		} else {
			print(entry);
		}
		++*count;
	}
}

int listing_show(const struct invocation *invocation, void (*print)(json_t *entry))
{
	bool ipv4 = invocation->values[0] != NULL, ipv6 = invocation->values[1] != NULL;
	const char *within = invocation->words[0];
	json_t *from = NULL;
	size_t count = 0;

	if (ipv4 + ipv6 + (within != NULL) > 1)
		return fail_usage(invocation->command, "give only one of -4, -6 and a prefix");
	if (ipv4 || ipv6)
		within = ipv4 ? "0.0.0.0/0" : "::/0";
	do {
		json_t *arguments = client_flags(invocation), *page;

		if (within != NULL)
			json_object_set_new(arguments, "within", client_word(within));
		if (from != NULL)
			json_object_set_new(arguments, "from", from);
		page = client_ask(invocation,
		                  (struct control_request){.command = invocation->command->name,
		                                           .arguments = arguments});
		if (page == NULL)
			return EXIT_FAILURE;
		print_entries(invocation, page, print, &count);
		from = json_incref(json_object_get(page, "next"));
		json_decref(page);
	} while (json_is_string(from) && !ferror(stdout));
	json_decref(from);
	if (invocation->json)
		puts(count == 0 ? "[]" : "\n]");
	return EXIT_SUCCESS;
}

static void print_path(json_t *path)
{
	if (*text(path, "gateway") != '\0')
		printf(" via %s", text(path, "gateway"));
	if (*text(path, "interface") != '\0')
		printf(" dev %s", text(path, "interface"));
	else
		printf(" dev if%lld", number(path, "ifindex"));
}

static void print_state(json_t *path)
{
	if (strcmp(text(path, "state"), "ready") != 0)
		printf(" [%s]", text(path, "state"));
}

void print_route(json_t *route)
{
	json_t *paths = json_object_get(route, "paths"), *path;
	bool is_single = json_array_size(paths) == 1;
	size_t index;

	if (strcmp(text(route, "kind"), "unicast") != 0)
		printf("%s ", text(route, "kind"));
	fputs(text(route, "prefix"), stdout);
	if (number(route, "nexthop_id") != 0)
		printf(" nhid %lld", number(route, "nexthop_id"));
	if (is_single)
		print_path(json_array_get(paths, 0));
	if (number(route, "table") != RT_TABLE_MAIN && number(route, "table") != RT_TABLE_LOCAL)
		printf(" table %lld", number(route, "table"));
	if (number(route, "metric") != 0)
		printf(" metric %lld", number(route, "metric"));
	if (number(route, "mtu") != 0)
		printf(" mtu %lld", number(route, "mtu"));
	if (is_single)
		print_state(json_array_get(paths, 0));
	puts(truth(route, "selected") ? "" : " [not chosen]");
	json_array_foreach(is_single ? NULL : paths, index, path) {
		fputs("\tnexthop", stdout);
		print_path(path);
		printf(" weight %lld", number(path, "weight"));
		print_state(path);
		putchar('\n');
	}
}

static void print_end(const char *address, const json_t *port)
{
	if (port == NULL)
		fputs(address, stdout);
	else
		printf(strchr(address, ':') != NULL ? "[%s]:%lld" : "%s:%lld", address,
		       json_integer_value(port));
}

void print_tuple(json_t *tuple)
{
	print_end(text(tuple, "source"), json_object_get(tuple, "source_port"));
	fputs(" > ", stdout);
	print_end(text(tuple, "destination"), json_object_get(tuple, "destination_port"));
	if (json_object_get(tuple, "id") != NULL)
		printf(" id %lld", number(tuple, "id"));
}

void print_flow(json_t *flow)
{
	json_t *original = json_object_get(flow, "original"),
	       *reply = json_object_get(flow, "reply");
	json_t *translation = json_object_get(flow, "translation");

	printf("%s ", text(flow, "protocol"));
	print_tuple(original);
	if (json_is_object(translation)) {
		fputs(" as ", stdout);
		print_tuple(translation);
	}
	printf(" packets %lld/%lld bytes %lld/%lld", number(original, "packets"),
	       number(reply, "packets"), number(original, "bytes"), number(reply, "bytes"));
	if (number(flow, "mark") != 0)
		printf(" mark %#llx", number(flow, "mark"));
	printf(" idle %.0fs [%s]\n", real(flow, "idle_seconds"), text(flow, "state"));
}
