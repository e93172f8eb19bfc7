/*
 * The images that are mounted on this node. Each mount has a process, its holder, which counts its
 * users and answers on a socket. Beside the socket lies a note, from which anyone can find the
 * mount, or clear away what a killed holder has left.
 */
#pragma once

#include "core/setup/path.h"
#include "rofs/channel.h"
#include "rofs/image.h"

#define NOTE_FORMAT 1

struct mount {
	struct path stem; /* its files are STEM.note, STEM.sock and STEM.lock */
	uid_t user;	  /* who mounted it */

	struct label label;
	struct path point;
	bool made_point;	   /* so it goes with the mount */
	char type[16];		   /* in the mount table; empty until it is mounted */
	struct target_name target; /* with the kernel's initiator; else empty */
	char portal[32];
};

/* Makes the directory in `run_dir` in which every user's notes lie. */
int mounts_prepare(const char *run_dir);

/* Names the files of this user's mount on `mount->point`, and returns their lock once it has it. */
int mount_lock(const char *run_dir, struct mount *mount, struct problem *problem);

struct path mount_file(const struct mount *mount, const char *suffix);
int mount_write_note(const struct mount *mount, struct problem *problem);

/* Removes the note, the socket, and the mount point if that was made for it. */
void mount_erase(const struct mount *mount);

/* Root's mounts and this user's; for root, everyone's. The caller frees the list. */
struct mount *mounts_list(const char *run_dir, size_t *count);

/* Sends the holder `request`, which it takes over. Gives -ESRCH if there is no holder any more. */
int mount_call(const struct mount *mount, json_t *request, json_t **reply, struct problem *problem);

/*
 * Gives up one of this user's holds; the last of all unmounts. With `force` it unmounts anyway.
 * `reply`, if not NULL, may get the holder's report.
 */
int mount_release(const struct mount *mount, bool force, json_t **reply, struct problem *problem);

/* Clears away what the dead holder of `mount` has left. The caller has the lock. */
int mount_sweep(const struct mount *mount, struct problem *problem);

/* Unmounts by force all that this user may. Adds their number to `*count`. */
int mounts_release_all(const char *run_dir, size_t *count, struct problem *problem);

/* Clears away what dead holders have left, as far as this user may. */
void mounts_sweep_all(const char *run_dir);

/* What the holder says of itself; if it says nothing, what the note says, and an "error". */
json_t *mount_report(const struct mount *mount);
