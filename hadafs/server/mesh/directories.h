/*
 * The directories that a bridge has lately used, so that a request in one needs no question to its
 * home. Whoever changes a directory's record has every member forget it; one that can't be told
 * forgets after a second.
 */
#pragma once

#include "hadafs/server/store/format.h"

/* A record's summary, and the member that has it. */
struct found {
	struct summary summary;
	unsigned home;
};

struct directories *directories_create(void);

enum recall {
	RECALL_NOTHING,
	RECALL_STALE,
	RECALL_FRESH,
};

enum recall directory_recall(struct directories *cache, uint64_t ino, struct found *directory);

/* To be taken before asking for what is then remembered, which a change may overtake. */
uint64_t directories_version(struct directories *cache);
void directory_remember(struct directories *cache, const struct found *directory, uint64_t version);

void directory_forget(struct directories *cache, uint64_t ino);
void directories_forget_all(struct directories *cache);
