/* Puts back what Linux has lost of a provision, as when a twin was set down or lost an address. */
#pragma once

#include "provision/batch.h"
#include "provision/ledger.h"

/*
 * Returns how many routes Linux took. What it refuses is logged, and is no failure. `scratch` is a
 * clear ledger for `provision`.
 */
size_t repair(const struct provision *provision, struct ledger *scratch, struct batch *batch);
