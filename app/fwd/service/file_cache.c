#include "service/file_cache.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* Spreads files over the places. It is a large prime. */
#define STRIDE UINT64_C(2654435761)

struct place {
	pthread_mutex_t lock; /* among readers, to lend or refill it */
	atomic_uint loans;
	uint64_t serial, chunk;
};

struct file_cache {
	_Atomic uint64_t last_serial;
	uint8_t *memory; /* used only once it is touched */
	size_t count;
	struct place places[];
};

int edition_read(const struct edition *edition, void *buffer, size_t size, off_t offset)
{
	const struct stat *then = &edition->status;
	ssize_t got = pread(edition->fd, buffer, size, offset);
	struct stat now;

	/* Linux stamps a file before it writes to it, so looking afterwards misses no change. */
	if (got < 0 || fstat(edition->fd, &now) != 0)
		return -errno;
	if ((size_t)got < size || now.st_size != then->st_size ||
	    now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
	    now.st_mtim.tv_nsec != then->st_mtim.tv_nsec)
		return -ESTALE;
	return 0;
}

struct file_cache *file_cache_create(uint64_t bytes)
{
	size_t count = bytes / FILE_CHUNK;
	struct file_cache *cache = calloc(1, sizeof(*cache) + count * sizeof(struct place));

	if (cache == NULL)
		return NULL;
	cache->memory = mmap(NULL, count * FILE_CHUNK, PROT_READ | PROT_WRITE,
	                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (cache->memory == MAP_FAILED) {
		free(cache);
		return NULL;
	}
	for (; cache->count < count; cache->count++)
		pthread_mutex_init(&cache->places[cache->count].lock, NULL);
	return cache;
}

void file_cache_destroy(struct file_cache *cache)
{
	if (cache != NULL)
		munmap(cache->memory, cache->count * FILE_CHUNK);
	free(cache);
}

uint64_t file_cache_serial(struct file_cache *cache)
{
	return ++cache->last_serial;
}

int file_cache_borrow(struct file_cache *cache, const struct edition *edition, off_t offset,
                      struct file_loan *loan)
{
	uint64_t chunk = offset / FILE_CHUNK;
	size_t index = (edition->serial * STRIDE + chunk) % cache->count,
	       skip = offset % FILE_CHUNK;
	size_t size = MIN(edition->status.st_size - chunk * FILE_CHUNK, FILE_CHUNK);
	struct place *place = &cache->places[index];
	uint8_t *data = cache->memory + index * FILE_CHUNK;
	int result = 0;

	pthread_mutex_lock(&place->lock);
	if (place->serial != edition->serial || place->chunk != chunk) {
		result = place->loans > 0 ? -EBUSY
		                          : edition_read(edition, data, size, offset - skip);
		if (result != -EBUSY) {
			place->serial = result == 0 ? edition->serial : 0;
			place->chunk = chunk;
		}
	}
	place->loans += result == 0;
	pthread_mutex_unlock(&place->lock);
	*loan = (struct file_loan){data + skip, size - skip, place};
	return result;
}

void file_cache_return(void *token)
{
	struct place *place = token;

	place->loans--;
}
