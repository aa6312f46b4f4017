#include "fwd/mirror/link/poller.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "fwd/linux/link_survey.h"

enum {
	INTERFACES_PER_ROUND = 64,
};

int link_poller_open(struct link_poller *poller, const struct netns *netns, int epoll_fd)
{
	struct epoll_event event = {.events = EPOLLIN};

	poller->netns = netns;
	sem_init(&poller->begin, 0, 0);
	poller->end_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (poller->end_fd < 0 || epoll_ctl(epoll_fd, EPOLL_CTL_ADD, poller->end_fd, &event) != 0)
		return -errno;
	return netlink_open(&poller->netlink, netns, NETLINK_ROUTE);
}

void link_poller_close(struct link_poller *poller)
{
	if (poller->netns == NULL)
		return;
	if (poller->has_thread) {
		poller->is_closing = true;
		sem_post(&poller->begin);
		pthread_join(poller->thread, NULL);
	}
	if (poller->end_fd >= 0)
		close(poller->end_fd);
	sem_destroy(&poller->begin);
	netlink_close(&poller->netlink);
	free(poller->interfaces.items);
}

static bool any_differs(struct link_poller *poller)
{
	struct polled_interface *known = poller->interfaces.items;
	struct link_survey survey = {0};
	bool differs = false;
	int result = 0;

	for (size_t i = 0; result == 0 && i < poller->interfaces.count; i++)
		result = link_survey_add(&survey, &poller->netlink, known[i].link.ifindex);
	result = result ?: link_survey_finish(&survey, &poller->netlink, poller->netns);
	for (size_t i = 0; result == 0 && i < survey.links.count; i++) {
		struct link *link = &survey.links.items[i];
		struct cause tcx[DIRECTIONS];

		link->numbered = known[i].link.numbered;
		hooks_read_tcx(poller->netns, link, tcx);
		known[i].differs = !link_equal(link, &known[i].link) ||
		                   memcmp(tcx, known[i].tcx, sizeof(tcx)) != 0;
		differs |= known[i].differs;
	}
	free(survey.links.items);
	return differs || result != 0;
}

static void do_round(struct link_poller *poller)
{
	poller->differs = any_differs(poller) || poller->differs;
	eventfd_write(poller->end_fd, 1);
}

static void *run(void *context)
{
	struct link_poller *poller = context;

	for (;;) {
		while (sem_wait(&poller->begin) != 0)
			continue;
		if (poller->is_closing)
			return NULL;
		do_round(poller);
	}
}

/* Not at the opening: a thread keeps the capabilities that it starts with, and fwd drops some. */
static bool start_thread(struct link_poller *poller)
{
	if (!poller->has_thread && pthread_create(&poller->thread, NULL, run, poller) == 0) {
		pthread_setname_np(poller->thread, "fwd-poller");
		poller->has_thread = true;
	}
	return poller->has_thread;
}

static void add(struct link_poller *poller, const struct interface_view *view)
{
	struct polled_interface known = {.link = view->link};

	memcpy(known.tcx, view->hooks.tcx, sizeof(known.tcx));
	if (!array_push(&poller->interfaces, known))
		poller->differs = true;
}

void link_poller_begin(struct link_poller *poller, const struct interface_table *table)
{
	if (poller->begun != poller->finished)
		return;
	poller->begun++;
	poller->differs = false;
	poller->interfaces.count = 0;
	for (size_t i = 0; i < table->count; i++) {
		if (table->sorted[i].kind <= INTERFACE_BOND)
			add(poller, &table->sorted[i]);
	}
	for (size_t i = 0; i < RTE_MIN(table->count, (size_t)INTERFACES_PER_ROUND); i++) {
		const struct interface_view *view = &table->sorted[poller->polled++ % table->count];

		if (view->kind > INTERFACE_BOND && !view->is_outdated)
			add(poller, view);
	}
	if (start_thread(poller))
		sem_post(&poller->begin);
	else
		do_round(poller);
}

bool link_poller_collect(struct link_poller *poller)
{
	eventfd_t rounds;

	if (poller->begun == poller->finished || eventfd_read(poller->end_fd, &rounds) != 0)
		return false;
	poller->finished++;
	return poller->differs;
}
