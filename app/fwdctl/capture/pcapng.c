#include "capture/pcapng.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "answer.h"

enum {
	SECTION_HEADER = 0x0a0d0d0a,
	INTERFACE_DESCRIPTION = 1,
	ENHANCED_PACKET = 6,
	BYTE_ORDER_MAGIC = 0x1a2b3c4d,
	LINKTYPE_ETHERNET = 1,

	OPT_END = 0,
	OPT_COMMENT = 1,
	SHB_USERAPPL = 4,
	IF_NAME = 2,
	IF_TSRESOL = 9,
	EPB_FLAGS = 2,
	EPB_DROPCOUNT = 4,
	INBOUND = 1,
	OUTBOUND = 2,

	TEXT_MAX = 320,
	BLOCK_MAX = CAPTURE_SNAPLEN_MAX + 2 * TEXT_MAX,
};

static void put(struct pcapng *file, const void *bytes, size_t size)
{
	memcpy(file->buffer + file->used, bytes, size);
	for (file->used += size; file->used % 4 != 0; file->used++)
		file->buffer[file->used] = 0;
}

static void put_word(struct pcapng *file, uint32_t word)
{
	put(file, &word, sizeof(word));
}

static void put_option(struct pcapng *file, uint16_t code, const void *value, uint16_t size)
{
	put(file, (uint16_t[]){code, size}, 4);
	put(file, value, size);
}

static void put_text(struct pcapng *file, uint16_t code, const char *text)
{
	put_option(file, code, text, strnlen(text, TEXT_MAX));
}

static size_t begin_block(struct pcapng *file, uint32_t type)
{
	put(file, (uint32_t[]){type, 0}, 8);
	return file->used - 8;
}

static void end_block(struct pcapng *file, size_t start)
{
	uint32_t length = file->used + 8 - start;

	put_word(file, OPT_END);
	put_word(file, length);
	memcpy(file->buffer + start + 4, &length, sizeof(length));
}

void pcapng_begin(struct pcapng *file, const json_t *legend)
{
	size_t start = begin_block(file, SECTION_HEADER), index;
	json_t *name;

	put_word(file, BYTE_ORDER_MAGIC);
	put(file, (uint16_t[]){1, 0}, 4);
	put(file, &(int64_t){-1}, 8); /* the section's length is not known */
	put_text(file, SHB_USERAPPL, "fwdctl " FWD_VERSION);
	end_block(file, start);
	json_array_foreach(json_object_get(legend, "ports"), index, name) {
		start = begin_block(file, INTERFACE_DESCRIPTION);
		put(file, (uint16_t[]){LINKTYPE_ETHERNET, 0}, 4);
		put_word(file, number(legend, "snaplen"));
		put_text(file, IF_NAME, json_string_value(name));
		put_option(file, IF_TSRESOL, &(uint8_t){9}, 1); /* nanoseconds */
		end_block(file, start);
	}
}

static void put_packet_options(struct pcapng *file, const struct captured_packet *packet)
{
	enum capture_event point = packet->record.point;
	uint64_t lost = packet->record.lost;
	char comment[TEXT_MAX];

	/* No direction for a drop or a punt, which may happen on the way in or out. */
	if (point == CAPTURE_IN || point == CAPTURE_OUT) {
		put_option(file, EPB_FLAGS, &(uint32_t){point == CAPTURE_IN ? INBOUND : OUTBOUND},
		           4);
	} else {
		snprintf(comment, sizeof(comment), "%s %s: %s", capture_event_name(point),
		         packet->reason,
		         packet->rule != NULL ? text(packet->rule, "name") : packet->meaning);
		put_text(file, OPT_COMMENT, comment);
	}
	if (lost != 0)
		put_option(file, EPB_DROPCOUNT, &lost, sizeof(lost));
}

int pcapng_add(struct pcapng *file, const struct captured_packet *packet)
{
	const struct capture_record *record = &packet->record;
	int result = file->used + BLOCK_MAX > sizeof(file->buffer) ? pcapng_flush(file) : 0;
	size_t start;

	if (result != 0)
		return result;
	start = begin_block(file, ENHANCED_PACKET);
	put_word(file, record->port);
	put_word(file, record->time >> 32);
	put_word(file, record->time);
	put_word(file, record->captured);
	put_word(file, record->length);
	put(file, packet->bytes, record->captured);
	put_packet_options(file, packet);
	end_block(file, start);
	if (file->written + file->used > file->size_max) {
		file->used = start;
		return 0;
	}
	file->packets++;
	return 1;
}

/* Forgets the blocks that are not wholly within the first `done` bytes of the buffer. */
static void cut_back(struct pcapng *file, size_t done)
{
	size_t kept = 0;
	uint32_t head[2];
	off_t end;

	for (size_t at = 0; at < file->used; at += head[1]) {
		memcpy(head, file->buffer + at, sizeof(head));
		if (at + head[1] <= done)
			kept += head[1];
		else
			file->packets -= head[0] == ENHANCED_PACKET;
	}
	end = lseek(file->fd, 0, SEEK_CUR);
	if (done > kept && end >= 0 && ftruncate(file->fd, end - (done - kept)) != 0)
		kept = done;
	file->used = kept;
}

int pcapng_flush(struct pcapng *file)
{
	int result = 0;

	for (size_t done = 0; result == 0 && done < file->used;) {
		ssize_t length = write(file->fd, file->buffer + done, file->used - done);

		if (length >= 0) {
			done += length;
		} else {
			result = -errno;
			cut_back(file, done);
		}
	}
	file->written += file->used;
	file->used = 0;
	return result;
}
