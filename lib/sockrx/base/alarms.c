#include "sockrx/base/alarms.h"

static void put(struct alarms *alarms, struct alarm *alarm, uint32_t place)
{
	alarms->heap[place] = alarm;
	alarm->place = place;
}

static void sift(struct alarms *alarms, struct alarm *alarm, uint32_t place)
{
	struct alarm **heap = alarms->heap;

	for (; place > 1 && heap[place / 2]->at > alarm->at; place /= 2)
		put(alarms, heap[place / 2], place);
	for (uint32_t child = 2 * place; child <= alarms->count; child = 2 * place) {
		if (child < alarms->count && heap[child + 1]->at < heap[child]->at)
			child++;
		if (heap[child]->at >= alarm->at)
			break;
		put(alarms, heap[child], place);
		place = child;
	}
	put(alarms, alarm, place);
}

void alarms_set_by(struct alarms *alarms, struct alarm *alarm, int64_t at)
{
	if (alarm->place && alarm->at <= at)
		return;
	alarm->at = at;
	sift(alarms, alarm, alarm->place ? alarm->place : ++alarms->count);
}

void alarms_cancel(struct alarms *alarms, struct alarm *alarm)
{
	if (!alarm->place)
		return;
	struct alarm *last = alarms->heap[alarms->count--];

	if (last != alarm)
		sift(alarms, last, alarm->place);
	alarm->place = 0;
}
