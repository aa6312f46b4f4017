#include "config/size.h"
#include "fwd/base/log.h"

#define FIELD(name) .offset = offsetof(struct config, tcp.name)

enum {
	MEBIBYTE = 1 << 20,
	MBUFS_FOR_SERVICES = 4096,
	/* Enough for a first service that a reload adds. Beyond them, data is copied. */
	MBUFS_IN_RESERVE = 256,
	/* A worker's replies, and the mbufs that it is about to free. */
	MBUFS_IN_HAND = 256,
};

const struct tcp_config tcp_defaults = {
	.receive_memory = 64 * MEBIBYTE,
	.send_memory = 64 * MEBIBYTE,
	.file_cache = 64 * MEBIBYTE,
	.max_connections = 16384,
	.max_half_open = 1024,
	.keepalive = 60,
};

unsigned config_socket_mbufs(const struct config *config, unsigned workers)
{
	unsigned usual = config->service_count > 0 ? MBUFS_FOR_SERVICES : MBUFS_IN_RESERVE;

	return workers * (config->tcp.mbufs_per_worker ?: usual);
}

unsigned config_service_mbufs(const struct config *config, unsigned workers)
{
	return config_socket_mbufs(config, workers) + workers * MBUFS_IN_HAND;
}

static int set_lro(const struct setting *setting, struct error *error)
{
	bool is_on;
	int result = value_switch("lro", setting->value, &is_on, error);

	if (result == 0)
		setting->config->tcp.lro = is_on ? LRO_ON : LRO_OFF;
	return result;
}

static int set_checksums(const struct setting *setting, struct error *error)
{
	static const char *const words[] = {"auto", "software", "trusted", NULL};
	int choice = value_choice("checksums", setting->value, words, error);

	if (choice < 0)
		return choice;
	if (choice == CHECKSUMS_TRUSTED)
		log_warning("%s:%u: with trusted checksums, services accept corrupt data\n"
		            "  keep this for measurements",
		            setting->config->path, setting->line);
	setting->config->tcp.checksums = choice;
	return 0;
}

static const struct key keys[] = {
	{"max_connections", set_number, FIELD(max_connections), .range = {1, 1000000, 1000}},
	{"max_half_open", set_number, FIELD(max_half_open), .range = {1, 1000000, 1000}},
	{"mbufs_per_worker", set_number, FIELD(mbufs_per_worker), .range = {64, 1 << 18, 1024}},
	{"receive_memory", set_size, FIELD(receive_memory), .range = {1, 1 << 16, MEBIBYTE}},
	{"send_memory", set_size, FIELD(send_memory), .range = {1, 1 << 16, MEBIBYTE}},
	{"file_cache", set_size, FIELD(file_cache), .range = {1, 1 << 16, MEBIBYTE}},
	{"keepalive", set_number, FIELD(keepalive), .range = {1, 86400, 0}},
	{.name = "lro", .set = set_lro},
	{.name = "checksums", .set = set_checksums},
	{0},
};

const struct section tcp_section = {.kind = "tcp", .keys = keys};
