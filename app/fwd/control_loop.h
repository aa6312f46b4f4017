/* The control thread's life: follow Linux, watch links, answer clients. */
#pragma once

#include "control/socket.h"
#include "router/router.h"

/*
 * Blocks the signals that the loop handles, for threads yet to be made.
 * Returns a signalfd or -1.
 */
int control_loop_take_signals(void);

/* Returns when a signal asks fwd to stop. `stats_period` is in seconds; 0 prints nothing. */
void control_loop_run(struct router *router, struct control_socket *control, int signal_fd,
                      double stats_period);
