#include "spillway/daemons.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "core/setup/daemon.h"
#include "core/setup/files.h"
#include "core/setup/process.h"
#include "spillway/parts.h"

enum role {
	SERVERS = 1,
	MOUNTS = 2,
};

struct pid_files {
	char **paths;
	size_t count;
};

static bool is_pid_file(const char *name, enum role roles)
{
	for (const struct part *part = parts; part->name; part++) {
		if (roles & SERVERS &&
		    !fnmatch(path_format("%s-*.pid", part->server).text, name, 0))
			return true;
		if (roles & MOUNTS && part->mounter &&
		    !fnmatch(path_format("mount-%s-*.pid", part->name).text, name, 0))
			return true;
	}
	return false;
}

static void release(struct pid_files *files)
{
	for (size_t i = 0; i < files->count; i++)
		free(files->paths[i]);
	free(files->paths);
}

static int add(struct pid_files *files, const char *path)
{
	char **paths = reallocarray(files->paths, files->count + 1, sizeof(*paths));

	if (!paths)
		return -ENOMEM;
	files->paths = paths;
	paths[files->count] = strdup(path);
	return paths[files->count++] ? 0 : -ENOMEM;
}

static int list(const char *directory, enum role roles, struct pid_files *files,
		struct problem *problem)
{
	struct path run_dir = path_format("%s/run", directory);
	DIR *listing = opendir(run_dir.text);
	const struct dirent *entry;
	int error = 0;

	if (!listing)
		return problem_set(problem, -errno, "cannot list %s: %m", run_dir.text);
	while (!error && (entry = readdir(listing)))
		if (is_pid_file(entry->d_name, roles))
			error = add(files, path_format("%s/%s", run_dir.text, entry->d_name).text);
	closedir(listing);
	return error ? problem_set(problem, error, "out of memory") : 0;
}

bool daemons_are_running(const char *directory)
{
	__attribute__((cleanup(release))) struct pid_files files = {0};

	if (list(directory, SERVERS | MOUNTS, &files, NULL))
		return false;
	for (size_t i = 0; i < files.count; i++)
		if (daemon_pid_file_holder(files.paths[i]))
			return true;
	return false;
}

int daemons_stop(const char *directory, size_t *stopped, struct problem *problem)
{
	__attribute__((cleanup(release))) struct pid_files servers = {0};
	__attribute__((cleanup(release))) struct pid_files mounts = {0};
	int error = list(directory, SERVERS, &servers, problem);

	if (!error)
		error = list(directory, MOUNTS, &mounts, problem);
	if (error)
		return error;
	/* A stopped server must go on, so that the mounts can hand over what they hold. */
	for (size_t i = 0; i < servers.count; i++)
		process_resume(servers.paths[i]);
	error = process_stop(mounts.paths, mounts.count, stopped, problem);
	return process_stop(servers.paths, servers.count, stopped, problem) ?: error;
}
