/* Traffic control: qdiscs that an operator has added, filters, and tcx programs. */
#include <errno.h>
#include <linux/bpf.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fwd/base/array.h"
#include "fwd/mirror/cause/interface.h"

enum {
	TCX_INGRESS_ATTACH_TYPE = 46, /* from <linux/bpf.h> of Linux 6.6; egress is the next */
};

/* A place where filters may hang. */
struct filter_parent {
	int ifindex;
	uint32_t handle;
	enum direction direction;
};

struct qdisc_search {
	hooks_finder *find;
	void *context;
	ARRAY(struct filter_parent) parents;
	int result;
};

static const char *const direction_names[DIRECTIONS] = {"ingress", "egress"};

static void add_parent(struct qdisc_search *search, int ifindex, uint32_t handle,
                       enum direction direction)
{
	if (!array_push(&search->parents, ((struct filter_parent){ifindex, handle, direction})))
		search->result = -ENOMEM;
}

/*
 * The qdiscs that Linux attaches by itself have no handle, though the root may be given filters.
 * Neither `mq` nor `noqueue` does anything to a packet, and mq's children are listed by themselves.
 */
static void read_qdisc(const struct nlmsghdr *message, void *context)
{
	const struct tcmsg *qdisc = netlink_header(message, sizeof(*qdisc));
	const struct nlattr *attributes[TCA_KIND + 1];
	struct qdisc_search *search = context;
	struct interface_hooks *hooks;
	const struct link *link;
	const char *kind;

	if (qdisc == NULL ||
	    (hooks = search->find(search->context, qdisc->tcm_ifindex, &link)) == NULL)
		return;
	netlink_attributes(message, sizeof(*qdisc), attributes, MNL_ARRAY_SIZE(attributes));
	kind = netlink_text(attributes[TCA_KIND]);
	if (qdisc->tcm_parent == TC_H_CLSACT) {
		add_parent(search, link->ifindex, TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_INGRESS),
		           INGRESS);
		if (strcmp(kind, "clsact") == 0)
			add_parent(search, link->ifindex, TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_EGRESS),
			           EGRESS);
	} else if (strcmp(kind, "mq") == 0 || strcmp(kind, "noqueue") == 0) {
		return;
	} else if (qdisc->tcm_handle != 0) {
		cause_set(&hooks->tc[EGRESS], "%s has a %s qdisc", link->name, kind);
	} else if (qdisc->tcm_parent == TC_H_ROOT) {
		add_parent(search, link->ifindex, 0, EGRESS);
	}
}

struct filter_search {
	struct cause *cause;
	const char *interface, *direction;
};

static void read_filter(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *attributes[TCA_KIND + 1];
	const struct filter_search *search = context;

	netlink_attributes(message, sizeof(struct tcmsg), attributes, MNL_ARRAY_SIZE(attributes));
	cause_set(search->cause, "%s has a tc %s filter on %s", search->interface,
	          netlink_text(attributes[TCA_KIND]), search->direction);
}

static int find_filters(struct netlink *netlink, const struct qdisc_search *search,
                        const struct filter_parent *parent)
{
	struct tcmsg *request =
		netlink_begin(netlink, RTM_GETTFILTER, NLM_F_DUMP, sizeof(*request));
	const struct link *link;
	struct interface_hooks *hooks = search->find(search->context, parent->ifindex, &link);

	request->tcm_ifindex = parent->ifindex;
	request->tcm_parent = parent->handle;
	return netlink_call(netlink, read_filter,
	                    &(struct filter_search){&hooks->tc[parent->direction], link->name,
	                                            direction_names[parent->direction]});
}

int hooks_find_tc(struct netlink *netlink, hooks_finder *find, void *context)
{
	struct qdisc_search search = {.find = find, .context = context};
	int result;

	netlink_begin(netlink, RTM_GETQDISC, NLM_F_DUMP, sizeof(struct tcmsg));
	result = netlink_call(netlink, read_qdisc, &search) ?: search.result;
	for (size_t i = 0; result == 0 && i < search.parents.count; i++)
		result = find_filters(netlink, &search, &search.parents.items[i]);
	free(search.parents.items);
	/* A kernel that is built without traffic control refuses the requests. */
	return result == -EOPNOTSUPP ? 0 : result;
}

struct tcx_query {
	int ifindex;
	uint32_t counts[DIRECTIONS];
};

/*
 * Whether a query's failure shows that the kernel has no tcx, or that the interface has just gone.
 * Every kernel with tcx answers a caller that has CAP_NET_ADMIN, but older ones may want more.
 */
static bool has_no_tcx(int code)
{
	return code == EINVAL || code == ENOSYS || code == EPERM || code == ENODEV;
}

static int count_tcx_programs(void *context)
{
	struct tcx_query *query = context;

	for (int direction = 0; direction < DIRECTIONS; direction++) {
		/* Newer kernels write a revision past the fields that these headers know of. */
		union bpf_attr request[2] = {
			{.query = {.target_fd = query->ifindex,
		                   .attach_type = TCX_INGRESS_ATTACH_TYPE + direction}}};

		if (syscall(SYS_bpf, BPF_PROG_QUERY, request, sizeof(request)) != 0)
			return has_no_tcx(errno) ? 0 : -errno;
		query->counts[direction] = request->query.prog_cnt;
	}
	return 0;
}

void hooks_read_tcx(const struct netns *netns, const struct link *link,
                    struct cause tcx[DIRECTIONS])
{
	struct tcx_query query = {.ifindex = link->ifindex};
	int result = netns_run(netns, count_tcx_programs, &query);

	for (int direction = 0; direction < DIRECTIONS; direction++) {
		tcx[direction] = (struct cause){0};
		if (query.counts[direction] > 0)
			cause_set(&tcx[direction], "%s has a tcx program on %s", link->name,
			          direction_names[direction]);
		else if (result != 0)
			cause_set(&tcx[direction], "%s's tcx programs could not be read: %s",
			          link->name, strerror(-result));
	}
}
