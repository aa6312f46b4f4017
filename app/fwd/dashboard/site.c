#include "dashboard/site.h"

#include <stdlib.h>
#include <string.h>

#include "dashboard/assets.h"
#include "dashboard/metrics.h"
#include "fwd/packet/reason.h"

static const struct {
	const char *name, *value;
} HEADERS[] = {
	{"Allow", "GET, HEAD"},
	{"Cache-Control", "no-store"},
	/* The page loads nothing from elsewhere, and runs no script that is written in it. */
	{"Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'"},
	{"X-Content-Type-Options", "nosniff"},
};

/* Takes over the response. MHD_NO, as when memory has run out, closes the connection. */
static enum MHD_Result reply(struct MHD_Connection *connection, unsigned status, const char *type,
                             struct MHD_Response *response)
{
	enum MHD_Result result;

	if (response == NULL)
		return MHD_NO;
	MHD_add_response_header(response, "Content-Type", type);
	for (size_t i = 0; i < sizeof(HEADERS) / sizeof(*HEADERS); i++)
		MHD_add_response_header(response, HEADERS[i].name, HEADERS[i].value);
	result = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return result;
}

static struct MHD_Response *constant(const void *bytes, size_t size)
{
	return MHD_create_response_from_buffer(size, (void *)bytes, MHD_RESPMEM_PERSISTENT);
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status, const char *why)
{
	return reply(connection, status, "text/plain; charset=utf-8", constant(why, strlen(why)));
}

/* What a route writes its answer from. */
struct sources {
	const json_t *snapshot;
	const struct history *history;
	uint64_t from;
};

static void write_metrics(const struct sources *sources, FILE *out)
{
	metrics_write(sources->snapshot, out);
}

static void write_stats(const struct sources *sources, FILE *out)
{
	json_dumpf(sources->snapshot, out, JSON_COMPACT | JSON_REAL_PRECISION(13));
}

static void write_history(const struct sources *sources, FILE *out)
{
	history_write(sources->history, sources->from, out);
}

static void write_reasons(const struct sources *sources __attribute__((unused)), FILE *out)
{
	json_t *meanings = json_pack("{s:{}, s:{}}", "drops", "punts");

	for (int reason = REASON_NONE + 1; reason < REASONS; reason++)
		json_object_set_new(
			json_object_get(meanings, reason_is_drop(reason) ? "drops" : "punts"),
			reasons[reason].name, json_string(reasons[reason].meaning));
	json_dumpf(meanings, out, JSON_COMPACT);
	json_decref(meanings);
}

static const struct http_route {
	const char *path, *type;
	void (*write)(const struct sources *sources, FILE *out);
	bool needs_snapshot;
} ROUTES[] = {
	{"/metrics", "text/plain; version=0.0.4; charset=utf-8", write_metrics, true},
	{"/api/stats", "application/json", write_stats, true},
	{"/api/history", "application/json", write_history, false},
	{"/api/reasons", "application/json", write_reasons, false},
};

static struct MHD_Response *written(const struct http_route *route, const struct sources *sources)
{
	struct MHD_Response *response = NULL;
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	bool failed;

	if (out == NULL)
		return NULL;
	route->write(sources, out);
	failed = ferror(out);
	if (fclose(out) == 0 && !failed)
		response = MHD_create_response_from_buffer(size, text, MHD_RESPMEM_MUST_FREE);
	if (response == NULL)
		free(text);
	return response;
}

static enum MHD_Result follow_route(struct site *site, struct MHD_Connection *connection,
                                    const struct http_route *route)
{
	const char *from = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "from");
	struct sources sources = {.history = &site->history};
	struct MHD_Response *response;
	json_t *snapshot = NULL;

	if (from != NULL && (*from == '\0' || from[strspn(from, "0123456789")] != '\0'))
		return refuse(connection, MHD_HTTP_BAD_REQUEST,
		              "`from` is not a sample's number; use `next` of the last answer\n");
	if (from != NULL)
		sources.from = strtoull(from, NULL, 10);
	if (route->needs_snapshot && (snapshot = publisher_get(site->publisher)) == NULL)
		return refuse(connection, MHD_HTTP_SERVICE_UNAVAILABLE,
		              "fwd is too busy to read its counters; try again\n");
	sources.snapshot = snapshot;
	response = written(route, &sources);
	json_decref(snapshot);
	return reply(connection, MHD_HTTP_OK, route->type, response);
}

static enum MHD_Result get(struct site *site, struct MHD_Connection *connection, const char *path)
{
	for (size_t i = 0; i < sizeof(ROUTES) / sizeof(*ROUTES); i++) {
		if (strcmp(path, ROUTES[i].path) == 0)
			return follow_route(site, connection, &ROUTES[i]);
	}
	for (const struct asset *asset = assets; asset->path != NULL; asset++) {
		if (strcmp(path, asset->path) == 0)
			return reply(connection, MHD_HTTP_OK, asset->type,
			             constant(asset->bytes, asset->size));
	}
	return refuse(connection, MHD_HTTP_NOT_FOUND,
	              "there is no such page; try /, /metrics or /api/stats\n");
}

static bool has_body(struct MHD_Connection *connection)
{
	const char *length =
		MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Content-Length");

	return (length != NULL && strcmp(length, "0") != 0) ||
	       MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Transfer-Encoding") !=
	               NULL;
}

/*
 * Called after a request's head, and again at its end. It answers the second call, as libmicrohttpd
 * closes the connection after an answer to the first.
 */
enum MHD_Result site_answer(void *context, struct MHD_Connection *connection, const char *path,
                            const char *method, const char *version __attribute__((unused)),
                            const char *body __attribute__((unused)),
                            size_t *body_size __attribute__((unused)), void **request)
{
	if (*request != NULL)
		return get(context, connection, path);
	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
		return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED,
		              "the dashboard is read-only; make changes with fwdctl\n");
	if (has_body(connection))
		return refuse(connection, MHD_HTTP_CONTENT_TOO_LARGE,
		              "no request here takes a body; send it without one\n");
	*request = context;
	return MHD_YES;
}
