/* Compares the routes that Linux already has with those about to be added. */
#pragma once

#include "provision/batch.h"
#include "provision/ledger.h"

/*
 * Marks in the ledger the routes that are there already, as after a SIGKILL, and saves those that
 * a `replace` will displace. The batch must be empty. Returns 0 or -errno.
 */
int survey_routes(const struct provision *provision, struct ledger *ledger, struct batch *batch);
