/*
 * The mount has a session with a server for each credential and job that uses it. FUSE names only
 * a thread, its uid and its gid; the groups and the job come from /proc, and are kept for a second.
 */
#pragma once

#include <semaphore.h>

#include "lwfs/client/placing.h"
#include "lwfs/fuse/mount.h"

struct user {
	struct client client;
	struct credential credential;
	struct users *users;
	unsigned references;
	uint64_t idle_since;
	_Atomic uint64_t announced_at; /* see usage_announce() */
	unsigned own_stages;	       /* belongs to stages.c */
	sem_t paging;		       /* counts down the requests under way for the page cache */
	atomic_uint open_count;
	struct placing placing;
	pthread_mutex_t arriving; /* held while it is placed for the first time */
	bool has_arrived;
	struct user *next;
};

enum user_lookup {
	USER_ANY_JOB, /* the kernel may hold locks that reading the environment needs */
	USER_EXACT,
	USER_AFRESH, /* the groups may just have changed */
};

int users_create(struct mount *mount);

/* Returns NULL, or a user to hand back with user_put(). */
struct user *users_find(struct users *users, fuse_req_t request, enum user_lookup lookup);
struct user *users_find_job(struct users *users, const struct credential *credential,
			    const char *job);
struct user *user_get(struct user *user);
void user_put(struct user *user);

/* Ends the sessions that nobody has used for a while, and keeps the others' leases from running. */
void users_tidy(struct users *users);
