/*
 * exec and posix_spawn. The kernel can load nothing from a volume, so a script there is given to
 * its interpreter by name, and any other program is refused. This runs in vfork children too, so it
 * has only the stack.
 */
#include <spawn.h>
#include <stdarg.h>

#include "libio/unmounted/texts.h"
#include "libio/usage.h"
#include "libio/wrap/routes.h"
#include "libio/wrap/spawning.h"

/* As the kernel has them. */
#define FIRST_LINE_MAX 256
#define INTERPRETERS_MAX 4

struct spawn {
	pid_t *pid;
	const posix_spawn_file_actions_t *actions;
	const posix_spawnattr_t *attributes;
};

struct launch {
	char *const *environment;
	bool searches;
	const struct spawn *spawn; /* NULL for exec */
};

static int run(const struct launch *launch, const char *path, char *const arguments[]);

static int read_first_line(struct route *route, char line[FIRST_LINE_MAX])
{
	struct iovec part = {line, FIRST_LINE_MAX - 1};
	int error = unmounted_access(route, AT_EACCESS, X_OK);
	int fd = error ?: unmounted_open(route, O_RDONLY | O_CLOEXEC, 0);

	if (fd < 0)
		return fd;

	ssize_t size = unmounted_transfer(&(struct transfer){fd, &part, 1, 0}, false, 0);

	close(fd);
	if (size < 0)
		return size == -EISDIR ? -EACCES : (int)size;
	line[size] = '\0';
	return 0;
}

static int launch_file(const struct launch *launch, const char *path, char *const arguments[],
		       int depth);

static int interpret(const struct launch *launch, const struct shebang *shebang, const char *path,
		     char *const arguments[], int depth)
{
	char *const *rest = arguments && *arguments ? arguments + 1 : (char *[]){NULL};
	size_t count = 0, used = 0;

	while (rest[count])
		count++;

	char *longer[count + 4];
	struct launch exact = {launch->environment, false, launch->spawn};

	longer[used++] = shebang->interpreter;
	if (shebang->option)
		longer[used++] = shebang->option;
	longer[used++] = (char *)path;
	memcpy(longer + used, rest, (count + 1) * sizeof(*rest));
	return depth == INTERPRETERS_MAX ? -ELOOP
					 : launch_file(&exact, longer[0], longer, depth + 1);
}

static int launch_file(const struct launch *launch, const char *path, char *const arguments[],
		       int depth)
{
	ROUTE(route, AT_FDCWD, path);
	char line[FIRST_LINE_MAX];
	struct shebang shebang;
	int error = read_first_line(&route, line);

	if (error == TO_KERNEL)
		return run(launch, route.path, arguments);
	error = error ?: shebang_read(line, &shebang);
	if (error == -ENOEXEC && launch->searches && !launch->spawn)
		return interpret(launch, &(struct shebang){"/bin/sh", NULL}, path, arguments,
				 depth);
	return error ?: interpret(launch, &shebang, path, arguments, depth);
}

/* Fills in `found` if the first program of that name in $PATH needs LIBIO to be reached. */
static bool search(const char *name, char found[PATH_MAX])
{
	for (const char *at = getenv("PATH"); at;
	     at = strchr(at, ':') ? strchr(at, ':') + 1 : NULL) {
		size_t length = strcspn(at, ":");
		ROUTE(route, AT_FDCWD, found);

		if (length + strlen(name) + 3 > PATH_MAX)
			continue;
		stpcpy(stpcpy(mempcpy(found, at, length), length ? "/" : "./"), name);

		int error = unmounted_access(&route, AT_EACCESS, X_OK);

		if (!error ||
		    (error == TO_KERNEL && !KERNEL(faccessat, AT_FDCWD, route.path, X_OK)))
			return !error || route.detour;
	}
	return false;
}

static __attribute__((noinline)) int launch_any(const struct launch *launch, const char *path,
						char *const arguments[])
{
	char found[PATH_MAX];

	if (!launch->searches || !path || strchr(path, '/'))
		return launch_file(launch, path, arguments, 0);
	return *path && search(path, found) ? launch_file(launch, found, arguments, 0)
					    : run(launch, path, arguments);
}

#define EXECUTOR(name, parameters, environment, searches, real_arguments)                          \
	WRAPPER(int, name, UNWRAP parameters)                                                      \
	{                                                                                          \
		struct launch launch = {environment, searches, NULL};                              \
		usage_send_all();                                                                  \
		return OR_ELSE(UNMOUNTED(launch_any(&launch, path, arguments)),                    \
			       NEXT(name)(UNWRAP real_arguments));                                 \
	}

EXECUTOR(execv, (const char *path, char *const arguments[]), environ, false, (path, arguments))
EXECUTOR(execvp, (const char *path, char *const arguments[]), environ, true, (path, arguments))
EXECUTOR(execve, (const char *path, char *const arguments[], char *const variables[]), variables,
	 false, (path, arguments, variables))
EXECUTOR(execvpe, (const char *path, char *const arguments[], char *const variables[]), variables,
	 true, (path, arguments, variables))

#define LISTING_EXECUTOR(name, call)                                                               \
	WRAPPER(int, name, const char *path, const char *first, ...)                               \
	{                                                                                          \
		size_t count = 1;                                                                  \
		va_list list;                                                                      \
		va_start(list, first);                                                             \
		for (const char *each = first; each; each = va_arg(list, const char *))            \
			count++;                                                                   \
		va_end(list);                                                                      \
		char *arguments[count];                                                            \
		arguments[0] = (char *)first;                                                      \
		va_start(list, first);                                                             \
		for (size_t i = 1; i < count; i++)                                                 \
			arguments[i] = va_arg(list, char *);                                       \
		int result = (call);                                                               \
		va_end(list);                                                                      \
		return result;                                                                     \
	}

LISTING_EXECUTOR(execl, execv(path, arguments))
LISTING_EXECUTOR(execlp, execvp(path, arguments))
LISTING_EXECUTOR(execle, execve(path, arguments, va_arg(list, char **)))

#define SPAWNER(name, searches)                                                                    \
	WRAPPER(int, name, pid_t *pid, const char *path,                                           \
		const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,    \
		char *const arguments[], char *const variables[])                                  \
	{                                                                                          \
		struct spawn spawn = {pid, actions, attributes};                                   \
		if (!has_volumes)                                                                  \
			return NEXT(name)(pid, path, actions, attributes, arguments, variables);   \
		return -launch_any(&(struct launch){variables, searches, &spawn}, path,            \
				   arguments);                                                     \
	}

SPAWNER(posix_spawn, false)
SPAWNER(posix_spawnp, true)

static int run(const struct launch *launch, const char *path, char *const arguments[])
{
	const struct spawn *spawn = launch->spawn;

	if (spawn) {
		int error = spawn_prepare(spawn->actions);

		error = error
				?: -(launch->searches ? NEXT(posix_spawnp) : NEXT(posix_spawn))(
					   spawn->pid, path, spawn->actions, spawn->attributes,
					   arguments, launch->environment);
		spawn_finish(spawn->actions);
		return error;
	}
	unmounted_before_exec(true);
	(launch->searches ? NEXT(execvpe) : NEXT(execve))(path, arguments, launch->environment);
	unmounted_before_exec(false);
	return -errno;
}
