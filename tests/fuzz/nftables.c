/*
 * Any nftables messages are survived, what they decode to compiles, and nothing is left of them
 * once the ruleset is empty. The input is a stream of notifications as Linux sends it. Those that
 * make something also serve as the dump, which is installed at each NEWGEN.
 */
#include <sanitizer/lsan_interface.h>

#include "fwd/base/clock.h"
#include "fwd/mirror/nft/elements.h"
#include "fwd/mirror/nft/state.h"
#include "input.h"

static struct nft_state state;
static struct nft_dump dump, elements;

int LLVMFuzzerInitialize(int *argc __rte_unused, char ***argv __rte_unused)
{
	REQUIRE(nft_state_init(&state, fib_create(1)) == 0);
	__lsan_register_root_region(state.fib, sizeof(struct fib));
	return 0;
}

static void read_set(void *context __rte_unused, struct nft_set *set)
{
	struct set_reading reading = {0};

	elements_begin_reading(&state.catalog, set, &reading);
	while (set->state == ELEMENTS_READING) {
		for (const struct nlmsghdr *part = NULL;
		     (part = nft_dump_next(&elements, part)) != NULL;) {
			if (netlink_says(nft_message_attributes(part).of[NFTA_SET_ELEM_LIST_SET],
			                 set->item.key.name))
				elements_take(&state.catalog, set, part, ELEMENT_DUMPED,
				              clock_now());
		}
		if (set->state == ELEMENTS_READING)
			elements_end_pass(&state.catalog, set, clock_now());
	}
	nft_state_commit(&state, clock_now());
}

static void install(void)
{
	static struct nft_device port = {2, "lo"};
	static const struct nft_devices devices = {{&port, 1, 0}};
	struct draft_source source = {&dump, &devices, state.generation_id % 2, read_set, NULL};

	if (nft_state_install(&state, &source) != 0)
		return;
	for (size_t i = 0; i < state.generation->draft.sets.count; i++) {
		if (state.generation->draft.sets.items[i]->state == ELEMENTS_UNREAD)
			read_set(NULL, state.generation->draft.sets.items[i]);
	}
	nft_state_acknowledge(&state, state.findings_serial);
}

static void empty(struct nft_dump *messages)
{
	free(messages->words.items);
	*messages = (struct nft_dump){0};
}

static void publish(void)
{
	nft_state_publish(&state);
	reclaim_wait(&state.reclaim);
}

static void take(const struct nlmsghdr *message)
{
	unsigned type = nft_message_type(message);

	nft_state_notify(message, &state);
	if (type == NFT_MSG_DELTABLE)
		empty(&dump);
	/* A notification's position is not always the rule before it. */
	dump.last_rule = nft_u64(nft_message_attributes(message).of[NFTA_RULE_POSITION], 0);
	nft_dump_add(message, type == NFT_MSG_NEWSETELEM ? &elements : &dump);
	if (type == NFT_MSG_NEWGEN && state.is_outdated)
		install();
	publish();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct input input = {bytes, size};

	state.generation_id = 0;
	install();
	while (input.left >= NLMSG_HDRLEN) {
		struct nlmsghdr header, *message;

		/* In memory of just its size, so that a read past its end is seen. */
		take_bytes(&input, &header, NLMSG_HDRLEN);
		header.nlmsg_len =
			NLMSG_ALIGN(RTE_MIN(RTE_MAX((size_t)header.nlmsg_len, sizeof(header)),
		                            sizeof(header) + input.left));
		message = malloc(header.nlmsg_len);
		REQUIRE(message != NULL);
		*message = header;
		take_bytes(&input, message + 1, header.nlmsg_len - sizeof(header));
		take(message);
		free(message);
	}
	empty(&dump);
	empty(&elements);
	nft_state_lose_step(&state);
	install();
	publish();
	REQUIRE(state.fib->firewall == NULL && state.catalog.tree == NULL &&
	        state.catalog.elements == 0);
	REQUIRE(state.catalog.free_slots.count == state.catalog.slot_count - 1);
	return 0;
}
