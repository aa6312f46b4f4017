/*
 * A state rule reads nothing but `ct state`, and does nothing but count and give a verdict. So it
 * does the same for every packet of one state, for as long as the firewall is not replaced.
 */
#pragma once

#include "fwd/policy/program.h"

/* The index of the chain's first rule that is no state rule, or else its `end_rule`. */
uint32_t state_rules_end(const struct program *program, const struct compiled_chain *chain);
