#include "spillway/cluster.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "core/setup/command.h"

struct path cluster_node_path(const char *directory, size_t node, const char *name)
{
	if (node == 0)
		return path_format("%s/%s", directory, name);
	return path_format("%s/node%zu/%s", directory, node, name);
}

struct path cluster_config_path(const char *directory, size_t node)
{
	return cluster_node_path(directory, node, "spillway.conf");
}

struct path cluster_store_path(const char *directory, const char *stores, size_t server)
{
	return path_format("%s/%s/%zu", directory, stores, server);
}

struct path cluster_no_mount_path(const struct config *config)
{
	return path_format("%s/" NO_MOUNT_FILE, config->cluster.run_dir);
}

static struct path lock_path(const char *directory)
{
	return path_format("%s/run/lock", directory);
}

/* A dangling symbolic link counts, since writing there would replace it. */
static bool exists(const char *path)
{
	struct stat status;

	return !lstat(path, &status);
}

size_t cluster_count_nodes(const char *directory)
{
	size_t count = 0;

	while (count < CLUSTER_MAX_NODES && exists(cluster_config_path(directory, count).text))
		count++;
	return count;
}

int cluster_check_config(const char *directory, const struct config *config,
			 struct problem *problem)
{
	struct path run_dir = path_format("%s/run", directory);

	if (!strcmp(config->cluster.run_dir, run_dir.text) ||
	    same_file(config->cluster.run_dir, run_dir.text))
		return 0;
	return problem_set(problem, -EEXIST,
			   "%s is another cluster's, with run_dir %s; choose another directory, or "
			   "correct its paths if it was moved",
			   config->path, config->cluster.run_dir);
}

int cluster_check_option(const char *command, const char *directory, const char *config)
{
	struct path own = cluster_config_path(directory, 0);

	if (!config || !strcmp(config, own.text) || same_file(config, own.text))
		return 0;
	return command_bad_usage(command, "the config is always %s, so leave out -c", own.text);
}

bool cluster_of_config(const struct config *config, struct path *directory)
{
	struct path run_dir = path_format("%s", config->cluster.run_dir);

	*directory = path_format("%s", dirname(run_dir.text));
	return same_file(config->path, cluster_config_path(directory->text, 0).text) &&
	       exists(lock_path(directory->text).text);
}

static int load_node(const char *directory, size_t node, struct config *config,
		     struct problem *problem)
{
	int error = config_load(cluster_config_path(directory, node).text, false, config, problem);

	if (!error)
		error = cluster_check_config(directory, config, problem);
	if (error)
		config_free(config);
	return error;
}

int cluster_load(struct cluster *cluster, struct problem *problem)
{
	size_t count = cluster_count_nodes(cluster->directory);

	for (size_t node = cluster->node_count; node < count; node++) {
		int error = load_node(cluster->directory, node, &cluster->nodes[node], problem);

		if (error)
			return error;
		cluster->node_count++;
	}
	return 0;
}

/* Before anything is written in a directory that has no lock yet. */
static int check_directory(const char *directory, bool create, struct problem *problem)
{
	struct config config;

	if (exists(cluster_config_path(directory, 0).text)) {
		int error = load_node(directory, 0, &config, problem);

		config_free(&config);
		return error;
	}
	if (!create)
		return problem_set(problem, -ENOENT,
				   "%s holds no cluster; name the directory that 'spillway up' was "
				   "given",
				   directory);
	return 0;
}

static int take_lock(struct cluster *cluster, struct problem *problem)
{
	struct path path = lock_path(cluster->directory);
	int error = make_directories(path_format("%s/run", cluster->directory).text, problem);

	if (error)
		return error;
	cluster->lock = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (cluster->lock < 0 || TEMP_FAILURE_RETRY(flock(cluster->lock, LOCK_EX)))
		return problem_set(problem, -errno, "cannot lock %s: %m; run this as its owner",
				   path.text);
	return 0;
}

int cluster_open(struct cluster *cluster, const char *directory, bool create,
		 struct problem *problem)
{
	int error = create ? make_directories(directory, problem) : 0;

	*cluster = (struct cluster){.lock = -1};
	if (error)
		return error;
	cluster->directory = realpath(path_format("%s/", directory).text, NULL);
	if (!cluster->directory)
		return problem_set(problem, -errno, "cannot use %s: %m; name a directory",
				   directory);
	if (!exists(lock_path(cluster->directory).text))
		error = check_directory(cluster->directory, create, problem);
	return error ? error : take_lock(cluster, problem);
}

void cluster_close(struct cluster *cluster)
{
	for (size_t node = 0; node < cluster->node_count; node++)
		config_free(&cluster->nodes[node]);
	if (cluster->lock >= 0)
		close(cluster->lock);
	free(cluster->directory);
}
