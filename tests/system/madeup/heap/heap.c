/*
 * Counts the blocks and bytes that a program holds from malloc, in the file that HEAP_COUNTS names.
 * Unlike resident memory, these return exactly to where they were, so the smallest leak shows.
 * A test can also write a thread's id into the file, and that thread then gets no memory.
 */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

struct heap_counts {
	_Atomic int64_t blocks, bytes, starved_thread;
};

/* What is taken before the file is mapped goes uncounted, so only differences mean anything. */
static struct heap_counts before_main, *counts = &before_main;

__attribute__((constructor)) static void map_counts(void)
{
	const char *path = getenv("HEAP_COUNTS");
	int fd = path != NULL ? open(path, O_RDWR | O_CREAT, 0600) : -1;

	if (fd < 0 || ftruncate(fd, sizeof(*counts)) != 0)
		abort();
	counts = mmap(NULL, sizeof(*counts), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (counts == MAP_FAILED)
		abort();
	close(fd);
}

static void *counted(void *block, int sign)
{
	if (block != NULL) {
		counts->blocks += sign;
		counts->bytes += sign * (int64_t)malloc_usable_size(block);
	}
	return block;
}

static bool is_refused(void)
{
	if (counts->starved_thread == 0 || counts->starved_thread != gettid())
		return false;
	errno = ENOMEM;
	return true;
}

void *malloc(size_t size)
{
	return is_refused() ? NULL : counted(__libc_malloc(size), 1);
}

void *calloc(size_t count, size_t size)
{
	return is_refused() ? NULL : counted(__libc_calloc(count, size), 1);
}

/* glibc's reallocarray() calls this too. */
void *realloc(void *block, size_t size)
{
	void *moved;

	if (is_refused())
		return NULL;
	moved = __libc_realloc(counted(block, -1), size);
	counted(moved == NULL && size != 0 ? block : moved, 1);
	return moved;
}

void *memalign(size_t alignment, size_t size)
{
	return is_refused() ? NULL : counted(__libc_memalign(alignment, size), 1);
}

void *aligned_alloc(size_t alignment, size_t size)
{
	return memalign(alignment, size);
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
	*block = memalign(alignment, size);
	return *block != NULL ? 0 : ENOMEM;
}

void free(void *block)
{
	__libc_free(counted(block, -1));
}
