/* Calls that change or end the process. */
#include <grp.h>
#include <sched.h>

#include "libio/life.h"
#include "libio/unmounted/unmounted.h"
#include "libio/wrap/next.h"

/* A process that gives up its rights must not keep connections that were made with them. */
#define THEN_RESET(name, parameters, arguments)                                                    \
	WRAPPER(int, name, UNWRAP parameters)                                                      \
	{                                                                                          \
		int result = NEXT(name)(UNWRAP arguments);                                         \
		if (result == 0)                                                                   \
			calls_reset();                                                             \
		unmounted_reconnect();                                                             \
		return result;                                                                     \
	}

THEN_RESET(setuid, (uid_t uid), (uid))
THEN_RESET(seteuid, (uid_t uid), (uid))
THEN_RESET(setreuid, (uid_t real, uid_t effective), (real, effective))
THEN_RESET(setresuid, (uid_t real, uid_t effective, uid_t saved), (real, effective, saved))
THEN_RESET(setgid, (gid_t gid), (gid))
THEN_RESET(setegid, (gid_t gid), (gid))
THEN_RESET(setregid, (gid_t real, gid_t effective), (real, effective))
THEN_RESET(setresgid, (gid_t real, gid_t effective, gid_t saved), (real, effective, saved))
THEN_RESET(setgroups, (size_t count, const gid_t *groups), (count, groups))
THEN_RESET(initgroups, (const char *user, gid_t gid), (user, gid))
THEN_RESET(unshare, (int flags), (flags))
THEN_RESET(setns, (int fd, int kind), (fd, kind))

#define ENDER(name)                                                                                \
	WRAPPER(void, name, int status)                                                            \
	{                                                                                          \
		unmounted_end();                                                                   \
		life_end();                                                                        \
		NEXT(name)(status);                                                                \
		__builtin_unreachable();                                                           \
	}

ENDER(_exit)
ENDER(_Exit)
