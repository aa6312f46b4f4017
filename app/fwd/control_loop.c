#include "control_loop.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "command/commands.h"
#include "dashboard/dashboard.h"
#include "fwd/base/clock.h"
#include "fwd/base/log.h"
#include "router/interface.h"
#include "router/stats.h"

#define LINK_POLL_PERIOD (100 * NANOSECONDS_PER_MILLISECOND)

struct timer {
	uint64_t period; /* 0: never */
	uint64_t due;
};

struct loop {
	struct router *router;
	struct timer hooks, links, tick, rates;
	struct rate_report report;
	bool is_busy; /* it needs another turn at once */
};

int control_loop_take_signals(void)
{
	sigset_t signals;

	signal(SIGPIPE, SIG_IGN);
	/* Ignore SIGIO: net_tap signals every packet, and Linux sends this when too many queue. */
	signal(SIGIO, SIG_IGN);
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	return signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
}

static bool asks_to_stop(int signal_fd, struct reload *reload)
{
	struct signalfd_siginfo signal;

	if (read(signal_fd, &signal, sizeof(signal)) != sizeof(signal))
		return false;
	if (signal.ssi_signo == SIGHUP)
		reload_request(reload);
	return signal.ssi_signo != SIGHUP;
}

static struct timer timer_every(uint64_t period)
{
	return (struct timer){period, period != 0 ? clock_now() + period : UINT64_MAX};
}

static bool timer_fires(struct timer *timer, uint64_t now)
{
	if (now < timer->due)
		return false;
	timer->due += ((now - timer->due) / timer->period + 1) * timer->period;
	return true;
}

static void run_timers(struct loop *loop, uint64_t now)
{
	if (timer_fires(&loop->links, now))
		interfaces_poll_links(loop->router);
	if (timer_fires(&loop->tick, now)) {
		monitor_sample(loop->router);
		mirror_tick(loop->router->mirror);
		exports_tick(loop->router);
		punt_thread_follow_gro(&loop->router->punt);
	}
	if (timer_fires(&loop->rates, now) && log_has_room(STDOUT_FILENO))
		stats_print_rates(loop->router, &loop->report);
}

/* `expecting` says that work is on its way which no descriptor will announce. */
static int milliseconds_to_wait(const struct loop *loop, bool expecting)
{
	uint64_t now = clock_now(), due = RTE_MIN(RTE_MIN(loop->hooks.due, loop->links.due),
	                                          RTE_MIN(loop->tick.due, loop->rates.due));

	if (loop->is_busy || due <= now)
		return 0;
	return expecting ? 1 : (due - now) / NANOSECONDS_PER_MILLISECOND + 1;
}

void control_loop_run(struct router *router, struct control_socket *control, int signal_fd,
                      double stats_period)
{
	struct pollfd waits[] = {
		{.fd = signal_fd, .events = POLLIN},
		{.fd = control->epoll_fd, .events = POLLIN},
		{.fd = mirror_fd(router->mirror), .events = POLLIN},
		{.fd = dashboard_fd(router->dashboard), .events = POLLIN},
		{.fd = sampling_fd(router->exports.sampling), .events = POLLIN},
	};
	struct loop loop = {
		.router = router,
		.hooks = timer_every(MIRROR_POLL_MILLISECONDS * NANOSECONDS_PER_MILLISECOND),
		.links = timer_every(LINK_POLL_PERIOD),
		.tick = timer_every(NANOSECONDS_PER_SECOND),
		.rates = timer_every(stats_period * NANOSECONDS_PER_SECOND),
	};
	static struct command_context context; /* a reload's thread may outlive this call */

	context = (struct command_context){
		.router = router, .reload = {.router = router, .options = router->options}};
	captures_init(&context.captures, &router->datapath, &router->fib->reclaim, router->mirror);
	while (waits[0].revents == 0 || !asks_to_stop(signal_fd, &context.reload)) {
		uint64_t now = clock_now();
		bool expecting;
		int timeout;

		run_timers(&loop, now);
		control_socket_receive(control, now);
		/* Poll for a client too, so that `sync` covers what Linux does not announce. */
		if (timer_fires(&loop.hooks, now) || waits[1].revents != 0)
			mirror_poll(router->mirror);
		expecting = reload_work(&context.reload);
		port_states_work(router);
		/*
		 * Run between reading and answering, so that `sync` covers all that came before it.
		 */
		router->progress = mirror_work(router->mirror);
		loop.is_busy = router->progress == MIRROR_BUSY ||
		               verifier_work(&context.verifier, router->mirror);
		sampling_work(router->exports.sampling, waits[4].revents != 0);
		expecting |= control_socket_answer(control, now, commands_run, &context);
		if (dashboard_wants_snapshot(router->dashboard))
			dashboard_publish(router->dashboard, stats_snapshot(router));
		expecting |= port_states_are_busy(router);
		expecting |= reclaim_poll(&router->fib->reclaim);
		timeout = milliseconds_to_wait(&loop, expecting);
		/* Wait again after a signal from net_tap, which needs no turn. */
		while (poll(waits, RTE_DIM(waits), timeout) < 0 && errno == EINTR && timeout > 0)
			timeout = expecting ? 0 : milliseconds_to_wait(&loop, false);
	}
	control_socket_drop_clients(control);
	captures_destroy(&context.captures);
	reload_stop(&context.reload);
	verifier_stop(&context.verifier);
}
