#include "fwd/mirror/nft/channel.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "fwd/base/clock.h"

enum {
	/* Linux doubles it. That holds a transaction of about 4,000,000 elements. */
	QUEUE_BYTES = 512 << 20,
	/* Linux takes some seconds to prepare the notifications for millions of elements. */
	COMMIT_SECONDS_MAX = 60,
	RETRY_SECONDS = 5,
};

static int open_if_closed(struct nft_channel *channel, struct netlink *netlink)
{
	return netlink->socket != NULL ? 0
	                               : netlink_open(netlink, channel->netns, NETLINK_NETFILTER);
}

/* A kernel without nftables refuses each request, and has no ruleset. */
static int unless_absent(int result)
{
	return result == -EINVAL || result == -EOPNOTSUPP ? 0 : result;
}

static void take_generation_id(const struct nlmsghdr *message, void *id)
{
	*(uint32_t *)id = nft_u32(nft_message_attributes(message).of[NFTA_GEN_ID], *(uint32_t *)id);
}

/* Leaves `*id` as it is if Linux has none. */
static int ask_generation_id(struct nft_channel *channel, uint32_t *id)
{
	int result = open_if_closed(channel, &channel->requests);

	if (result != 0)
		return result;
	nft_begin(&channel->requests, NFT_MSG_GETGEN, 0, NFPROTO_UNSPEC);
	return unless_absent(netlink_call(&channel->requests, take_generation_id, id));
}

void nft_enlarge_queue(struct netlink *notifications)
{
	setsockopt(netlink_fd(notifications), SOL_SOCKET, SO_RCVBUFFORCE, &(int){QUEUE_BYTES},
	           sizeof(int));
}

int nft_channel_open(struct nft_channel *channel, struct nft_state *state,
                     const struct netns *netns, int epoll_fd)
{
	static const int groups[] = {NFNLGRP_NFTABLES, 0};
	int result = subscription_open(&channel->notifications, netns, NETLINK_NETFILTER, groups,
	                               epoll_fd);

	channel->state = state;
	channel->netns = netns;
	if (result != 0)
		return result;
	nft_enlarge_queue(&channel->notifications.netlink);
	return ask_generation_id(channel, &state->generation_id)
	               ?: open_if_closed(channel, &channel->elements);
}

void nft_channel_close(struct nft_channel *channel)
{
	netlink_close(&channel->notifications.netlink);
	netlink_close(&channel->requests);
	netlink_close(&channel->elements);
}

static void take_elements(const struct nlmsghdr *message, void *context)
{
	struct nft_channel *channel = context;
	struct nft_set *set = channel->reading.set;

	if (set != NULL &&
	    elements_take(&channel->state->catalog, set, message, ELEMENT_DUMPED, clock_now()))
		nft_state_outdate(channel->state, nft_message_family(message), GAP_ALL);
}

static void refuse(struct nft_channel *channel, struct nft_set *set)
{
	elements_refuse(&channel->state->catalog, set, "Linux did not list its elements",
	                clock_now() + RETRY_SECONDS * NANOSECONDS_PER_SECOND);
}

static void stop_dumping_elements(struct nft_channel *channel)
{
	if (channel->is_dumping_elements)
		netlink_close(&channel->elements);
	channel->is_dumping_elements = false;
}

static void read_element_part(struct nft_channel *channel)
{
	int result = channel->reading.set != NULL
	                     ? netlink_read(&channel->elements, take_elements, channel)
	                     : -ECANCELED;

	if (result < 0 && channel->reading.set != NULL)
		refuse(channel, channel->reading.set);
	if (result < 0)
		stop_dumping_elements(channel);
	channel->is_dumping_elements = result > 0;
}

static void start_afresh(struct nft_channel *channel)
{
	channel->overflows++;
	nft_state_lose_step(channel->state);
	nft_state_publish(channel->state);
	netlink_close(&channel->requests); /* it may be amid a dump */
	ask_generation_id(channel, &channel->state->generation_id);
}

bool nft_channel_listen(struct nft_channel *channel)
{
	enum backlog backlog = subscription_fetch(&channel->notifications);

	if (channel->is_dumping_elements)
		read_element_part(channel);
	subscription_deliver(&channel->notifications, nft_state_notify, channel->state);
	if (backlog == BACKLOG_LOST)
		start_afresh(channel);
	if (!channel->holds_back)
		nft_state_publish(channel->state);
	return backlog == BACKLOG_REMAINS || backlog == BACKLOG_LOST;
}

int nft_channel_catch_up(struct nft_channel *channel)
{
	struct pollfd wait = {netlink_fd(&channel->notifications.netlink), POLLIN, 0};
	struct nft_state *state = channel->state;
	const uint64_t closing = state->gate.closings;
	uint32_t id = state->generation_id;
	int result = ask_generation_id(channel, &id);

	while (result == 0) {
		nft_channel_listen(channel);
		if ((int32_t)(id - state->generation_id) <= 0 && state->transaction_began == 0)
			break;
		if (poll(&wait, 1, COMMIT_SECONDS_MAX * 1000) == 0) {
			start_afresh(channel);
			break;
		}
	}
	if (result == 0 && closing > state->answered_closing) {
		state->answered_closing = closing;
		if (!channel->holds_back)
			nft_state_publish(state);
	}
	return result;
}

int nft_channel_dump(struct nft_channel *channel, unsigned type, netlink_reader *reader,
                     void *context)
{
	uint64_t changes = channel->state->changes;
	int result = open_if_closed(channel, &channel->requests);

	if (result != 0)
		return result;
	nft_begin(&channel->requests, type, NLM_F_DUMP, NFPROTO_UNSPEC);
	result = netlink_send(&channel->requests) ?: 1;
	while (result > 0 && changes == channel->state->changes) {
		result = netlink_read(&channel->requests, reader, context);
		nft_channel_listen(channel);
	}
	if (result > 0)
		netlink_close(&channel->requests);
	return changes != channel->state->changes ? -EAGAIN : unless_absent(result);
}

static void begin_about(struct netlink *netlink, const struct nft_set *set)
{
	const struct nft_key *table = &set->item.key.table->item.key;

	nft_begin(netlink, NFT_MSG_GETSETELEM, NLM_F_DUMP, table->type);
	mnl_attr_put_strz(netlink_message(netlink), NFTA_SET_ELEM_LIST_TABLE, table->name);
	mnl_attr_put_strz(netlink_message(netlink), NFTA_SET_ELEM_LIST_SET, set->item.key.name);
}

static void begin_pass(struct nft_channel *channel)
{
	struct nft_set *set = channel->reading.set;

	stop_dumping_elements(channel);
	if (set == NULL)
		return;
	if (open_if_closed(channel, &channel->elements) == 0) {
		begin_about(&channel->elements, set);
		channel->is_dumping_elements = netlink_send(&channel->elements) == 0;
	}
	if (!channel->is_dumping_elements)
		refuse(channel, set);
}

void nft_channel_read_set(struct nft_channel *channel, struct nft_set *set)
{
	elements_begin_reading(&channel->state->catalog, set, &channel->reading);
	begin_pass(channel);
}

void nft_channel_end_pass(struct nft_channel *channel)
{
	int result = nft_channel_catch_up(channel);
	struct nft_set *set = channel->reading.set;

	if (set != NULL && result != 0)
		refuse(channel, set);
	else if (set != NULL)
		elements_end_pass(&channel->state->catalog, set, clock_now());
	nft_state_commit(channel->state, clock_now());
	begin_pass(channel);
}

struct fixed_reading {
	struct catalog *catalog;
	struct nft_set *set;
};

static void take_fixed_elements(const struct nlmsghdr *message, void *context)
{
	struct fixed_reading *fixed = context;

	elements_take(fixed->catalog, fixed->set, message, ELEMENT_DUMPED, clock_now());
}

void nft_channel_read_fixed_set(void *context, struct nft_set *set)
{
	struct nft_channel *channel = context;
	struct fixed_reading fixed = {&channel->state->catalog, set};
	struct set_reading reading = {0};

	elements_begin_reading(fixed.catalog, set, &reading);
	while (set->state == ELEMENTS_READING) {
		begin_about(&channel->requests, set);
		if (netlink_call(&channel->requests, take_fixed_elements, &fixed) != 0)
			refuse(channel, set);
		else if (set->state == ELEMENTS_READING)
			elements_end_pass(fixed.catalog, set, clock_now());
	}
	nft_state_commit(channel->state, clock_now());
}
