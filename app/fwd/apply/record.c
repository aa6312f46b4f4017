#include "apply/record.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fwd/base/clock.h"
#include "fwd/base/log.h"

/* A file's name goes on with the namespace's inode, the time, and the process. */
#define PREFIX "record-"

/* It begins each file. All up to `format` must stay as it is in every version. */
struct header {
	struct netns_id id;
	uint32_t format;
	struct record_owner owner;
};

struct path {
	char text[PATH_MAX];
};

static struct path path_of(const struct record *record, const char *name)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "%s/%s", record->folder, name);
	return path;
}

/* Adds a file to the record's list. Takes the descriptor. */
static int hold(struct record *record, int fd, const char *name)
{
	struct record_file file = {.fd = fd};

	snprintf(file.name, sizeof(file.name), "%.47s", name);
	if (array_push(&record->files, file))
		return 0;
	close(fd);
	return -ENOMEM;
}

static void delete_files(struct record *record, size_t first, size_t end)
{
	if (first == end)
		return;
	for (size_t i = first; i < end; i++) {
		unlink(path_of(record, record->files.items[i].name).text);
		close(record->files.items[i].fd);
	}
	memmove(record->files.items + first, record->files.items + end,
	        (record->files.count - end) * sizeof(*record->files.items));
	record->files.count -= end - first;
}

/* Returns its index among the first `count`, or -1. */
static int find_interface(const struct record_owner *owner, unsigned count, const char *name)
{
	for (unsigned i = 0; i < count; i++) {
		if (strncmp(owner->interfaces[i].name, name, IFNAMSIZ) == 0)
			return i;
	}
	return -1;
}

static bool is_predecessor(const struct record_owner *owner, const struct record_owner *other)
{
	for (unsigned i = 0; i < other->port_count; i++) {
		if (find_interface(owner, owner->port_count, other->interfaces[i].name) >= 0)
			return true;
	}
	return strncmp(owner->socket, other->socket, sizeof(owner->socket)) == 0;
}

static void inherit_interfaces(struct record_owner *owner, const struct record_owner *earlier)
{
	for (unsigned i = 0; i < earlier->interface_count; i++) {
		int index =
			find_interface(owner, owner->interface_count, earlier->interfaces[i].name);

		if (index < 0 && owner->interface_count < RECORD_INTERFACES_MAX)
			index = owner->interface_count++;
		if (index >= 0) {
			owner->interfaces[index] = earlier->interfaces[i];
			owner->interfaces[index].name[IFNAMSIZ - 1] = '\0';
		}
	}
}

/* Forgets the interfaces of earlier ports that have become another fwd's. */
static void yield_interfaces(struct record_owner *owner, const struct record_owner *other)
{
	for (unsigned i = owner->interface_count; i-- > owner->port_count;) {
		if (find_interface(other, other->port_count, owner->interfaces[i].name) >= 0)
			owner->interfaces[i] = owner->interfaces[--owner->interface_count];
	}
}

static bool is_readable(const struct header *header)
{
	return header->format == record_entries_format() &&
	       header->owner.port_count <= header->owner.interface_count &&
	       header->owner.interface_count <= RECORD_INTERFACES_MAX;
}

/*
 * Returns a descriptor if the file is about the record's namespace, or else -1. Deletes a file
 * whose namespace is gone, unless a running fwd has it.
 */
static int open_file(const struct record *record, const char *name, struct header *header)
{
	struct path path = path_of(record, name);
	int fd = open(path.text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	ssize_t size = fd >= 0 ? pread(fd, header, sizeof(*header), 0) : -1;
	bool has_id = size >= (ssize_t)sizeof(header->id);

	if (has_id && netns_is_gone(&header->id, &record->id)) {
		if (flock(fd, LOCK_EX | LOCK_NB) == 0)
			unlink(path.text);
	} else if (has_id && header->id.cookie == record->id.cookie) {
		if (size == sizeof(*header) && is_readable(header))
			return fd;
		log_warning("%s is damaged or from another version, so what it lists stays\n"
		            "  delete the file, and any routes that are no longer wanted",
		            path.text);
	}
	if (fd >= 0)
		close(fd);
	return -1;
}

static int is_record(const struct dirent *entry)
{
	return strncmp(entry->d_name, PREFIX, strlen(PREFIX)) == 0;
}

/* Locks the predecessors' files, oldest first, so that the latest word on an interface stands. */
static int inherit(struct record *record)
{
	struct dirent **entries = NULL;
	int count = scandir(record->folder, &entries, is_record, versionsort), result = 0;
	struct header *others = calloc(count > 0 ? count : 1, sizeof(*others));
	size_t other_count = 0;

	for (int i = 0; others != NULL && i < count; i++) {
		struct header *header = &others[other_count];
		int fd = open_file(record, entries[i]->d_name, header);

		if (fd < 0)
			continue;
		if (!is_predecessor(&record->owner, &header->owner)) {
			other_count++;
			close(fd);
		} else if (flock(fd, LOCK_EX | LOCK_NB) != 0) {
			record->is_in_use = true;
			close(fd);
		} else {
			inherit_interfaces(&record->owner, &header->owner);
			result = hold(record, fd, entries[i]->d_name) ?: result;
		}
	}
	for (size_t i = 0; i < other_count; i++)
		yield_interfaces(&record->owner, &others[i].owner);
	result = others == NULL ? -ENOMEM : result;
	for (int i = 0; i < count; i++)
		free(entries[i]);
	free(entries);
	free(others);
	record->committed_count = record->files.count;
	return result;
}

/* Returns the descriptor of a file that has no name yet, or -errno. */
static int create_file(struct record *record)
{
	int fd;

	/* Set the mode whatever the umask: a socket_group must reach the socket in there. */
	if (mkdir(record->folder, 0755) == 0) {
		record->made_folder = true;
		chmod(record->folder, 0755);
	}
	fd = open(record->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	return fd >= 0 ? fd : -errno;
}

/* Tries twice, for the same reason as record_write(). */
static int check_folder(struct record *record)
{
	int fd = create_file(record);

	if (fd == -ENOENT)
		fd = create_file(record);
	if (fd < 0)
		return fd;
	close(fd);
	return 0;
}

int record_open(struct record *record, const char *folder, const struct netns *netns,
                const struct record_owner *owner, struct error *error)
{
	int result;

	*record = (struct record){.netns = netns, .folder = folder, .owner = *owner};
	result = netns_identify(netns, &record->id);
	result = result ?: check_folder(record);
	if (result == 0)
		return inherit(record) == 0 ? 0 : error_set(error, ENOMEM, "out of memory");
	log_warning("cannot keep a record in %s, so the next fwd will not know its own routes: %s\n"
	            "  make that folder writable, on Linux 5.14 or later",
	            folder, strerror(-result));
	record->folder = NULL;
	return 0;
}

static int read_file(const struct record *record, const struct record_file *file,
                     struct record_reader *reader)
{
	struct path path = path_of(record, file->name);
	FILE *stream = fopen(path.text, "re");
	int result;

	if (stream == NULL)
		return -errno;
	fseek(stream, sizeof(struct header), SEEK_SET);
	result = record_entries_read(reader, stream);
	fclose(stream);
	if (result != -EBADMSG)
		return result;
	log_warning("%s is damaged, so some of what it listed stays\n"
	            "  delete any routes that are no longer wanted",
	            path.text);
	return 0;
}

int record_read(const struct record *record, struct provision *previous, struct error *error)
{
	struct record_reader reader = {.provision = previous};
	int result = 0;

	for (size_t i = 0; result == 0 && i < record->files.count; i++)
		result = read_file(record, &record->files.items[i], &reader);
	result = record_entries_finish(&reader, record->netns) ?: result;
	return result == 0 ? 0
	                   : error_set(error, -result, "cannot read the record in %s: %s",
	                               record->folder ?: RECORD_FOLDER, strerror(-result));
}

/* Returns how many entries it wrote, or -errno. */
static ssize_t fill_file(const struct record *record, int fd, const struct provision *provision,
                         enum record_scope scope)
{
	const struct header header = {record->id, record_entries_format(), record->owner};
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	FILE *stream = copy >= 0 ? fdopen(copy, "w") : NULL;
	ssize_t result;

	if (stream == NULL) {
		result = -errno;
		if (copy >= 0)
			close(copy);
		return result;
	}
	fwrite(&header, sizeof(header), 1, stream);
	result = record_entries_write(stream, provision, scope);
	if (fflush(stream) != 0 || ferror(stream))
		result = -errno;
	fclose(stream);
	return result;
}

/* Takes the descriptor. The file is locked before it gets its name. */
static int publish_file(struct record *record, int fd)
{
	char name[sizeof(record->files.items->name)], source[32];
	int result;

	snprintf(name, sizeof(name), PREFIX "%" PRIu64 "-%" PRIu64 "-%d", record->id.inode,
	         clock_now(), getpid());
	snprintf(source, sizeof(source), "/proc/self/fd/%d", fd);
	if (flock(fd, LOCK_EX) == 0 &&
	    linkat(AT_FDCWD, source, AT_FDCWD, path_of(record, name).text, AT_SYMLINK_FOLLOW) == 0)
		return hold(record, fd, name);
	result = -errno;
	close(fd);
	return result;
}

static int try_to_write(struct record *record, const struct provision *provision,
                        enum record_scope scope)
{
	int fd = create_file(record);
	ssize_t count = fd < 0 ? fd : fill_file(record, fd, provision, scope);

	if (count > 0 || (count == 0 && scope == RECORD_ALL))
		return publish_file(record, fd);
	if (fd >= 0)
		close(fd);
	return count;
}

int record_write(struct record *record, const struct provision *provision, enum record_scope scope,
                 struct error *error)
{
	int result = record->folder != NULL ? try_to_write(record, provision, scope) : 0;

	/* Try again if another fwd, as it ended, has just removed the empty folder. */
	if (result == -ENOENT)
		result = try_to_write(record, provision, scope);
	if (result == 0)
		return 0;
	return error_set(error, -result,
	                 "cannot write the record of fwd's routes in %s: %s\n"
	                 "  make that folder writable, with room for 72 bytes a route",
	                 record->folder, strerror(-result));
}

void record_commit(struct record *record, const struct provision *provision)
{
	size_t earlier = record->files.count;
	struct error error;

	/* After a failure the earlier files stay, and they list all that fwd owns. */
	if (record_write(record, provision, RECORD_ALL, &error) == 0)
		delete_files(record, 0, earlier);
	else
		log_warning("%s", error.text);
	record->committed_count = record->files.count;
}

void record_abort(struct record *record)
{
	delete_files(record, record->committed_count, record->files.count);
}

void record_close(struct record *record, bool erase)
{
	if (erase)
		delete_files(record, 0, record->files.count);
	for (size_t i = 0; i < record->files.count; i++)
		close(record->files.items[i].fd);
	if (record->folder != NULL && (erase || record->made_folder))
		rmdir(record->folder);
	free(record->files.items);
	*record = (struct record){0};
}
