#include "core/credential.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "core/pages.h"
#include "core/util.h"

#define ALL_GROUPS_SIZE (NGROUPS_MAX * sizeof(gid_t))

bool credential_equal(const struct credential *a, const struct credential *b)
{
	return a->uid == b->uid && a->gid == b->gid && a->group_count == b->group_count &&
	       memcmp(a->groups, b->groups, a->group_count * sizeof(gid_t)) == 0;
}

void credential_squash_root(struct credential *credential)
{
	if (credential->uid == 0) {
		credential->uid = NOBODY;
		credential->gid = NOBODY;
		credential->group_count = 0;
	}
	if (credential->gid == 0)
		credential->gid = NOBODY;
	for (uint32_t i = 0; i < credential->group_count; i++)
		if (credential->groups[i] == 0)
			credential->groups[i] = NOBODY;
}

/* The groups of the socket's peer, or with -1 of this thread. Returns their number. */
static int list_groups(int socket, gid_t *groups, int room)
{
	socklen_t size = (socklen_t)room * sizeof(gid_t);

	if (socket < 0)
		return getgroups(room, groups);
	if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
		return -1;
	return (int)(size / sizeof(gid_t));
}

static int fill_groups(int socket, struct credential *credential)
{
	int count = list_groups(socket, credential->groups, CREDENTIAL_GROUPS_MAX);

	if (count < 0) {
		/* The kernel gives all of them or none. */
		gid_t *all = pages_alloc(ALL_GROUPS_SIZE);

		count = all ? list_groups(socket, all, NGROUPS_MAX) : -1;
		if (count >= 0)
			memcpy(credential->groups, all, sizeof(credential->groups));
		pages_free(all, ALL_GROUPS_SIZE);
	}
	if (count < 0)
		return -errno;
	credential->group_count = (uint32_t)min(count, CREDENTIAL_GROUPS_MAX);
	return 0;
}

int credential_of_self(struct credential *credential)
{
	credential->uid = geteuid();
	credential->gid = getegid();
	return fill_groups(-1, credential);
}

bool credential_is_own(const struct credential *credential, uid_t uid, gid_t gid)
{
	int count = (int)credential->group_count;
	gid_t groups[count + 1];

	return credential->uid == uid && credential->gid == gid &&
	       getgroups(count + 1, groups) == count &&
	       memcmp(groups, credential->groups, (size_t)count * sizeof(gid_t)) == 0;
}

int credential_of_peer(int socket, struct credential *credential)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
		return -errno;
	if (peer.uid == (uid_t)-1) /* not a Unix socket */
		return -EOPNOTSUPP;
	credential->uid = peer.uid;
	credential->gid = peer.gid;
	return fill_groups(socket, credential);
}

/*
 * These are raw system calls, since libc's change every thread. setfsuid would be cheaper, but it
 * leaves CAP_SYS_ADMIN. The real and saved ids stay root's, so the user can't signal the server.
 */
int credential_assume(const struct credential *credential)
{
	static __thread struct credential current;
	static __thread bool known;

	if (known && credential_equal(&current, credential))
		return 0;
	known = false;
	if (syscall(SYS_setresuid, -1, 0, -1) < 0 ||
	    syscall(SYS_setgroups, credential->group_count, credential->groups) < 0 ||
	    syscall(SYS_setresgid, -1, credential->gid, -1) < 0 ||
	    syscall(SYS_setresuid, -1, credential->uid, -1) < 0)
		return -errno;
	current = *credential;
	known = true;
	return 0;
}

/* These are raw system calls, which LIBIO's wrappers do not see. */
long umask_peek(void)
{
	static const char label[] = "\nUmask:";
	long fd = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
	char text[256] = "";

	if (fd < 0)
		return -errno;
	syscall(SYS_read, fd, text, sizeof(text) - 1);
	syscall(SYS_close, fd);

	const char *found = strstr(text, label);

	return found ? strtol(found + strlen(label), NULL, 8) : -ENODATA;
}

mode_t umask_of_self(void)
{
	long known = umask_peek();

	if (known >= 0)
		return (mode_t)known;

	mode_t mask = umask(077);

	umask(mask);
	return mask;
}
