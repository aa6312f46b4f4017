/* RFC 863: reads all that comes, and closes when the client does. */
#include "service/session.h"

static void serve(struct session *session, uint32_t events)
{
	ssize_t size = session_discard(session, events);

	if (size <= 0 && size != -EAGAIN)
		session_close(session);
}

const struct behavior discard_behavior = {.session_size = sizeof(struct session), .serve = serve};
