/*
 * Proportional rate reduction (RFC 6937). During fast recovery it spreads the fall to ssthresh over
 * the round trip's ACKs, so that the sender neither falls silent nor bursts.
 */
#include "sockrx/tcp/tcp.h"

void prr_begin(struct prr *prr, int64_t flight_size)
{
	*prr = (struct prr){.recover_fs = max64(flight_size, 1)};
}

void prr_on_ack(struct tcp *tcp, int64_t delivered, bool is_progress)
{
	struct sender *sender = &tcp->sender;
	struct prr *prr = &sender->prr;
	int64_t pipe = tcp_in_flight(tcp), ssthresh = sender->cubic.ssthresh, allowed;

	prr->delivered += delivered;
	if (pipe > ssthresh) {
		allowed = (prr->delivered * ssthresh + prr->recover_fs - 1) / prr->recover_fs -
		          prr->out;
	} else {
		/* Send what has left the network, and a segment more only while repairs arrive. */
		allowed = max64(prr->delivered - prr->out, delivered);
		allowed = min64(allowed + (is_progress ? sender->mss : 0), ssthresh - pipe);
	}
	prr->window = pipe + max64(allowed, 0);
}
