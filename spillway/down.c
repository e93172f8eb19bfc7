/* spillway down. It needs no server, no mount process and no valid config. */
#include <errno.h>
#include <signal.h>

#include "core/setup/output.h"
#include "core/setup/unmount.h"
#include "rofs/node/mounts.h"
#include "spillway/arguments.h"
#include "spillway/cluster.h"
#include "spillway/commands.h"
#include "spillway/daemons.h"
#include "spillway/parts.h"
#include "spillway/preload.h"

static const struct syntax syntax = {
	.command = "spillway down",
	.help = "Usage: spillway down DIR\n"
		"Unmounts and stops the cluster that 'spillway up DIR' started, even if parts of "
		"it\n"
		"are dead, stopped or busy. Its data and config stay.\n",
	.options = (const struct option[]){COMMON_OPTIONS},
	.operands = OPERANDS_DIRECTORY,
};

/* A mount process unmounts as it ends, so this finds only what a killed one has left. */
static int unmount_node(const char *directory, size_t node, struct problem *problem)
{
	struct config config;
	bool configured =
		!config_load(cluster_config_path(directory, node).text, false, &config, NULL) &&
		!cluster_check_config(directory, &config, NULL);
	int error = 0;

	for (const struct part *part = parts; part->name; part++) {
		if (!part->mounter)
			continue;
		struct path usual = cluster_node_path(directory, node, part->name);
		const char *chosen = configured ? part->service(&config)->mount : NULL;

		error = unmount(usual.text, part->mount_type, problem) ?: error;
		if (chosen)
			error = unmount(chosen, part->mount_type, problem) ?: error;
	}
	config_free(&config);
	return error;
}

static int take_down(const char *directory, struct problem *problem)
{
	size_t node_count = max(cluster_count_nodes(directory), (size_t)1);
	size_t stopped = 0;
	int image_error =
		mounts_release_all(path_format("%s/run", directory).text, &stopped, problem);
	int error = daemons_stop(directory, &stopped, problem);
	bool one_is_stuck = error == -EBUSY;

	if (one_is_stuck)
		error = 0;
	for (size_t node = 0; node < node_count; node++)
		error = unmount_node(directory, node, problem) ?: error;
	if (one_is_stuck) /* unmounting may have set it free */
		error = daemons_stop(directory, &stopped, problem) ?: error;
	error = error ?: image_error;
	if (!error)
		print_line("The cluster in %s %s. Its data is kept.", directory,
			   stopped ? "is down" : "was not running");
	return error;
}

int command_down(int argc, char **argv, const char *config)
{
	struct arguments arguments = {.config = config};
	struct cluster cluster;
	struct problem problem;

	if (!arguments_parse(&syntax, argc, argv, NULL, &arguments))
		return arguments.status;
	if (cluster_check_option(syntax.command, arguments.operands[0], arguments.config))
		return EXIT_USAGE;
	signal(SIGCHLD, SIG_DFL); /* if it came ignored, no child could be waited for */
	int error = cluster_open(&cluster, arguments.operands[0], false, &problem);

	if (!error)
		error = preload_remove(&problem);
	if (!error)
		error = take_down(cluster.directory, &problem);
	cluster_close(&cluster);
	return error ? command_fail(&problem) : command_finish(EXIT_SUCCESS);
}
