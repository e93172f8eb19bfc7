/*
 * The back end that clients talk to. A bridge keeps nothing that matters: it checks the caller's
 * rights, and turns each request into questions and plans for the members that have what it needs.
 */
#pragma once

#include <errno.h>
#include <sys/stat.h>

#include "hadafs/server/mesh/directories.h"
#include "hadafs/server/mesh/handles.h"
#include "hadafs/server/mesh/survey.h"
#include "hadafs/server/mesh/transactions.h"
#include "hadafs/server/store/pins.h"

#define HINTS 1048573
#define DIRECTORY_SIZE 4096

struct bridge {
	struct backend backend;
	struct group group;
	struct server *mesh;

	/* By inode number, where a file was last found. A wrong one costs a survey. */
	_Atomic uint16_t hints[HINTS];

	/* Where new content goes while this member is full. */
	atomic_uint overflow;
	_Atomic uint64_t overflow_until;

	/* By number, the members that get new content only if all are like them. */
	atomic_bool is_ailing[GROUP_MEMBERS_MAX];

	/* The group that its clients came for. The id is 0 while it has yet to learn that. */
	const char *export;
	_Atomic uint64_t group_id;

	pthread_mutex_t listing_opens;
	struct open *opens;
	uint64_t followed_epoch, follow_until;

	atomic_bool lends;
	_Atomic uint64_t last_loan;
};

/* One request of a client's. An operation that gives -ERESTART is run again. */
struct task {
	struct bridge *bridge;
	struct group *group;
	struct call *call;
	const struct request *request;
	struct reply *reply;
	const struct credential *caller;
	const struct map *map; /* what it plans by */
	struct patience patience;
};

/* backend.c */
void bridge_start(struct bridge *bridge);

/* Whether the map is of the group that the bridge's clients came for. */
bool bridge_serves(struct bridge *bridge, const struct map *map);

/* Gives the task new patience, and the group as it is now. */
void task_renew(struct task *task);

/* Gives -ERESTART, after a pause, if what gave `error` is worth starting again. */
int task_review(struct task *task, int error);

/* Runs the plan. If it was overtaken, the operation starts again. */
int task_run(struct task *task, const struct plan *plan);

/* access.c */
bool is_root(const struct task *task);
bool is_owner(const struct task *task, const struct attr *attr);
bool is_in_group(const struct task *task, uint32_t gid);

/* `wanted` has R_OK, W_OK and X_OK. Gives -EACCES. */
int check_access(const struct task *task, const struct attr *attr, unsigned wanted);

/* Whether the caller may take the file's name out of the directory. */
int check_removal(const struct task *task, const struct attr *directory, const struct attr *file);

/* find.c */
static inline uint64_t ino_of(const struct found *file)
{
	return file->summary.attr.id.ino;
}

static inline bool is_directory(const struct found *file)
{
	return S_ISDIR(file->summary.attr.mode);
}

static inline struct target target_of(const struct found *file)
{
	return (struct target){file->summary.attr.id, file->summary.attr.mode & S_IFMT, file->home};
}

void note_home(struct bridge *bridge, uint64_t ino, unsigned home);

/* Asks the file's home, and no cache. */
int find_afresh(struct task *task, uint64_t ino, struct found *file);
int find_by_number(struct task *task, uint64_t ino, struct found *file);
int find_file(struct task *task, const struct file_ref *ref, struct found *file);

/* A directory that the caller may search, and a name in it. */
struct place {
	struct found directory;
	struct name name;
	unsigned keeper;
};

int find_place(struct task *task, const struct file_ref *ref, const char *path,
	       struct place *place);

/* Sets `keeper`, by `name` alone. */
int find_keeper(struct task *task, struct place *place);

/* The same, and gives what the name leads to, whether or not that exists. */
int find_target(struct task *task, struct place *place, struct target *target);
int find_at(struct task *task, const struct place *place, struct found *file);

/* Follows an error from the file's home: gives -ERESTART if that is because it has a new one. */
int restart_if_moved(struct task *task, const struct found *file, int error);

/* Brings in what the shares or the pieces know. */
int complete(struct task *task, struct summary *summary);
int describe(struct task *task, const struct found *file, struct attr *attr);

/* The attributes of a summary that needs no completing. */
struct attr attr_of(const struct summary *summary);

/* Fills the reply's `directory`, if that is cheap. */
void describe_directory(struct task *task, const struct found *directory);

/* Follows any change to a directory's record. */
void announce(struct task *task, const struct found *file);

/* names.c */
int bridge_lookup(struct task *task);
int bridge_make(struct task *task);
int bridge_link(struct task *task);
int bridge_remove(struct task *task);

/* Unlinks, or removes a directory. `file` is what find_at() has given. */
int remove_at(struct task *task, const struct place *place, const struct found *file);

/* Makes the file that the request describes. */
int make_file(struct task *task, const struct place *place, uint32_t type, struct found *file);

/* Its two halves. The second checks no rights. */
struct summary new_summary(struct task *task, const struct found *parent, uint32_t type);
int create_at(struct task *task, const struct place *place, const struct summary *summary,
	      struct found *file);

/* Plans the end of a name that leads to `file`. The name's own step is the caller's. */
void plan_loss(struct task *task, struct plan *plan, const struct found *file, struct name name,
	       uint32_t flags);

/* rename.c */
int bridge_rename(struct task *task);

/* listing.c */
int bridge_readdir(struct task *task);

/* attrs.c */
int bridge_getattr(struct task *task);
int bridge_setattr(struct task *task);
int bridge_statfs(struct task *task);

/* Changes what `flags` pick, and the ctime. */
int set_attributes(struct task *task, const struct found *file, uint32_t flags,
		   const struct summary *values);

/* The member that a new file's content should go to. */
unsigned choose_for_content(struct task *task);

/* capacity.c */
uint64_t capacity_used(struct task *task, uint64_t quota);

/* Raises the member's ceiling. Gives -EDQUOT if by less, and -EAGAIN if another bridge is at it. */
int capacity_make_room(struct task *task, uint64_t quota, unsigned member, uint64_t need);

/* Below a directory with a capacity, statfs shows that. */
void capacity_limit_stats(struct task *task, struct fs_stats *stats);

/* xattrs.c */
int bridge_readlink(struct task *task);
int bridge_xattr(struct task *task);
int bridge_listxattr(struct task *task);

/* opens.c */
struct open {
	struct stream *stream; /* if the token is an order's; then nothing else is set */
	struct found file;     /* as it was when opened, but for where its parts are */
	_Atomic uint32_t flags;

	pthread_mutex_t opening; /* for the handles */
	struct handle hold;
	atomic_bool is_marked;
	atomic_uint marked_after; /* so many sessions with the home */
	atomic_bool has_written;
	atomic_bool has_locked;
	atomic_bool has_lost_locks; /* and its hold is a later one */
	struct pin pin;

	/* In the bridge's list. While one is followed, closing it is left to the follower. */
	struct open *prev, *next;
	bool is_being_followed, is_closed;

	pthread_mutex_t appending;
	struct handle pieces[];
};

int open_file(struct task *task, const struct found *file, uint32_t flags, struct open **open);
void open_close(struct group *group, struct open *open);
int hold_reach(struct task *task, struct open *open);

/* Has the file's home know of the open, if it is for writing, even after a restart. */
int open_announce(struct task *task, struct open *open);

/* Tells the home that the open's client will open it again, at whichever bridge. */
void open_hand_over(struct task *task, struct open *open);

/* These open the hold or the piece if need be. A piece that is not made gives -ENOENT. */
int hold_call(struct task *task, struct open *open, struct request *request, struct reply *reply);
int piece_reach(struct task *task, struct open *open, size_t stripe, bool makes);
int piece_call(struct task *task, struct open *open, size_t stripe, bool makes,
	       struct request request, struct reply *reply);

/* Comes before reading, with OPEN_READ, or changing the content, with OPEN_WRITE. */
int open_prepare(struct task *task, struct open *open, uint32_t access);

int open_describe(struct task *task, struct open *open, struct attr *attr);

int bridge_open(struct task *task);
int bridge_create(struct task *task);
int bridge_fstat(struct task *task);
int bridge_lock(struct task *task);

/* following.c */

/* Gives -ERESTART if `error` came from something that has moved, and the open has followed it. */
int open_chase(struct task *task, struct open *open, int error);

/* A chore: while the group changes, it keeps even idle opens where their files are. */
uint64_t opens_follow_all(struct group *group);

/* data.c */
size_t stripe_at(const struct open *open, uint64_t offset);

/* How much of the range lies in the stripe that it starts in. */
uint64_t span_at(const struct open *open, uint64_t offset, uint64_t length);

int bridge_read(struct task *task);
int bridge_write(struct task *task);
int bridge_append(struct task *task);
int bridge_copy(struct task *task);

/* loans.c */
int bridge_lend(struct task *task);

/* Lends no more, and waits until every loan has run out. */
void loans_call_in(struct bridge *bridge);

/* content.c */
int open_truncate(struct task *task, struct open *open, uint64_t size);
int open_sync(struct task *task, struct open *open, uint32_t flags);

int bridge_truncate(struct task *task);
int bridge_allocate(struct task *task);
int bridge_seek(struct task *task);
int bridge_fsync(struct task *task);
