#include "fwd/linux/netfilter_links.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <linux/netfilter.h>

/* From <linux/bpf.h> of Linux 6.4. */
#define NETFILTER_LINK_TYPE 10
#define NETFILTER_PROGRAM_TYPE 32
#define NETFILTER_ATTACH_TYPE 45

struct hook {
	uint32_t protocol_family, number;
	int32_t priority;
	uint32_t flags;
};

struct link_info {
	uint32_t type, id, program_id;
	_Alignas(8) struct hook hook;
};

/* Returns a descriptor, or -errno. */
static int load_accepting_program(void)
{
	static const struct bpf_insn accept[] = {
		{.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0, .imm = NF_ACCEPT},
		{.code = BPF_JMP | BPF_EXIT},
	};
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = NETFILTER_ATTACH_TYPE);

	return bpf_prog_load(NETFILTER_PROGRAM_TYPE, "fwd_probe", "", accept,
	                     sizeof(accept) / sizeof(*accept), &options);
}

bool netfilter_links_exist(void)
{
	int program = load_accepting_program();

	if (program >= 0)
		close(program);
	return program >= 0;
}

/*
 * Returns 1 if a program has `hook` in the calling thread's namespace, 0 if not, or -errno.
 *
 * A link does not tell its namespace. But Linux gives each priority to one program only, so this
 * tries to attach one there that accepts everything, and takes it away again.
 */
static int is_taken(void *hook)
{
	int program = load_accepting_program();
	struct {
		uint32_t program, target, attach_type, flags;
		struct hook hook;
	} request = {program, 0, NETFILTER_ATTACH_TYPE, 0, *(const struct hook *)hook};
	int link, result;

	if (program < 0)
		return program;
	request.hook.flags = 0;
	link = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));
	result = link >= 0 ? close(link) : errno == EBUSY ? 1 : -errno;
	close(program);
	return result;
}

/* Returns 0 or -errno, which is -ENOENT for a link that has gone. */
static int read_link(uint32_t id, struct link_info *info)
{
	int fd = bpf_link_get_fd_by_id(id), result;

	if (fd < 0)
		return fd;
	*info = (struct link_info){0};
	result = bpf_obj_get_info_by_fd(fd, info, &(uint32_t){sizeof(*info)});
	close(fd);
	return result;
}

static int remember_if_ours(struct netfilter_links *links, const struct netns *netns, uint32_t id)
{
	struct link_info info;
	int result = read_link(id, &info);

	if (result != 0 || info.type != NETFILTER_LINK_TYPE ||
	    info.hook.number == NF_INET_LOCAL_OUT)
		return result == -ENOENT ? 0 : result;
	result = netns_run(netns, is_taken, &info.hook);
	if (result <= 0)
		return result;
	for (unsigned i = 0; i < NETFILTER_LINKS_MAX; i++) {
		if (links->links[i].id != 0)
			continue;
		links->links[i] = (struct netfilter_link){
			id, info.hook.protocol_family == NFPROTO_IPV4 ? IPV4 : IPV6,
			info.hook.number != NF_INET_LOCAL_IN,
			info.hook.number == NF_INET_LOCAL_IN ||
				info.hook.number == NF_INET_PRE_ROUTING};
		return 0;
	}
	return -E2BIG;
}

int netfilter_links_refresh(struct netfilter_links *links, const struct netns *netns)
{
	int result = 0;
	uint32_t id;

	for (unsigned i = 0; i < NETFILTER_LINKS_MAX; i++) {
		struct netfilter_link *link = &links->links[i];

		if (link->id != 0 && read_link(link->id, &(struct link_info){0}) == -ENOENT)
			link->id = 0;
	}
	while (result == 0 && bpf_link_get_next_id(links->newest_id, &id) == 0) {
		result = remember_if_ours(links, netns, id);
		if (result == 0)
			links->newest_id = id;
	}
	return result;
}
