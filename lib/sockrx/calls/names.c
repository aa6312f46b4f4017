#include "sockrx/stats.h"

static const struct {
	const char *name, *help;
} COUNTERS[SOCKRX_COUNTERS] = {
	[SOCKRX_READS] = {"reads", "Calls to recv and borrow"},
	[SOCKRX_READ_LOCKS] = {"read_locks", "Locks that those calls took"},
	[SOCKRX_BYTES_READ] = {"bytes_read", "Bytes that readers consumed"},
	[SOCKRX_WRITES] = {"writes", "Calls to send"},
	[SOCKRX_BYTES_WRITTEN] = {"bytes_written", "Bytes that writers queued"},
	[SOCKRX_LIMIT_SEND_MEMORY] = {"limit_send_memory", "Writes held up by send_memory"},
	[SOCKRX_SEGMENTS_IN] = {"segments_in", "Segments that reached a connection"},
	[SOCKRX_SEGMENTS_OUT] = {"segments_out", "Segments sent"},
	[SOCKRX_BYTES_RECEIVED] = {"bytes_received", "Bytes queued for readers"},
	[SOCKRX_BYTES_COPIED] = {"bytes_copied", "Received bytes copied to spare their mbufs"},
	[SOCKRX_BYTES_ACKED] = {"bytes_acked", "Sent bytes that the peer acknowledged"},
	[SOCKRX_APPENDS] = {"appends", "Batches of segments shown to readers"},
	[SOCKRX_WORKER_LOCKS] = {"worker_locks", "Locks that workers took, for generic sockets"},
	[SOCKRX_WAKEUPS] = {"wakeups", "System calls made to wake a sleeping thread"},
	[SOCKRX_OUT_OF_ORDER] = {"out_of_order", "Segments that arrived beyond a hole"},
	[SOCKRX_RETRANSMISSIONS] = {"retransmissions", "Segments sent again"},
	[SOCKRX_FAST_RECOVERIES] = {"fast_recoveries", "Losses repaired without a timeout"},
	[SOCKRX_TIMEOUTS] = {"timeouts", "Retransmission timeouts"},
	[SOCKRX_TAIL_PROBES] = {"tail_probes", "Tail-loss probes"},
	[SOCKRX_WINDOW_PROBES] = {"window_probes", "Probes of a peer's shut window"},
	[SOCKRX_KEEPALIVES] = {"keepalives", "Probes of a silent peer"},
	[SOCKRX_CHALLENGE_ACKS] = {"challenge_acks", "ACKs that answered an unacceptable segment"},
	[SOCKRX_MTU_REDUCTIONS] = {"mtu_reductions", "Times that a path's MTU fell"},
	[SOCKRX_ESTABLISHED] = {"established", "Handshakes completed"},
	[SOCKRX_RESETS_IN] = {"resets_in", "Connections that peers reset"},
	[SOCKRX_RESETS_OUT] = {"resets_out", "Resets sent"},
	[SOCKRX_PEERS_LOST] = {"peers_lost", "Connections and handshakes given up for silence"},
	[SOCKRX_HANDOFFS] = {"handoffs", "Segments passed to the worker that owns them"},
	[SOCKRX_COOKIES_SENT] = {"cookies_sent", "SYN cookies sent beyond max_half_open"},
	[SOCKRX_COOKIES_ACCEPTED] = {"cookies_accepted", "Connections made from a SYN cookie"},
	[SOCKRX_LIMIT_MBUFS] = {"limit_mbufs", "Mbufs copied because of max_mbufs"},
	[SOCKRX_LIMIT_TIME_WAIT] = {"limit_time_wait", "Connections that found TIME-WAIT full"},
	[SOCKRX_LIMIT_OUTPUT_POOL] = {"limit_output_pool", "Segments put off for want of an mbuf"},
	[SOCKRX_REFUSED_NOT_ALLOWED] = {"refused_not_allowed", "Peers outside the allow list"},
	[SOCKRX_REFUSED_CONNECTIONS] = {"refused_connections", "Peers beyond max_connections"},
	[SOCKRX_REFUSED_MEMORY] = {"refused_memory", "Peers refused while receive_memory was full"},
	[SOCKRX_REFUSED_BACKLOG] = {"refused_backlog", "Peers ignored while the backlog was full"},
	[SOCKRX_DROP_MALFORMED] = {"drop_malformed", "Bad lengths, options or addresses"},
	[SOCKRX_DROP_FRAGMENT] = {"drop_fragment", "IP fragments"},
	[SOCKRX_DROP_CHECKSUM] = {"drop_checksum", "Bad checksums"},
	[SOCKRX_DROP_NO_CONNECTION] = {"drop_no_connection", "Segments for no connection"},
	[SOCKRX_DROP_SEQUENCE] = {"drop_sequence", "Segments outside the window, or inexact"},
	[SOCKRX_DROP_ACK] = {"drop_ack", "Missing or impossible acknowledgements"},
	[SOCKRX_DROP_PAWS] = {"drop_paws", "Segments with an old timestamp"},
	[SOCKRX_DROP_DUPLICATE] = {"drop_duplicate", "Segments that brought nothing new"},
	[SOCKRX_DROP_REASSEMBLY] = {"drop_reassembly", "Segments beyond a hole that did not fit"},
	[SOCKRX_DROP_MEMORY] = {"drop_memory", "Segments left unacknowledged for lack of memory"},
	[SOCKRX_DROP_HANDOFF] = {"drop_handoff", "Segments whose worker was too far behind"},
	[SOCKRX_DROP_ICMP] = {"drop_icmp", "Too-big messages that changed nothing"},
	[SOCKRX_LIMIT_STALLED] = {"limit_stalled",
                                  "Peers reset for not reading while memory was short"},
	[SOCKRX_CHECKS_DEFERRED] = {"checks_deferred",
                                    "Segments whose checksum was left to the reader"},
};

static const char *const GAUGES[SOCKRX_GAUGES] = {
	[SOCKRX_CONNECTIONS] = "connections",       [SOCKRX_HALF_OPEN] = "half_open",
	[SOCKRX_TIME_WAIT] = "time_wait",           [SOCKRX_MBUFS] = "mbufs",
	[SOCKRX_RECEIVE_MEMORY] = "receive_memory", [SOCKRX_SEND_MEMORY] = "send_memory",
};

const char *sockrx_counter_name(enum sockrx_counter counter)
{
	return counter < SOCKRX_COUNTERS ? COUNTERS[counter].name : NULL;
}

const char *sockrx_counter_help(enum sockrx_counter counter)
{
	return counter < SOCKRX_COUNTERS ? COUNTERS[counter].help : NULL;
}

const char *sockrx_gauge_name(enum sockrx_gauge gauge)
{
	return gauge < SOCKRX_GAUGES ? GAUGES[gauge] : NULL;
}
