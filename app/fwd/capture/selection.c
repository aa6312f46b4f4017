#include "capture/selection.h"

#include <ctype.h>
#include <linux/filter.h>
#include <sys/socket.h>
#include <unistd.h>

_Static_assert(sizeof(struct bpf_insn) == sizeof(struct sock_filter), "both are classic BPF");

static bool parse_hex(const char *hex, uint8_t *bytes, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		char digits[] = {hex[2 * i], hex[2 * i + 1], '\0'};

		if (!isxdigit((uint8_t)digits[0]) || !isxdigit((uint8_t)digits[1]))
			return false;
		bytes[i] = strtoul(digits, NULL, 16);
	}
	return true;
}

/*
 * Has Linux validate the program, on a socket that is never used. libpcap's own validator passes
 * loops, and opcodes on which its interpreter aborts.
 */
static int validate(struct bpf_insn *instructions, unsigned count)
{
	struct sock_fprog program = {count, (struct sock_filter *)instructions};
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), result = 0;

	if (fd < 0)
		return -errno;
	if (setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) != 0)
		result = -errno;
	close(fd);
	return result;
}

int selection_set_filter(struct capture_selection *selection, const char *hex, struct error *error)
{
	const size_t digits = 2 * sizeof(struct bpf_insn), count = strlen(hex) / digits;
	int result;

	if (strlen(hex) % digits != 0 || count > CAPTURE_FILTER_MAX ||
	    !parse_hex(hex, (uint8_t *)selection->filter, count * sizeof(struct bpf_insn)))
		return error_set(error, EINVAL, "a filter is up to %d BPF instructions, in hex",
		                 CAPTURE_FILTER_MAX);
	result = validate(selection->filter, count);
	if (result == -EINVAL)
		return error_set(error, EINVAL,
		                 "the filter loops, or is not valid BPF\n"
		                 "  `protochain` loops: write `proto` in its place");
	if (result != 0)
		return error_set(error, -result, "cannot check the filter: %s", strerror(-result));
	selection->filter_length = count;
	return 0;
}
