/* DPDK's driver insists on attaching a program with a map of this name. See port/af_xdp.h. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "maps.h"

struct {
	__uint(type, BPF_MAP_TYPE_XSKMAP);
	__uint(max_entries, STEER_QUEUES_MAX);
	__type(key, __u32);
	__type(value, __u32);
} xsks_map SEC(".maps");

SEC("xdp")
int fwd_stub(struct xdp_md *context __attribute__((unused)))
{
	return XDP_PASS;
}
