/* The verdicts of tracked packets that do not leave at once. */
#include "fwd/forward/flow_pass.h"

void flow_pass_punt(struct filter_pass *pass, size_t i, enum reason reason)
{
	pass->flows.masks.overruled |= bit_of(i);
	pass->flows.reasons[i] = reason;
	inspection_punt(&pass->inspection, bit_of(i), NO_SLOT);
}

static void hold_back(struct filter_pass *pass, size_t i)
{
	verdict_t *verdict = &pass->slice.verdicts[i];

	if (!verdict_is_port(*verdict) && *verdict != verdict_of_reason(PUNT_FLOW) &&
	    *verdict != verdict_of_reason(PUNT_FLOW_RESET))
		return;
	*held_note(pass->slice.packets[i]) = (struct held_note){*verdict, pass->flows.tickets[i]};
	*verdict = VERDICT_HELD;
}

/*
 * Under NAT, what is addressed to the router stays `local` only if it is for a socket there, or an
 * echo. So no scan, and no flood at a forwarded port, locks out an operator or a BGP peer.
 */
static bool stays_local(const struct filter_pass *pass, size_t i)
{
	const struct inspection *inspection = &pass->inspection;
	const struct ip_packet ip =
		ip_parse(inspection->headers[i], inspection->lengths[i], inspection->family);
	const uint8_t *transport = ip_transport(&ip, UDP_HEADER_BYTES);
	struct flow_tuple tuple;

	if (!inspection->program->needs.translates || transport == NULL || ip_is_echo(&ip))
		return true;
	tuple = ip_flow_tuple(&ip, transport);
	return local_port_is_served(&inspection->fib->local_ports, &tuple, flow_clock());
}

/*
 * For a punted packet that has no flow. It was routed by its destination as it came, so under NAT
 * what seems to be for the router, or to have no route, may be transit.
 */
static verdict_t verdict_without_flow(const struct filter_pass *pass, size_t i)
{
	const struct flow_masks *masks = &pass->flows.masks;
	const verdict_t verdict = pass->slice.verdicts[i];
	const enum reason reason = reason_of_verdict(verdict);
	const bool translates = pass->inspection.program->needs.translates;

	if (masks->unusual & bit_of(i))
		return reason == PUNT_FIREWALL || (translates && reason == PUNT_LOCAL)
		               ? verdict_of_reason(PUNT_CONNTRACK)
		               : verdict;
	if (reason != PUNT_FIREWALL && reason != PUNT_UNRESOLVED &&
	    !(translates &&
	      (reason == PUNT_LOCAL || reason == PUNT_NO_ROUTE || reason == PUNT_REJECT_ROUTE)))
		return verdict;
	if (masks->syn_acks & bit_of(i))
		return verdict_of_reason(PUNT_FIRST_REPLY);
	return reason == PUNT_LOCAL && stays_local(pass, i) ? verdict
	                                                    : verdict_of_reason(PUNT_NEW_FLOW);
}

void flow_pass_settle(struct filter_pass *pass)
{
	const struct inspection *inspection = &pass->inspection;
	const struct flow_masks masks = pass->flows.masks;
	const uint64_t punted = inspection->punted;
	verdict_t *verdicts = pass->slice.verdicts;

	FOR_EACH_BIT(i, punted & masks.tracked & ~inspection->traits[TRAIT_CT_KNOWN])
		verdicts[i] = verdict_without_flow(pass, i);
	/* Punted before its destination was translated, transit seems to be for the router. */
	FOR_EACH_BIT(i, punted & masks.translated & pass->local)
		verdicts[i] = verdict_of_reason(PUNT_FIREWALL);
	/* With no ACK to go by, Linux would let any RST end the entry. */
	FOR_EACH_BIT(i, masks.bad_resets & ~inspection->dropped) {
		if (!verdict_is_port(verdicts[i]))
			verdicts[i] = verdict_of_reason(DROP_BAD_RESET);
	}
	FOR_EACH_BIT(i, masks.overruled) {
		/* A flow that is about to open stays behind its earlier packets, which were
		 * `local`. */
		if (pass->flows.reasons[i] != PUNT_NEW_FLOW ||
		    reason_of_verdict(verdicts[i]) != PUNT_LOCAL || !stays_local(pass, i))
			verdicts[i] = verdict_of_reason(pass->flows.reasons[i]);
		*rerouted_flow(pass->slice.packets[i]) = pass->flows.flows[i];
	}
	FOR_EACH_BIT(i, masks.waiting)
		hold_back(pass, i);
}
