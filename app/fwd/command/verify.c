#include "command/commands.h"

static json_t *report_json(const struct verify_report *report)
{
	json_t *shown = json_array();

	for (size_t i = 0; i < RTE_MIN(report->differences, RTE_DIM(report->shown)); i++) {
		const struct difference *difference = &report->shown[i];

		json_array_append_new(
			shown,
			json_pack("{s:s, s:o, s:s, s:s}", "address",
		                  ip_address_text(&difference->address).text, "packet",
		                  difference->packet[0] != '\0' ? control_text(difference->packet)
		                                                : json_null(),
		                  "linux", difference->in_linux, "fwd", difference->in_fwd));
	}
	return json_pack("{s:I, s:I, s:I, s:o, s:{s:s?, s:s?}}", "addresses",
	                 (json_int_t)report->addresses, "left_to_linux",
	                 (json_int_t)report->left_to_linux, "differences",
	                 (json_int_t)report->differences, "shown", shown, "skipped", "ipv4",
	                 report->skipped[IPV4], "ipv6", report->skipped[IPV6]);
}

static void end(struct verifier *verifier, json_t *report)
{
	verify_end(verifier->run);
	verifier->run = NULL;
	json_decref(verifier->report);
	verifier->report = report;
	verifier->ended = verifier->begun;
}

bool verifier_work(struct verifier *verifier, const struct mirror *mirror)
{
	int result = -ENOMEM;

	if (verifier->run == NULL && verifier->wanted == verifier->begun)
		return false;
	if (verifier->run == NULL) {
		verifier->begun++;
		verifier->run = verify_begin(mirror, &verifier->failure);
	}
	if (verifier->run != NULL)
		result = verify_step(verifier->run, &verifier->failure);
	if (result <= 0)
		end(verifier, result == 0 ? report_json(verify_report(verifier->run)) : NULL);
	return true;
}

void verifier_stop(struct verifier *verifier)
{
	end(verifier, NULL);
}

/* Answers with a run that began after the call. */
json_t *command_verify(struct command_context *context, struct control_call *call,
                       struct error *error)
{
	struct verifier *verifier = &context->verifier;

	if (call->ticket == 0)
		call->ticket = verifier->wanted = verifier->begun + 1;
	if (verifier->ended < call->ticket)
		return NULL;
	if (verifier->report == NULL)
		*error = verifier->failure;
	return json_incref(verifier->report);
}
