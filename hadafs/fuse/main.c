/* mount.hadafs: the mount of a group, through the nearest of its servers. */
#include <errno.h>

#include "core/setup/nearest.h"
#include "lwfs/fuse/program.h"

static int find_group(const struct config *config, char *operand, struct mount_source *source,
		      struct problem *problem)
{
	const struct hadafs_config *hadafs = &config->hadafs;
	const char *path = config->path ?: CONFIG_DEFAULT_PATH;

	if (!hadafs->service.servers.count)
		return problem_set(problem, -EINVAL,
				   "%s: [hadafs] has no \"servers\"; add it, or name the group's "
				   "config with -o config=FILE",
				   path);
	source->servers = &hadafs->service.servers;
	source->first = server_nearest(source->servers, config->cluster.node);
	source->export = operand ?: hadafs->group;
	source->lender = hadafs->pass_descriptors ? "hadafsd" : NULL;
	return 0;
}

int main(int argc, char **argv)
{
	static const struct mount_program hadafs = {
		.name = "mount.hadafs",
		.type = "hadafs",
		.operand = "GROUP",
		.summary = "Mount a HADAFS group.",
		.has_async = true,
		.is_known_by_export = true,
		.service = hadafs_service,
		.find_source = find_group,
	};

	return mount_program_run(&hadafs, argc, argv);
}
