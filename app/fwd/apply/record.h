/*
 * The record of what fwd has given to Linux, which tells the next fwd what is its own.
 *
 * A record is a set of files in /run/fwd. Each appears whole or not at all, and never changes.
 * Before an update adds entries, it writes a file that lists them. At its end it writes one that
 * lists the whole provision, and deletes the others. So whenever fwd is killed, the files together
 * list all that it may have added, and a survey tells which of that Linux has.
 *
 * Each file names its namespace, by the boot and the cookie, which no later namespace shares. It
 * also names its owner. An fwd inherits the files that have its control socket or one of its ports,
 * and keeps them locked while it runs.
 */
#pragma once

#include <sys/types.h>

#include "apply/batch.h"
#include "apply/record_entries.h"

#define RECORD_FOLDER "/run/fwd"

enum {
	RECORD_INTERFACES_MAX = 4 * PORTS_MAX,
};

struct record_owner {
	char socket[512]; /* as an absolute path */
	/* Those of its ports, and then those of ports that it has had. */
	struct record_interface {
		char name[IFNAMSIZ];
		int ifindex;           /* 0 until fwd has set it up */
		bool has_mac, has_mtu; /* the config file had these keys */
	} interfaces[RECORD_INTERFACES_MAX];
	uint32_t port_count, interface_count;
};

struct record_file {
	int fd; /* holds the lock */
	char name[48];
};

/* Starts zeroed. For one thread at a time. */
struct record {
	const struct netns *netns;
	const char *folder; /* NULL if no record can be kept */
	bool made_folder;
	bool is_in_use; /* a running fwd has a file that this one would inherit */
	struct netns_id id;
	struct record_owner owner;
	struct twin_names
		twins; /* for updates, and kept up to date by the caller. It is not written */
	ARRAY(struct record_file) files;
	size_t committed_count; /* the first so many are from before the update */
};

/*
 * Inherits the files of earlier fwds. `owner` has a socket and the names of the ports; the
 * record's copy also gets their earlier indexes, and the interfaces of earlier ports. If the folder
 * cannot be used, it logs that and keeps no record.
 */
int record_open(struct record *record, const char *folder, const struct netns *netns,
                const struct record_owner *owner, struct error *error);

/* Fills the zeroed `previous` with what the inherited files list. It needs freeing in any case. */
int record_read(const struct record *record, struct provision *previous, struct error *error);

/* Adds a file with the entries in `scope`, if there are any. */
int record_write(struct record *record, const struct provision *provision, enum record_scope scope,
                 struct error *error);

/* These end an update: the record then lists just `provision`, or just what it did before. */
void record_commit(struct record *record, const struct provision *provision);
void record_abort(struct record *record);

/* Leaves the files for the next fwd, or with `erase` deletes them. */
void record_close(struct record *record, bool erase);
