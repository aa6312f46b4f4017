#include "fwd/base/doorbell.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

int doorbell_init(struct doorbell *bell)
{
	bell->armed = false;
	bell->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return bell->fd < 0 ? -errno : 0;
}

void doorbell_destroy(struct doorbell *bell)
{
	if (bell->fd >= 0)
		close(bell->fd);
}

void doorbell_ring(struct doorbell *bell)
{
	atomic_thread_fence(memory_order_seq_cst);
	if (bell->armed && atomic_exchange(&bell->armed, false))
		eventfd_write(bell->fd, 1);
}

void doorbell_arm(struct doorbell *bell)
{
	bell->armed = true;
	atomic_thread_fence(memory_order_seq_cst);
}

void doorbell_disarm(struct doorbell *bell, bool readable)
{
	eventfd_t rings;

	bell->armed = false;
	if (readable)
		eventfd_read(bell->fd, &rings);
}
