/* What a worker does with its spare time. */
#pragma once

#include "fwd/worker/worker.h"

/* After a round without work: sleeps if the pacer says so, until the bell, a timer or a packet. */
void rest(struct worker *worker);

void rest_set_interrupts(struct worker *worker, bool on);

/* After a round with work. */
static inline void rest_end(struct worker *worker)
{
	pacer_note_work(&worker->pacer);
	if (unlikely(worker->awaits_interrupts))
		rest_set_interrupts(worker, false);
}
