/* Puts a program's base chains in Linux's order, and finds what they ask of conntrack. */
#pragma once

#include "fwd/policy/reach.h"

/* For the program of `reach`, whose chains are compiled. Returns 0 or -ENOMEM. */
int program_hook_chains(struct program *program, const struct reach *reach);
