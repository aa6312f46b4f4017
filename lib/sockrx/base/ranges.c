#include "sockrx/base/ranges.h"

#include <string.h>

/* Makes room for `added` ranges in place of those from `first` up to `last`. */
static void splice(struct ranges *ranges, unsigned first, unsigned last, unsigned added)
{
	memmove(ranges->at + first + added, ranges->at + last,
	        (ranges->count - last) * sizeof(struct range));
	ranges->count = ranges->count + added - (last - first);
}

bool ranges_add(struct ranges *ranges, int64_t start, int64_t end)
{
	unsigned first = 0;

	while (first < ranges->count && ranges->at[first].end < start)
		first++;
	unsigned last = first;

	for (; last < ranges->count && ranges->at[last].start <= end; last++) {
		start = min64(start, ranges->at[last].start);
		end = max64(end, ranges->at[last].end);
	}
	if (first == last && ranges->count == RANGES_MAX)
		return false;
	splice(ranges, first, last, 1);
	ranges->at[first] = (struct range){start, end};
	return true;
}

void ranges_drop_below(struct ranges *ranges, int64_t offset)
{
	unsigned gone = 0;

	while (gone < ranges->count && ranges->at[gone].end <= offset)
		gone++;
	if (gone)
		splice(ranges, 0, gone, 0);
	if (ranges->count)
		ranges->at[0].start = max64(ranges->at[0].start, offset);
}

int64_t ranges_covered(const struct ranges *ranges, int64_t start, int64_t end)
{
	int64_t covered = 0;

	for (const struct range *range = ranges->at; range < ranges->at + ranges->count; range++)
		covered += max64(0, min64(end, range->end) - max64(start, range->start));
	return covered;
}

struct range ranges_first_gap(const struct ranges *ranges, int64_t start, int64_t end)
{
	for (const struct range *range = ranges->at; range < ranges->at + ranges->count; range++) {
		if (range->start > start) {
			end = min64(end, range->start);
			break;
		}
		start = max64(start, range->end);
	}
	return (struct range){start, max64(start, end)};
}

struct range ranges_first_overlap(const struct ranges *ranges, int64_t start, int64_t end)
{
	for (const struct range *range = ranges->at; range < ranges->at + ranges->count; range++)
		if (range->end > start && range->start < end)
			return (struct range){max64(start, range->start), min64(end, range->end)};
	return (struct range){start, start};
}

unsigned ranges_find(const struct ranges *ranges, int64_t offset)
{
	unsigned i = 0;

	while (i < ranges->count && (offset < ranges->at[i].start || offset >= ranges->at[i].end))
		i++;
	return i;
}
