#include "service/file_cache.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* A large prime, which spreads files over the slots. */
#define STRIDE UINT64_C(2654435761)

struct cache_slot {
	pthread_mutex_t lock; /* among readers, to lend or refill it */
	atomic_uint references;
	uint64_t serial, chunk_index;
};

struct file_cache {
	_Atomic uint64_t last_serial;
	uint8_t *memory; /* used only once it is touched */
	size_t count;
	struct cache_slot slots[];
};

int file_version_read(const struct file_version *version, void *buffer, size_t size, off_t offset)
{
	const struct stat *then = &version->status;
	ssize_t got = pread(version->fd, buffer, size, offset);
	struct stat now;

	/* Check the file's times after reading: Linux updates them before it writes. */
	if (got < 0 || fstat(version->fd, &now) != 0)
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
	struct file_cache *cache = calloc(1, sizeof(*cache) + count * sizeof(struct cache_slot));

	if (cache == NULL)
		return NULL;
	cache->memory = mmap(NULL, count * FILE_CHUNK, PROT_READ | PROT_WRITE,
	                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (cache->memory == MAP_FAILED) {
		free(cache);
		return NULL;
	}
	for (; cache->count < count; cache->count++)
		pthread_mutex_init(&cache->slots[cache->count].lock, NULL);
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

int file_cache_borrow(struct file_cache *cache, const struct file_version *version, off_t offset,
                      struct file_chunk *chunk)
{
	uint64_t chunk_index = offset / FILE_CHUNK;
	size_t index = (version->serial * STRIDE + chunk_index) % cache->count,
	       skip = offset % FILE_CHUNK;
	size_t size = MIN(version->status.st_size - chunk_index * FILE_CHUNK, FILE_CHUNK);
	struct cache_slot *slot = &cache->slots[index];
	uint8_t *data = cache->memory + index * FILE_CHUNK;
	int result = 0;

	pthread_mutex_lock(&slot->lock);
	if (slot->serial != version->serial || slot->chunk_index != chunk_index) {
		result = slot->references > 0
		                 ? -EBUSY
		                 : file_version_read(version, data, size, offset - skip);
		if (result != -EBUSY) {
			slot->serial = result == 0 ? version->serial : 0;
			slot->chunk_index = chunk_index;
		}
	}
	slot->references += result == 0;
	pthread_mutex_unlock(&slot->lock);
	*chunk = (struct file_chunk){data + skip, size - skip, slot};
	return result;
}

void file_cache_return(void *token)
{
	struct cache_slot *slot = token;

	slot->references--;
}
