/*
 * An action that opens a file on a volume becomes one that copies a reserved descriptor. The parent
 * puts the file on that number for the time of each spawn.
 */
#include "libio/wrap/spawning.h"

#include <utlist.h>

#include "libio/wrap/routes.h"

/* Above the numbers that a program's other actions are likely to name. */
#define FIRST_RESERVED 128

struct deferred {
	const posix_spawn_file_actions_t *actions;
	int reserved;
	int flags;
	mode_t mode;
	struct deferred *next;
	char path[];
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct deferred *_Atomic any; /* the list's head, for a look without the mutex */
static struct deferred *all;

/* Takes over `fd`. */
static int put_on(int number, int fd)
{
	int error = fd < 0 || dup3(fd, number, O_CLOEXEC) < 0 ? -errno : 0;

	close_at_exit(&fd);
	return error;
}

int spawn_prepare(const posix_spawn_file_actions_t *actions)
{
	int error = 0;

	if (!any)
		return 0;

	LOCKED(&mutex);
	for (struct deferred *each = all; each && !error; each = each->next)
		if (each->actions == actions)
			error = put_on(each->reserved,
				       open(each->path, each->flags | O_CLOEXEC, each->mode));
	return error;
}

void spawn_finish(const posix_spawn_file_actions_t *actions)
{
	if (!any)
		return;

	LOCKED(&mutex);
	for (struct deferred *each = all; each; each = each->next)
		if (each->actions == actions)
			put_on(each->reserved, open("/", O_PATH | O_CLOEXEC));
}

static int defer(posix_spawn_file_actions_t *actions, int number, const char *path, int flags,
		 mode_t mode)
{
	AUTO_CLOSE int filler = open("/", O_PATH | O_CLOEXEC);
	AUTO_CLOSE int reserved = fcntl(filler, F_DUPFD_CLOEXEC, FIRST_RESERVED);
	int error =
		reserved < 0 ? EMFILE : posix_spawn_file_actions_adddup2(actions, reserved, number);
	struct deferred *deferred = error ? NULL : malloc(sizeof(*deferred) + strlen(path) + 1);

	if (!deferred)
		return error ?: ENOMEM;
	*deferred = (struct deferred){actions, take_fd(&reserved), flags, mode, NULL};
	stpcpy(deferred->path, path);

	LOCKED(&mutex);
	LL_APPEND(all, deferred);
	any = all;
	return 0;
}

WRAPPER(int, posix_spawn_file_actions_addopen, posix_spawn_file_actions_t *actions, int number,
	const char *path, int flags, mode_t mode)
{
	ROUTE(route, AT_FDCWD, path);

	if (UNMOUNTED(unmounted_access(&route, AT_EACCESS, F_OK)) != TO_KERNEL)
		return defer(actions, number, path, flags, mode);
	return NEXT(posix_spawn_file_actions_addopen)(actions, number, route.path, flags, mode);
}

static void forget_actions(const posix_spawn_file_actions_t *actions)
{
	LOCKED(&mutex);
	for (struct deferred **place = &all; *place;) {
		struct deferred *each = *place;

		if (each->actions != actions) {
			place = &each->next;
			continue;
		}
		*place = each->next;
		close(each->reserved);
		free(each);
	}
	any = all;
}

WRAPPER(int, posix_spawn_file_actions_destroy, posix_spawn_file_actions_t *actions)
{
	if (any)
		forget_actions(actions);
	return NEXT(posix_spawn_file_actions_destroy)(actions);
}
