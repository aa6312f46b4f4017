#include "fwd/port/xdp/steering.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "fwd/base/ip.h"
#include "fwd/port/xdp/dispatcher.h"

static const _Alignas(8) unsigned char compiled[] = {
#include "fwd/port/xdp/steer.bytes"
};

struct steering {
	struct bpf_object *object;
	const struct netns *netns;
	int ifindex, inlet;
	uint32_t dispatcher_id;
	int found_slot_fd;   /* of a dispatcher that an earlier fwd has left, or -1 */
	uint32_t generation; /* the value of each of `locals` that is still wanted */
	uint8_t *flows;      /* the map of that name, or NULL */
};

static int map_fd(const struct steering *steering, const char *name)
{
	return bpf_object__find_map_fd_by_name(steering->object, name);
}

static int program_fd(const struct steering *steering, const char *name)
{
	return bpf_program__fd(bpf_object__find_program_by_name(steering->object, name));
}

static int map_flows(struct steering *steering)
{
	void *flows = mmap(NULL, 1 << STEER_FLOW_BITS, PROT_READ | PROT_WRITE, MAP_SHARED,
	                   map_fd(steering, "flows"), 0);

	if (flows == MAP_FAILED)
		return -errno;
	steering->flows = flows;
	return 0;
}

static int load(struct steering *steering, struct error *error)
{
	int result;

	libbpf_set_print(NULL);
	steering->object = bpf_object__open_mem(compiled, sizeof(compiled), NULL);
	result = steering->object != NULL ? bpf_object__load(steering->object) : -errno;
	if (result == 0)
		result = map_flows(steering);
	if (result == 0 && steering->dispatcher_id != 0)
		result = steering->found_slot_fd = dispatcher_open_slot(steering->dispatcher_id);
	if (result >= 0)
		return 0;
	return error_set(error, -result, "Linux would not load the XDP program: %s\n  %s",
	                 strerror(-result),
	                 result == -EPERM || result == -EACCES
	                         ? "run fwd as root, or with CAP_SYS_ADMIN and CAP_NET_ADMIN"
	                         : "use Linux 5.11 or later, built with CONFIG_XDP_SOCKETS");
}

static int add_inlet_filter(void *context)
{
	const struct steering *steering = context;
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = steering->inlet, .attach_point = BPF_TC_INGRESS);
	LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = program_fd(steering, "fwd_reenter"));

	return bpf_tc_hook_create(&hook) ?: bpf_tc_attach(&hook, &filter);
}

static int attach_inlet(struct steering *steering, struct error *error)
{
	int result = netns_run(steering->netns, add_inlet_filter, steering);

	if (result != 0)
		return error_set(error, -result,
		                 "Linux would not take the tc program for punted packets: %s\n"
		                 "  load the modules sch_ingress and cls_bpf",
		                 strerror(-result));
	return 0;
}

struct steering *steering_create(const struct netns *netns, int ifindex, uint32_t dispatcher_id,
                                 int inlet, struct error *error)
{
	struct steering *steering = malloc(sizeof(*steering));

	if (steering == NULL) {
		error_format(error, "out of memory");
		return NULL;
	}
	*steering = (struct steering){.netns = netns,
	                              .ifindex = ifindex,
	                              .inlet = inlet,
	                              .dispatcher_id = dispatcher_id,
	                              .found_slot_fd = -1};
	if (load(steering, error) == 0 && attach_inlet(steering, error) == 0)
		return steering;
	steering_destroy(steering, false);
	return NULL;
}

static int slot_fd(const struct steering *steering)
{
	return steering->found_slot_fd >= 0 ? steering->found_slot_fd : map_fd(steering, "slot");
}

static int attach_dispatcher(struct steering *steering, struct error *error)
{
	struct bpf_prog_info info = {0};
	int fd = program_fd(steering, "fwd_dispatch");
	int result = bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){sizeof(info)})
	                     ?: dispatcher_attach(steering->netns, steering->ifindex, fd);

	if (result == -EBUSY || result == -EEXIST)
		return error_set(error, EBUSY,
		                 "another XDP program is attached to it\n"
		                 "  stop the program that put it there");
	if (result != 0)
		return error_set(
			error, -result,
			"its driver refused the XDP program: %s\n"
			"  lower its MTU (for a veth, also the peer's), and turn off LRO;\n"
			"  if the driver has no XDP of its own, as e1000e has not, bind the NIC to DPDK",
			strerror(-result));
	steering->dispatcher_id = info.id;
	return 0;
}

int steering_attach(struct steering *steering, struct error *error)
{
	int fd = program_fd(steering, "fwd_steer");
	int result = bpf_map_update_elem(slot_fd(steering), &(uint32_t){0}, &fd, BPF_ANY);

	if (result != 0)
		return error_set(error, -result,
		                 "the XDP program on its interface cannot run this fwd's: %s\n"
		                 "  remove it with: ip link set INTERFACE xdp off",
		                 strerror(-result));
	return steering->dispatcher_id == 0 ? attach_dispatcher(steering, error) : 0;
}

void steering_detach(struct steering *steering)
{
	if (steering != NULL)
		bpf_map_delete_elem(slot_fd(steering), &(uint32_t){0});
}

void steering_destroy(struct steering *steering, bool undo)
{
	if (steering == NULL)
		return;
	if (steering->found_slot_fd >= 0)
		close(steering->found_slot_fd);
	else if (undo && steering->dispatcher_id != 0)
		dispatcher_detach(steering->netns, steering->ifindex, steering->dispatcher_id);
	if (steering->flows != NULL)
		munmap(steering->flows, 1 << STEER_FLOW_BITS);
	bpf_object__close(steering->object);
	free(steering);
}

uint32_t steering_program_id(const struct steering *steering)
{
	return steering->dispatcher_id;
}

int steering_set_socket(struct steering *steering, unsigned queue, int fd)
{
	return bpf_map_update_elem(map_fd(steering, "sockets"), &queue, &fd, BPF_ANY);
}

void steering_follow(struct steering *steering, const struct iface *iface)
{
	struct steer_settings settings = {
		.takes_transit = {iface_is_fast(iface, IPV4), iface_is_fast(iface, IPV6)},
		.ifindex = steering->ifindex,
	};

	memcpy(settings.mac, iface->mac, MAC_BYTES);
	bpf_map_update_elem(map_fd(steering, "settings"), &(uint32_t){0}, &settings, BPF_ANY);
}

static int compare_macs(const void *a, const void *b)
{
	return memcmp(a, b, MAC_BYTES);
}

void steering_set_macs(struct steering *steering, struct steer_mac *macs, size_t count)
{
	int fd = map_fd(steering, "macs");
	struct steer_mac next = {0};
	bool more = bpf_map_get_next_key(fd, NULL, next.mac) == 0;

	if (count > 0)
		qsort(macs, count, sizeof(*macs), compare_macs);
	while (more) {
		struct steer_mac old = next;

		more = bpf_map_get_next_key(fd, old.mac, next.mac) == 0;
		if (count == 0 || bsearch(&old, macs, count, sizeof(*macs), compare_macs) == NULL)
			bpf_map_delete_elem(fd, old.mac);
	}
	for (size_t i = 0; i < count; i++) {
		/* Macvlans on different VLANs may share a MAC, as VRRP's do. */
		for (int family = 0; family < IP_FAMILIES; family++) {
			if (i > 0 && compare_macs(&macs[i - 1], &macs[i]) == 0)
				macs[i].takes_transit[family] |= macs[i - 1].takes_transit[family];
		}
		bpf_map_update_elem(fd, macs[i].mac, &macs[i], BPF_ANY);
	}
}

/* Each key is left behind before it is deleted, or the walk would begin again. */
static void sweep(int fd, uint32_t generation)
{
	struct steer_local next;
	bool more = bpf_map_get_next_key(fd, NULL, &next) == 0;

	while (more) {
		struct steer_local key = next;
		uint32_t marked;

		more = bpf_map_get_next_key(fd, &key, &next) == 0;
		if (bpf_map_lookup_elem(fd, &key, &marked) == 0 && marked != generation)
			bpf_map_delete_elem(fd, &key);
	}
}

int steering_set_locals(struct steering *steering, const struct steer_local *locals, size_t count)
{
	int fd = map_fd(steering, "locals"), result = 0;

	steering->generation++;
	for (size_t i = 0; i < count; i++)
		result = bpf_map_update_elem(fd, &locals[i], &steering->generation, BPF_ANY)
		                 ?: result;
	sweep(fd, steering->generation);
	return result;
}

void steering_count_flow(struct steering *steering, const struct flow_tuple *tuple, int change)
{
	const uint32_t ports =
		flow_tuple_is_echo(tuple) ? htons(tuple->destination_port) : ports_of_tuple(tuple);
	uint32_t source;
	uint8_t *count;

	memcpy(&source, tuple->source.bytes + ip_bits(tuple->source.family) / 8 - sizeof(source),
	       sizeof(source));
	count = &steering->flows[steer_flow_place(source, ports)];
	if (*count != UINT8_MAX)
		*count += change;
}

uint64_t steering_passed(const struct steering *steering)
{
	int cpus = libbpf_num_possible_cpus();
	uint64_t *counts = cpus > 0 ? calloc(cpus, sizeof(*counts)) : NULL, sum = 0;

	if (counts != NULL &&
	    bpf_map_lookup_elem(map_fd(steering, "passed"), &(uint32_t){0}, counts) == 0) {
		for (int cpu = 0; cpu < cpus; cpu++)
			sum += counts[cpu];
	}
	free(counts);
	return sum;
}
