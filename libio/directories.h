/*
 * From a path to a directory on a mount, and a name in it. The kernel walks to the directory, so
 * symbolic links, "..", other mounts and the permissions on the way are all its business.
 */
#pragma once

#include "libio/mounts.h"

/* What is known of a directory, for a second. */
struct directory {
	struct mount *mount;
	struct file_id id;
	uint64_t kernel_mount; /* its id in mountinfo */
	uint64_t until;
	bool is_writable;      /* false if nobody has asked */
	bool is_left_alone;    /* something is mounted inside the mount */
	bool changes_are_dear; /* each needs a notice to the mount */
};

struct place {
	int start; /* as given to an *at call */
	const char *path;
	const char *name; /* its last component */
	uint64_t hash;	  /* of the rest; 0 if it depends on `start` */
	struct directory directory;
};

/* Fills in `place` from its `start` and `path`, or gives TO_KERNEL. */
int place_find(struct call *call, struct place *place, bool to_change);

/*
 * The same from where that path led a moment ago, so that the server can be asked at once. Its
 * answer counts only if the guess is confirmed, which is best done while it is on its way.
 */
bool place_guess(struct call *call, struct place *place);
bool place_confirm(const struct place *guessed);

/* Keeps what the caller has changed in `directory`. */
void directory_remember(const struct directory *directory);

/* Relative paths now lead elsewhere. Safe at any time. */
void directories_note_chdir(void);

void directories_forget(void);
