#include "fwd/linux/capabilities.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

uint64_t capabilities_of(int thread)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, thread};
	struct __user_cap_data_struct halves[2] = {0};

	syscall(SYS_capget, &header, halves);
	return (uint64_t)halves[1].permitted << 32 | halves[0].permitted;
}

void capabilities_keep(uint64_t kept)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
	uint64_t left = capabilities_of(0) & kept;
	struct __user_cap_data_struct halves[2] = {{left, left, 0}, {left >> 32, left >> 32, 0}};

	/* Forbid gaining privileges, or root would get them all back by running a program. */
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	syscall(SYS_capset, &header, halves);
}
