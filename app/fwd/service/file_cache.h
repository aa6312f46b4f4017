/*
 * Pieces of files, in memory of fwd's own, for any number of connections to send by reference.
 *
 * Workers read those bytes. A mapping of the file would make them wait for the disk, and would kill
 * them if it shrank. Each chunk has one slot, by its position; a chunk in use is never displaced.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

enum {
	FILE_CHUNK = 128 << 10
};

/* An open file, which is valid while it stays as it was when opened. */
struct file_version {
	int fd;
	struct stat status;
	uint64_t serial; /* from file_cache_serial(), or 0 if it must not be cached */
};

/* Reads `size` bytes. Returns 0, -ESTALE if the file has changed, or another -errno. */
int file_version_read(const struct file_version *version, void *buffer, size_t size, off_t offset);

struct file_cache;

struct file_cache *file_cache_create(uint64_t bytes);
void file_cache_destroy(struct file_cache *cache);
uint64_t file_cache_serial(struct file_cache *cache);

struct file_chunk {
	const uint8_t *data; /* to the end of its chunk, or of the file */
	size_t size;
	void *token;
};

/* Lends the bytes at `offset`. Returns 0, -EBUSY if their slot is in use, or as
 * file_version_read(). */
int file_cache_borrow(struct file_cache *cache, const struct file_version *version, off_t offset,
                      struct file_chunk *chunk);

/* For any thread, workers too. */
void file_cache_return(void *token);
