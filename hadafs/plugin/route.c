#include "hadafs/plugin/route.h"

#include <errno.h>
#include <string.h>

#include "core/setup/config.h"

#define LINKS_MAX 40

static struct path mount;      /* as the config has it; empty if it has none */
static struct path real_mount; /* with no link on the way */

/* The mount point itself is left alone: a dead mount would block. */
static void resolve_mount(void)
{
	const char *name = strrchr(mount.text, '/');
	struct path parent = path_format("%.*s/", (int)(name - mount.text), mount.text);
	AUTO_FREE char *real = realpath(parent.text, NULL);

	real_mount = real && real[1] ? path_format("%s%s", real, name) : mount;
}

static void read_config(void)
{
	struct problem problem;
	struct config config;

	if (config_load(NULL, true, &config, &problem)) {
		dprintf(STDERR_FILENO, "hadafs: the plugins are off: %s\n", problem.text);
		return;
	}
	if (hadafs_service(&config)->mount) {
		mount = path_format("%s", hadafs_service(&config)->mount);
		resolve_mount();
	}
	config_free(&config);
}

static bool is_below(const char *directory, const char *path, struct path *inside)
{
	if (!path_is_within(path, directory))
		return false;
	*inside = path_format("%s%s", mount.text, path + strlen(directory));
	return true;
}

/* Makes `path` start with where its first link or ".." leads. Returns false if it has neither. */
static bool take_detour(struct path *path)
{
	char target[PATH_MAX];

	for (const char *slash = path->text; *slash;) {
		const char *end = strchrnul(slash + 1, '/');
		int before = (int)(slash - path->text);
		struct path part = path_format("%.*s", (int)(end - path->text), path->text);

		if (strcmp(part.text + before, "/..") == 0) {
			const char *above = memrchr(part.text, '/', before) ?: part.text;

			*path = path_format("%.*s/%s", (int)(above - part.text), part.text, end);
			return true;
		}

		ssize_t length = readlink(part.text, target, sizeof(target));

		if (length > 0) {
			*path = path_format("%.*s/%.*s%s", target[0] == '/' ? 0 : before, part.text,
					    (int)length, target, end);
			return true;
		}
		if (errno != EINVAL)
			return false;
		slash = end;
	}
	return false;
}

static bool follow(struct path path, struct path *inside)
{
	for (int detours = 0; detours < 2 * LINKS_MAX && strlen(path.text) < PATH_MAX; detours++) {
		AUTO_FREE char *tidy = path_absolute(NULL, path.text);

		if (!tidy || strlen(tidy) >= PATH_MAX)
			return false;
		if (is_below(mount.text, tidy, inside) || is_below(real_mount.text, tidy, inside))
			return true;
		path = path_format("%s", tidy);
		if (!take_detour(&path))
			return false;
	}
	return false;
}

bool route_to_hadafs(const char *path, struct path *inside)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int saved = errno;

	pthread_once(&once, read_config);

	/* Tidying would turn "name/", which no file can have, into a name that one can. */
	bool names_a_file = path && path[0] && path[strlen(path) - 1] != '/';
	bool enters = mount.text[0] && names_a_file && follow(path_format("%s", path), inside);

	errno = saved;
	return enters;
}
