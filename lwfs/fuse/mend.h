/*
 * Dropping the pages that a write has left stale. A direct write leaves any. A cached one leaves
 * those that were read again while it was on its way: the kernel copies it into a page and unlocks
 * that before the mount hears of it, and a purge and a read can both slip in.
 *
 * The caller holds the node's mutex.
 */
#pragma once

#include "lwfs/fuse/nodes.h"

/* Bytes that are written. It lies on its writer's stack. */
struct patch {
	uint64_t offset;
	size_t length;
	const char *data;
	struct patch *next;
};

/* Follows cache_will_fill(), for a read on behalf of `thread`. */
void mend_note_read(struct node *node, pid_t thread, uint64_t offset, size_t length);

bool mend_may_be_needed(const struct node *node, bool is_cached);

/* If so, one of these follows the write, and comes before its reply. They may let the mutex go. */
void mend_direct_write(struct mount *mount, struct node *node, struct patch *patch);
void mend_cached_write(struct mount *mount, struct node *node, pid_t thread, struct patch *patch);

/* A stale page that a mapping has changed is written back whole, and must not undo the write. */
void mend_writeback(const struct node *node, char *data, uint64_t offset, size_t length);

/* The file is no longer open. */
void mend_forget(struct node *node);
