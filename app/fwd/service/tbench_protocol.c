#include "service/tbench_protocol.h"

enum {
	HEADER_BYTES = 2 * TBENCH_COUNT_BYTES
};

size_t tbench_feed(struct tbench_request *request, const uint8_t *bytes, size_t size)
{
	size_t used = 0, filler;

	for (; used < size && request->seen < HEADER_BYTES; used++, request->seen++) {
		uint32_t *count = request->seen < TBENCH_COUNT_BYTES ? &request->following
		                                                     : &request->reply_size;

		*count = *count << 8 | bytes[used];
	}
	if (request->seen < HEADER_BYTES || tbench_is_bad(request))
		return used;
	filler = TBENCH_COUNT_BYTES + request->following - request->seen;
	if (filler > size - used)
		filler = size - used;
	request->seen += filler;
	return used + filler;
}

bool tbench_is_bad(const struct tbench_request *request)
{
	return request->seen >= HEADER_BYTES &&
	       (request->following < TBENCH_COUNT_BYTES || request->following > TBENCH_SIZE_MAX ||
	        request->reply_size > TBENCH_SIZE_MAX);
}

bool tbench_is_whole(const struct tbench_request *request)
{
	return request->seen >= HEADER_BYTES && !tbench_is_bad(request) &&
	       request->seen == TBENCH_COUNT_BYTES + request->following;
}
