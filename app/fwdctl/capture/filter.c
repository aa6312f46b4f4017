#include "capture/filter.h"

#include <argz.h>
#include <pcap/pcap.h>

#include "protocol/capture.h"

static json_t *hex_of(const struct bpf_program *program, struct error *error)
{
	char hex[2 * sizeof(struct bpf_insn) * CAPTURE_FILTER_MAX + 1] = "";
	const uint8_t *bytes = (const uint8_t *)program->bf_insns;

	if (program->bf_len > CAPTURE_FILTER_MAX) {
		error_format(error,
		             "the filter comes to %u instructions, and fwd takes %d\n  shorten it",
		             program->bf_len, CAPTURE_FILTER_MAX);
		return NULL;
	}
	for (size_t i = 0; i < program->bf_len * sizeof(struct bpf_insn); i++)
		snprintf(&hex[2 * i], 3, "%02x", bytes[i]);
	return json_string(hex);
}

json_t *filter_compile(char *const *words, struct error *error)
{
	pcap_t *ethernet = pcap_open_dead(DLT_EN10MB, CAPTURE_SNAPLEN_MAX);
	struct bpf_program program;
	json_t *hex = NULL;
	char *text = NULL;
	size_t length;

	if (ethernet == NULL || argz_create(words, &text, &length) != 0) {
		error_format(error, "out of memory");
	} else {
		argz_stringify(text, length, ' ');
		if (pcap_compile(ethernet, &program, text, 1, PCAP_NETMASK_UNKNOWN) == 0) {
			hex = hex_of(&program, error);
			pcap_freecode(&program);
		} else {
			error_format(error, "`%.200s`: %s\n  `man pcap-filter` has the language",
			             text, pcap_geterr(ethernet));
		}
	}
	free(text);
	if (ethernet != NULL)
		pcap_close(ethernet);
	return hex;
}
