/* Who a request runs as. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Of a user with more supplementary groups, only the first this many count. */
#define CREDENTIAL_GROUPS_MAX 1024

/* The uid and gid that root is squashed to. */
#define NOBODY 65534

struct credential {
	uid_t uid;
	gid_t gid;
	uint32_t group_count;
	gid_t groups[CREDENTIAL_GROUPS_MAX];
};

bool credential_equal(const struct credential *a, const struct credential *b);

/* Puts nobody in the place of root, as user and as group. */
void credential_squash_root(struct credential *credential);

/* This thread's effective ids. */
int credential_of_self(struct credential *credential);

/* umask(2) can't tell it without changing it for other threads. Negative if /proc can't. */
long umask_peek(void);

/* The same, with umask(2) as the last resort. */
mode_t umask_of_self(void);

/* Whether it has these ids and this thread's groups. It uses little stack. */
bool credential_is_own(const struct credential *credential, uid_t uid, gid_t gid);

/* Those that the kernel recorded when the other end of a Unix socket connected. */
int credential_of_peer(int socket, struct credential *credential);

/*
 * Makes this thread, and no other, act as `credential`, with no capability left unless that is
 * root. The process must have been started by root.
 */
int credential_assume(const struct credential *credential);
