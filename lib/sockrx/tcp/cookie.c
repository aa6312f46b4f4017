/* Initial sequence numbers: keyed ones (RFC 6528), and SYN cookies (RFC 4987 3.6). */
#include "sockrx/tcp/tcp.h"

/* A cookie's low byte holds the peer's SYN options; the other 24 bits are a keyed hash. */
enum {
	COOKIE_MSS = 0x07,
	COOKIE_SACK = 0x08,
	COOKIE_SCALE_AT = 4,
	COOKIE_NO_SCALE = 15,
	COOKIE_OFFER = 0xff,
};

static const uint16_t COOKIE_SIZES[COOKIE_MSS + 1] = {256, 536, 1220, 1360, 1440, 1460, 8940, 8960};

uint32_t tcp_keyed_isn(const struct sockrx_worker *worker, const struct tcp_flow *flow,
                       uint32_t *clock_offset)
{
	uint64_t hash = keyed_hash(worker->stack->secrets.sequence, flow, sizeof(*flow));

	*clock_offset = hash >> 32;
	return hash + worker->now / 64;
}

static uint32_t cookie_for(const struct sockrx *stack, int64_t now, const struct tcp_flow *flow,
                           const struct tcp_negotiated *negotiated, uint32_t offer, unsigned age)
{
	struct {
		struct tcp_flow flow;
		uint32_t peer_isn, offer, period;
	} input = {*flow, negotiated->peer_isn, offer, now / COOKIE_PERIOD - age};

	return keyed_hash(stack->secrets.cookie, &input, sizeof(input)) << 8 | offer;
}

bool tcp_make_cookie(const struct sockrx_worker *worker, const struct tcp_flow *flow,
                     struct tcp_negotiated *negotiated)
{
	const struct syn_options *peer = &negotiated->peer;
	uint32_t offer = COOKIE_MSS;

	if (peer->mss < COOKIE_SIZES[0])
		return false;
	while (COOKIE_SIZES[offer] > peer->mss)
		offer--;
	offer |= peer->sack ? COOKIE_SACK : 0;
	offer |= (peer->window_scale ? peer->window_shift : COOKIE_NO_SCALE) << COOKIE_SCALE_AT;
	negotiated->local_isn = cookie_for(worker->stack, worker->now, flow, negotiated, offer, 0);
	return true;
}

bool tcp_check_cookie(const struct sockrx *stack, int64_t now, const struct tcp_flow *flow,
                      struct tcp_negotiated *negotiated)
{
	uint32_t offer = negotiated->local_isn & COOKIE_OFFER, shift = offer >> COOKIE_SCALE_AT;

	negotiated->peer = (struct syn_options){
		.mss = COOKIE_SIZES[offer & COOKIE_MSS],
		.sack = offer & COOKIE_SACK,
		.window_scale = shift != COOKIE_NO_SCALE,
		.window_shift = shift != COOKIE_NO_SCALE ? shift : 0,
	};
	return negotiated->local_isn == cookie_for(stack, now, flow, negotiated, offer, 0) ||
	       negotiated->local_isn == cookie_for(stack, now, flow, negotiated, offer, 1);
}
