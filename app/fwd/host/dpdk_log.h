#pragma once

/*
 * Puts DPDK's messages in fwd's log, less those that alarm for no reason.
 * Call it before the EAL.
 */
void dpdk_log_redirect(void);
