/* The file systems that the config names and nobody mounts, and the sessions with their servers. */
#pragma once

#include "hadafs/client/bridge.h"
#include "libio/unmounted/unmounted.h"

#define VOLUMES_MAX 2

struct volume {
	unsigned number;
	const struct service_config *service;
	char *path; /* with no symbolic link in it */
	size_t length;
	uint64_t mark; /* tells it from another config's, in what processes hand down */

	pthread_mutex_t opening;
	struct bridge *_Atomic bridge;
	uid_t uid; /* that the bridge acts as */
	gid_t gid;
	atomic_bool has_complained;
};

extern struct volume volumes[VOLUMES_MAX];
extern unsigned volume_count;

#define FOR_EACH_VOLUME(name)                                                                      \
	for (struct volume * (name) = volumes; (name) < volumes + volume_count; (name)++)

/* Reads the config, if there is one. */
void volumes_start(void);

/* Closes every connection. No call is under way. */
void volumes_forget(void);

struct volume *volume_marked(uint64_t mark);
dev_t volume_device(const struct volume *volume);

/* One call of the program's. Unlike a plain `struct call`, it is never turned away. */
struct visit {
	struct call call;
	int saved_errno;
	bool is_at_home; /* not in a vfork child, which must leave its parent's state alone */
	struct bridge *passing[VOLUMES_MAX]; /* for this call only, if it can't share */
};

#define VISIT(name)                                                                                \
	struct visit name __attribute__((cleanup(visit_end)));                                     \
	visit_begin(&(name))

void visit_begin(struct visit *visit);
void visit_end(struct visit *visit);

/* Whether it may connect, borrow and move opens for the whole process. */
static inline bool visit_is_ordinary(const struct visit *visit)
{
	return visit->is_at_home && visit->call.admitted;
}

/* Connects if need be. NULL if no server answers, which stderr is told once. */
struct bridge *visit_bridge(struct visit *visit, struct volume *volume);

/* `reply` may be NULL. */
int visit_ask(struct visit *visit, struct volume *volume, const struct request *request,
	      struct reply *reply);

/* For a request that time would also make good. It waits only briefly, and only if `surely`. */
void visit_tell(struct visit *visit, struct volume *volume, const struct request *request,
		bool surely);

/* The same for a CLOSE. It does nothing if `token` is 0. */
void visit_close(struct visit *visit, struct volume *volume, uint64_t token, uint64_t site,
		 bool surely);
