/*
 * TCP (RFC 9293), for a connection's worker only. Segments, timers and requests change state and
 * mark the socket dirty; tcp_flush then publishes, sends and wakes once for all of them. That and
 * wire/merge.c are the software LRO.
 */
#pragma once

#include "sockrx/stack/connection.h"

#define MIN_RTO (200 * MILLISECOND)
#define MAX_RTO (60 * SECOND)

/* handshake.c */

/* Answers a segment that has no connection. The worker owns `bucket`. */
void tcp_listen_input(struct sockrx_worker *worker, struct bucket *bucket, struct segment *segment);
/* Whether tcp_listen_input would open a connection for this segment. */
bool tcp_would_admit(struct sockrx *stack, const struct segment *syn);
/* Takes an ACK inside the window, in SYN-RECEIVED. Returns whether the connection is established.
 */
bool tcp_finish_handshake(struct sockrx_socket *socket, const struct segment *ack);
void tcp_send_syn_ack(struct sockrx_socket *socket);

/* cookie.c */

uint32_t tcp_keyed_isn(const struct sockrx_worker *worker, const struct tcp_flow *flow,
                       uint32_t *clock_offset);
/* Makes local_isn a cookie. Fails if the MSS is too small for one to carry. */
bool tcp_make_cookie(const struct sockrx_worker *worker, const struct tcp_flow *flow,
                     struct tcp_negotiated *negotiated);
/* Checks local_isn against peer_isn, and restores what the peer offered. */
bool tcp_check_cookie(const struct sockrx *stack, int64_t now, const struct tcp_flow *flow,
                      struct tcp_negotiated *negotiated);
#define COOKIE_PERIOD (64 * SECOND)

/* input.c */

/* Whether the segment starts at the next byte expected, with no hole to fill. */
bool tcp_expects(const struct sockrx_socket *socket, const struct segment *segment);
/* Returns false for a SYN that ended TIME-WAIT and must now go to tcp_listen_input. */
bool tcp_input(struct sockrx_socket *socket, struct segment *segment);

/* receive.c */

/* Takes the payload and FIN of an acceptable segment that starts at `start`. */
void tcp_receive(struct sockrx_socket *socket, struct segment *segment, int64_t start);
/* Shows the reader what has arrived. */
void tcp_publish(struct sockrx_socket *socket);
/* Frees what the reader has finished with. */
void tcp_reclaim(struct sockrx_socket *socket);

/* Whether the socket may keep another mbuf for this many bytes, as opposed to copying them. */
bool tcp_may_pin(struct sockrx_socket *socket, uint32_t size);
void tcp_schedule_ack(struct sockrx_socket *socket);

/* deferred.c */

/*
 * Queues a checked segment, and unchecked the packets that continue it. Returns how many those
 * were, or -1 if it has taken nothing. tcp_check_deferred must then come before tcp_input.
 */
int tcp_defer(struct sockrx_socket *socket, struct segment *segment,
              struct rte_mbuf *const *packets, unsigned count);
/* Counts as received what tcp_reclaim has freed, as the reader has checked it. */
void tcp_follow_reader(struct sockrx_socket *socket);
void tcp_check_deferred(struct sockrx_socket *socket);
void tcp_on_check_timer(struct sockrx_socket *socket);
/* Copies an mbuf that starts at `rcv_nxt` over bytes that failed their check, and trims it. */
void tcp_repair(struct sockrx_socket *socket, struct rte_mbuf *mbuf);

/* reassembly.c */

/* Takes a single mbuf of payload, to keep or to free. */
void reassembly_add(struct sockrx_socket *socket, struct rte_mbuf *mbuf, int64_t start);
/* Gives the next mbuf if it has come into order, trimmed to start at `rcv_nxt`. */
struct rte_mbuf *reassembly_take(struct sockrx_socket *socket);
void reassembly_clear(struct sockrx_socket *socket);
void reassembly_report(const struct tcp *tcp, struct segment *segment);

/* window.c */

/* The window to advertise now. Once it is sent, its right edge never moves back. */
uint16_t tcp_window_field(const struct sockrx_socket *socket);
bool tcp_window_is_worth_updating(const struct sockrx_socket *socket);
bool tcp_window_is_closed(const struct sockrx_socket *socket);
bool tcp_is_short_of_receive_memory(const struct sockrx_socket *socket);

/* ack.c */

/* Takes the acknowledgement, window and SACK blocks. Returns false if they cannot be the peer's. */
bool tcp_process_ack(struct sockrx_socket *socket, const struct segment *segment, int64_t start);
void tcp_sample_rtt(struct sender *sender, int64_t rtt);

/* recovery.c */

int64_t tcp_rto(const struct sender *sender);
int64_t tcp_in_flight(const struct tcp *tcp);
/* The bytes that are known to have arrived, in order or not. */
int64_t tcp_delivered(const struct sender *sender);
/* Follows an ACK, before which tcp_delivered gave `delivered`. */
void tcp_detect_loss(struct sockrx_socket *socket, bool advanced, int64_t delivered);
void tcp_resend_all(struct sender *sender);
void tcp_arm_loss_timer(struct sockrx_socket *socket);
void tcp_on_loss_timer(struct sockrx_socket *socket);

/* cubic.c */

void cubic_init(struct cubic *cubic, uint32_t mss);
void cubic_grow(struct cubic *cubic, int64_t acked, uint32_t mss, int64_t now, int64_t rtt);
void cubic_reduce(struct cubic *cubic, int64_t in_flight, uint32_t mss);
void cubic_restart_after_idle(struct cubic *cubic, uint32_t mss);

/* hystart.c */

void hystart_note_sent(struct sender *sender, struct range span, int64_t now);
/* Takes an ACK for `bytes` new ones. Returns how many of them count towards the window's growth. */
int64_t hystart_on_ack(struct sender *sender, int64_t ack, int64_t bytes, int64_t now);

/* prr.c */

void prr_begin(struct prr *prr, int64_t flight_size);
/* `is_progress` if the ACK has advanced and shows no further loss. */
void prr_on_ack(struct tcp *tcp, int64_t delivered, bool is_progress);

/* output.c */

/* Sends what the windows allow, and any ACK that is due. */
void tcp_output(struct sockrx_socket *socket);
/* What the peer's window lets follow `snd_nxt`. */
struct range tcp_new_span(const struct sender *sender);
/* Sends one segment from the start of `span`. Returns where it ended: at the start if no mbuf. */
int64_t tcp_send_span(struct sockrx_socket *socket, struct range span);
/* Sends a segment without payload. */
void tcp_send_control(struct sockrx_socket *socket, int64_t position, uint8_t flags);
uint32_t tcp_clock(const struct sockrx_worker *worker, const struct tcp_negotiated *negotiated);

/* mtu.c */

/* The MSS for a SYN-ACK. */
uint16_t tcp_offered_mss(const struct sockrx_worker *worker, const struct tcp_flow *flow,
                         uint16_t port);
/* Asks for the route's MTU again. Nothing announces a change, so this comes before any sending. */
void tcp_update_mss(struct sockrx_socket *socket);
void tcp_forget_path_mtu(struct sockrx_socket *socket);
/* After a timeout, lowers the MSS if the path seems to swallow large packets. */
void tcp_suspect_black_hole(struct sockrx_socket *socket);
void tcp_on_too_big(struct sockrx_socket *socket, const struct segment *message);

/* timers.c */

void tcp_run_timers(struct sockrx_socket *socket);
void tcp_set_alarm(struct sockrx_socket *socket);

/* lifetime.c */

/* Makes a socket in SYN-RECEIVED, for a charge that the caller has already taken. */
struct sockrx_socket *tcp_create(struct sockrx_worker *worker, struct sockrx_listener *listener,
                                 const struct tcp_flow *flow,
                                 const struct tcp_negotiated *negotiated, enum charge charge);
void tcp_set_state(struct sockrx_socket *socket, enum tcp_state state);
/* Gives TIME-WAIT, or FIN-WAIT-2 after a close, its full time again. Other states have none. */
void tcp_restart_linger(struct sockrx_socket *socket);
/* Ends the connection in silence, or with a reset. An `error` of 0 is an orderly end. */
void tcp_end(struct sockrx_socket *socket, int error);
void tcp_abort(struct sockrx_socket *socket, int error);
void tcp_make_buffers(struct sockrx_socket *socket);
void tcp_free_buffers(struct sockrx_socket *socket);
/* Frees the buffers of a closed socket in TIME-WAIT, and stops counting it as a connection. */
void tcp_shrink_to_time_wait(struct sockrx_socket *socket);
void tcp_destroy(struct sockrx_socket *socket);

/* flush.c */

void tcp_handle_requests(struct sockrx_socket *socket, uint32_t requests);
/* Publishes, sends and wakes for all that has happened. The only call that may free the socket. */
void tcp_flush(struct sockrx_socket *socket);

static inline bool tcp_has_buffers(const struct sockrx_socket *socket)
{
	return socket->inbound.last_block;
}

static inline enum tcp_state tcp_state(const struct sockrx_socket *socket)
{
	return atomic_load_explicit(&socket->tcp.state, memory_order_relaxed);
}

/* The end of the bytes that are known to be right. */
static inline int64_t tcp_checked_end(const struct sockrx_socket *socket)
{
	return min64(socket->tcp.receiver.rcv_nxt, socket->tcp.receiver.fin_at);
}

/* Where a segment without payload must be for the peer to take it, even if its window shrank. */
static inline int64_t tcp_control_position(const struct sender *sender)
{
	return min64(sender->snd_nxt, max64(sender->snd_wnd_end, sender->snd_una));
}
