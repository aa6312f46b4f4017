#include "fwd/port/xdp/dispatcher.h"

#include <errno.h>
#include <linux/if_link.h>
#include <string.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

/* Takes the program `old_fd` off an interface, or puts `new_fd` on. The other one is -1. */
struct exchange {
	int ifindex, old_fd, new_fd;
};

static int find_array(uint32_t program_id, uint32_t *map_id) /* NOLINT: Linux writes it */
{
	struct bpf_prog_info program = {.nr_map_ids = 1, .map_ids = (uintptr_t)map_id};
	int fd = bpf_prog_get_fd_by_id(program_id), result;

	if (fd < 0)
		return fd;
	result = bpf_obj_get_info_by_fd(fd, &program, &(uint32_t){sizeof(program)});
	close(fd);
	if (result != 0)
		return result;
	return strcmp(program.name, "fwd_dispatch") == 0 && program.nr_map_ids == 1 ? 0 : -ENOENT;
}

/* Does not open the array: after a close Linux empties it, perhaps when it has been filled again.
 */
int dispatcher_find(const struct link *link)
{
	return link->xdp_program != 0 ? find_array(link->xdp_program, &(uint32_t){0}) : -ENOENT;
}

int dispatcher_open_slot(uint32_t program_id)
{
	uint32_t map_id = 0;

	return find_array(program_id, &map_id) ?: bpf_map_get_fd_by_id(map_id);
}

/* Linux's generic mode would run the program on punted packets too, and so steer them for ever. */
static int exchange_programs(void *context)
{
	const struct exchange *exchange = context;
	bool attaches = exchange->new_fd >= 0;
	LIBBPF_OPTS(bpf_xdp_attach_opts, options, .old_prog_fd = attaches ? 0 : exchange->old_fd);

	return bpf_xdp_attach(exchange->ifindex, exchange->new_fd,
	                      XDP_FLAGS_DRV_MODE | (attaches ? XDP_FLAGS_UPDATE_IF_NOEXIST : 0),
	                      &options);
}

int dispatcher_attach(const struct netns *netns, int ifindex, int fd)
{
	return netns_run(netns, exchange_programs, &(struct exchange){ifindex, -1, fd});
}

int dispatcher_detach(const struct netns *netns, int ifindex, uint32_t program_id)
{
	int fd = bpf_prog_get_fd_by_id(program_id), result;

	if (fd < 0)
		return fd;
	result = netns_run(netns, exchange_programs, &(struct exchange){ifindex, fd, -1});
	close(fd);
	return result;
}
