#include "rofs/server/source.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

/* Any thread may follow /proc/self/fd to what this process has open for other users. */
static int open_directory(const char *path)
{
	struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
			       .resolve = RESOLVE_NO_MAGICLINKS};

	return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
}

int source_find(struct visit *visit, const char *sources, const char *asked, struct tree *tree)
{
	long index = visit->server->role->index;
	char resolved[PATH_MAX];

	if (!*sources || !realpath(sources, resolved))
		return problem_set(&visit->problem, -ENOENT,
				   "rofsd-%ld has no directory to build from; check [rofs] sources",
				   index);
	tree->directory = open_directory(asked);
	if (tree->directory < 0 || readlink(path_format("/proc/self/fd/%d", tree->directory).text,
					    tree->top, sizeof(tree->top) - 1) < 0)
		return problem_set(
			&visit->problem, -errno,
			"rofsd-%ld cannot use %s: %m; name a directory on the global file "
			"system",
			index, asked);
	if (!path_is_within(tree->top, resolved))
		return problem_set(&visit->problem, -EACCES,
				   "%s is not under %s, which images are built from; copy it there",
				   asked, sources);
	return 0;
}

int source_confine(struct visit *visit, const char *sources, struct tree *tree)
{
	struct mount_attr rules = {.attr_set = MOUNT_ATTR_NOSYMFOLLOW | MOUNT_ATTR_NODEV};
	const unsigned whole = AT_EMPTY_PATH | AT_RECURSIVE;

	if (visit->server->self.uid != 0 || strcmp(sources, "/") == 0)
		return 0;

	AUTO_CLOSE int copy = (int)syscall(SYS_open_tree, tree->directory, "",
					   whole | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

	if (copy < 0 || syscall(SYS_mount_setattr, copy, "", whole, &rules, sizeof(rules)) < 0)
		return problem_set(
			&visit->problem, -errno,
			"rofsd-%ld cannot confine a build to %s: %m; let it make mounts, "
			"or set [rofs] sources = /",
			visit->server->role->index, tree->top);
	close(tree->directory);
	tree->directory = take_fd(&copy);
	return 0;
}
