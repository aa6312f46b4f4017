#include "dashboard/clients.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "fwd/base/clock.h"

#define PATIENCE (10 * NANOSECONDS_PER_SECOND)

/* Shuts the socket down. libmicrohttpd then sees its end, and closes it. */
static void hang_up(struct http_client *client)
{
	int fd = MHD_get_connection_info(client->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
	                 ->connect_fd;
	int unsent = 0;

	/* Reset if bytes are unsent, or Linux would keep an answer that nobody reads. */
	if (ioctl(fd, SIOCOUTQ, &unsent) == 0 && unsent > 0)
		setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
		           sizeof(struct linger));
	shutdown(fd, SHUT_RDWR);
	*client = (struct http_client){0};
}

static struct http_client *find(struct http_clients *clients,
                                const struct MHD_Connection *connection)
{
	for (unsigned i = 0; i < CLIENTS_MAX; i++) {
		if (clients->slots[i].connection == connection)
			return &clients->slots[i];
	}
	return NULL;
}

static void admit(struct http_clients *clients, struct MHD_Connection *connection)
{
	struct http_client *oldest = &clients->slots[0]; /* a free slot is older than any */

	for (unsigned i = 1; i < CLIENTS_MAX; i++) {
		if (clients->slots[i].since < oldest->since)
			oldest = &clients->slots[i];
	}
	if (oldest->connection != NULL)
		hang_up(oldest);
	*oldest = (struct http_client){connection, clock_now()};
}

void clients_on_connection(void *clients, struct MHD_Connection *connection,
                           void **socket_context __attribute__((unused)),
                           enum MHD_ConnectionNotificationCode code)
{
	struct http_client *client = find(clients, connection);

	if (code == MHD_CONNECTION_NOTIFY_STARTED)
		admit(clients, connection);
	else if (client != NULL)
		*client = (struct http_client){0};
}

void clients_on_answered(void *clients, struct MHD_Connection *connection,
                         void **request __attribute__((unused)),
                         enum MHD_RequestTerminationCode code __attribute__((unused)))
{
	struct http_client *client = find(clients, connection);

	if (client != NULL)
		client->since = clock_now();
}

void clients_expire(struct http_clients *clients, uint64_t now)
{
	for (unsigned i = 0; i < CLIENTS_MAX; i++) {
		struct http_client *client = &clients->slots[i];

		if (client->connection != NULL && now >= client->since + PATIENCE)
			hang_up(client);
	}
}
