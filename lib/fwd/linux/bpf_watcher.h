/*
 * A small process that keeps CAP_SYS_ADMIN, so that fwd need not. Asked, it lists the BPF programs
 * on the netfilter hooks of its own namespace. It takes no other input, and ends when fwd does.
 */
#pragma once

#include <sys/types.h>

#include "fwd/linux/netfilter_links.h"

struct bpf_watcher {
	pid_t pid; /* 0: there is none */
	int fd;
	bool is_late; /* it still owes an answer */
};

/* Forks, so it comes before fwd has threads or packet memory. */
int bpf_watcher_start(struct bpf_watcher *watcher, struct error *error);
void bpf_watcher_stop(struct bpf_watcher *watcher);

/* As netfilter_links_refresh(). It fails if the process has gone, or is silent for a second. */
int bpf_watcher_ask(struct bpf_watcher *watcher, struct netfilter_links *links);
