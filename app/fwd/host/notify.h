#pragma once

/*
 * Tells systemd of a state such as "READY=1", as sd_notify(3) lays down.
 * Without it, does nothing.
 */
void notify_systemd(const char *state);
