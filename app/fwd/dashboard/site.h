/* What each HTTP request is answered with. No request changes anything. */
#pragma once

#include <microhttpd.h>

#include "dashboard/history.h"
#include "dashboard/publisher.h"

struct site {
	struct publisher *publisher;
	struct history history;
};

/* An MHD_AccessHandlerCallback, whose context is the site. */
enum MHD_Result site_answer(void *context, struct MHD_Connection *connection, const char *path,
                            const char *method, const char *version, const char *body,
                            size_t *body_size, void **request);
