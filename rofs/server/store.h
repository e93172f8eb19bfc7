/*
 * One server's images: a record for each version that it has heard of, and a copy of the bytes.
 * docs/rofs.md has the format. Safe from any thread.
 */
#pragma once

#include <stdatomic.h>

#include "core/setup/path.h"
#include "rofs/image.h"

struct store;

/* How a version stands on this server. */
struct copy {
	struct image image;
	bool is_whole; /* its bytes are here, and not known to be damaged */
	unsigned sessions;
	uint64_t received; /* by a fetch that is under way */
	char trouble[256]; /* why the last fetch failed */
};

/* Says whether store_open() would work, and changes nothing. */
int store_check(const char *directory, struct problem *problem);
int store_open(const char *directory, struct store **store, struct problem *problem);
void store_close(struct store *store);

/* Removed versions are among these, oldest first. The caller frees the list. */
struct copy *store_list(struct store *store, size_t *count);
bool store_get(struct store *store, const char *id, struct copy *copy);

/* A file on its way in. Nothing but its descriptor leads anyone else to it. */
struct draft {
	int file;
	struct path path; /* empty once it has been kept */
};

int draft_start(struct store *store, struct draft *draft, struct problem *problem);
void draft_end(struct draft *draft);

#define AUTO_DRAFT __attribute__((cleanup(draft_end)))

/* Whether `owner` could add that version now. A name is for those who have a version of it. */
int store_may_add(struct store *store, const struct image *image, bool is_administrator,
		  struct problem *problem);

/* Keeps `draft` as a new, pending version. Sets the id, the time, and the version if it has none.
 */
int store_add(struct store *store, struct image *image, bool is_administrator, struct draft *draft,
	      struct problem *problem);

/* Takes in whatever `image` says that is newer than our record. Merging in any order ends alike. */
int store_merge(struct store *store, const struct image *image, struct problem *problem);

/* Keeps `draft`, whose digest is right, as the bytes of a version that it has a record of. */
int store_fill(struct store *store, const char *id, struct draft *draft, struct problem *problem);

/* `trouble` may be NULL, for no change. */
void store_note_fetch(struct store *store, const char *id, uint64_t received, const char *trouble);

/* Opens the bytes, whole or not. Returns a descriptor. */
int store_read(struct store *store, const char *id);

/* Records what a check of the digest of `file` has found, if that is still the copy. */
int store_judge(struct store *store, const char *id, int file, bool is_whole,
		struct problem *problem);

/*
 * Opens a whole copy for a session, and returns the descriptor. store_leave() must follow. Once
 * `faults` has moved on from `old_faults`, that file is damaged, even if another has replaced it.
 */
int store_enter(struct store *store, const char *id, const atomic_uint **faults,
		unsigned *old_faults);
void store_leave(struct store *store, const char *id);

/* Returns the number of sessions. If there are none, it admits none for the next `ns`. */
unsigned store_fence(struct store *store, const char *id, uint64_t ns);
