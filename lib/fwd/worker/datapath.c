#include "fwd/worker/datapath.h"

#include <limits.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <rte_cycles.h>
#include <rte_launch.h>
#include <rte_malloc.h>
#include <rte_random.h>

#include "fwd/base/clock.h"
#include "fwd/base/log.h"
#include "fwd/forward/filter_pass.h"

struct assignment {
	uint8_t owners[PORTS_MAX][RX_QUEUES_MAX];
	unsigned loads[WORKERS_MAX];
};

/* The worker with the fewest queues, among those on the port's node if there are any. */
static unsigned choose_owner(const struct datapath_settings *settings,
                             const struct assignment *assignment, const struct port *port)
{
	unsigned best = 0, lowest = UINT_MAX;

	for (unsigned worker = 0; worker < settings->worker_count; worker++) {
		unsigned remote = settings->nodes[worker] != port->node;
		unsigned cost = remote * PORTS_MAX * RX_QUEUES_MAX + assignment->loads[worker];

		if (cost < lowest) {
			lowest = cost;
			best = worker;
		}
	}
	return best;
}

static void assign_queues(struct assignment *assignment, const struct datapath_settings *settings,
                          const struct port *ports, unsigned port_count)
{
	for (unsigned port = 0; port < port_count; port++) {
		for (unsigned queue = 0; queue < ports[port].negotiated.rx_queues; queue++) {
			unsigned owner = choose_owner(settings, assignment, &ports[port]);

			assignment->owners[port][queue] = owner;
			assignment->loads[owner]++;
		}
	}
}

static void hand_over_queues(struct worker *worker, const struct assignment *assignment,
                             unsigned port_count)
{
	uint64_t fill_time = UINT64_MAX;

	for (unsigned index = 0; index < port_count; index++) {
		const struct port *port = &worker->ports[index];

		for (unsigned id = 0; id < port->negotiated.rx_queues; id++) {
			if (assignment->owners[index][id] != worker->index)
				continue;
			worker->queues[worker->queue_count++] = (struct worker_queue){
				.rx = {.port = port, .id = id},
				.port = index,

			};
			if (id == 0)
				worker->exchange->sender_bells[index] = &worker->bell;
			if (port->is_virtual)
				fill_time = RTE_MIN(fill_time, port_fill_nanoseconds(port));
		}
	}
	pacer_init(&worker->pacer, fill_time);
}

static void free_worker(struct worker *worker)
{
	for (unsigned i = 0; i < worker->queue_count; i++)
		rte_pktmbuf_free_bulk(worker->queues[i].rx.spare, worker->queues[i].rx.spare_count);
	if (worker->interrupts_fd >= 0)
		close(worker->interrupts_fd);
	doorbell_destroy(&worker->bell);
	rte_free(worker->forwarder.pass);
	rte_free(worker);
}

/* Zeroed, and on the node if that has room. */
static void *allocate_near(size_t size, unsigned node)
{
	return rte_zmalloc_socket("worker", size, RTE_CACHE_LINE_SIZE, node)
	               ?: rte_zmalloc("worker", size, RTE_CACHE_LINE_SIZE);
}

static struct worker *allocate_worker(unsigned queues, unsigned node)
{
	struct worker *worker =
		allocate_near(sizeof(struct worker) + queues * sizeof(struct worker_queue), node);

	if (worker == NULL)
		return NULL;
	worker->interrupts_fd = epoll_create1(EPOLL_CLOEXEC);
	if (doorbell_init(&worker->bell) == 0 && worker->interrupts_fd >= 0)
		return worker;
	free_worker(worker);
	return NULL;
}

static int out_of_resources(struct error *error)
{
	return error_set(error, ENOMEM,
	                 "cannot set up the workers: out of memory or file descriptors\n"
	                 "  raise the limits, or use fewer cpus");
}

int datapath_init(struct datapath *datapath, const struct datapath_settings *settings,
                  struct port *ports, unsigned port_count, const struct fib *fib,
                  struct error *error)
{
	struct assignment assignment = {0};

	datapath->exchange = punt_exchange_create(settings->worker_count, port_count,
	                                          settings->punt_rates, NANOSECONDS_PER_SECOND);
	if (datapath->exchange == NULL)
		return out_of_resources(error);
	datapath->live.polling = settings->polling;
	assign_queues(&assignment, settings, ports, port_count);
	for (unsigned index = 0; index < settings->worker_count; index++) {
		struct worker *worker =
			allocate_worker(assignment.loads[index], settings->nodes[index]);

		if (worker == NULL)
			return out_of_resources(error);
		datapath->workers[datapath->worker_count++] = worker;
		worker->ports = ports;
		worker->shared = &datapath->live;
		worker->nanoseconds_per_cycle = (NANOSECONDS_PER_SECOND << 32) / rte_get_tsc_hz();
		worker->exchange = datapath->exchange;
		worker->rcu = fib->reclaim.readers;
		worker->forward = settings->variant->forward;
		worker->select = settings->variant->select;
		worker->filter_replies = settings->variant->filter_replies;
		worker->index = index;
		worker->sampler.random = rte_rand();
		datapath->exchange->flushes[index].bell = &worker->bell;
		worker->lcore = settings->lcores[index];
		worker->forwarder = (struct forwarder){
			fib, index,
			.pass = allocate_near(sizeof(struct filter_pass), settings->nodes[index]),
			.tickets.waiting = 1};
		if (worker->forwarder.pass == NULL)
			return out_of_resources(error);
		hand_over_queues(worker, &assignment, port_count);
		if (worker->queue_count == 0)
			log_warning("worker %u has no receive queue, and will sleep\n"
			            "  raise rx_queues, or list only CPUs on the ports' NUMA nodes",
			            index);
	}
	for (unsigned port = 0; port < port_count; port++)
		datapath_watch_port(datapath, &ports[port]);
	return 0;
}

void datapath_start(struct datapath *datapath)
{
	for (unsigned i = 0; i < datapath->worker_count; i++)
		rte_eal_remote_launch(worker_run, datapath->workers[i],
		                      datapath->workers[i]->lcore);
	datapath->started = true;
}

void datapath_stop(struct datapath *datapath)
{
	for (unsigned i = 0; datapath->started && i < datapath->worker_count; i++) {
		struct worker *worker = datapath->workers[i];

		worker->stopping = true;
		doorbell_ring(&worker->bell);
		rte_eal_wait_lcore(worker->lcore);
	}
	datapath->started = false;
}

void datapath_destroy(struct datapath *datapath)
{
	for (unsigned i = 0; i < datapath->worker_count; i++)
		free_worker(datapath->workers[i]);
	punt_exchange_destroy(datapath->exchange);
}

void datapath_set_polling(struct datapath *datapath, struct polling polling)
{
	datapath->live.polling = polling;
	for (unsigned i = 0; i < datapath->worker_count; i++)
		doorbell_ring(&datapath->workers[i]->bell);
}

void datapath_watch_port(struct datapath *datapath, const struct port *port)
{
	for (unsigned i = 0; i < datapath->worker_count; i++) {
		struct worker *worker = datapath->workers[i];

		for (unsigned at = 0; at < worker->queue_count; at++) {
			struct worker_queue *queue = &worker->queues[at];

			if (queue->rx.port == port)
				port_watch_queue(port, queue->rx.id, worker->interrupts_fd, queue);
		}
	}
}
