/* mount.lwfs: the mount of an export, which an operand or the config names. */
#include <errno.h>
#include <string.h>

#include "core/setup/nearest.h"
#include "lwfs/fuse/program.h"

static int take_config(const struct config *config, struct mount_source *source,
		       struct problem *problem)
{
	source->servers = &config->lwfs.service.servers;
	source->export = config->lwfs.export;
	if (source->servers->count && source->export)
		return 0;
	return problem_set(
		problem, -EINVAL,
		"%s: [lwfs] has no \"%s\"; add it, or give SERVERS:/EXPORT and a directory",
		config->path, source->servers->count ? "export" : "servers");
}

static int take_operand(char *operand, enum transport transport, struct mount_source *source,
			struct problem *problem)
{
	static struct hostlist servers;
	char *path = strstr(operand, ":/");

	source->servers = &servers;
	if (!path)
		return problem_set(problem, -EINVAL,
				   "\"%s\" names no export; write it as SERVERS:/EXPORT", operand);
	*path++ = '\0';
	for (char *end = path + strlen(path) - 1; end > path && *end == '/'; end--)
		*end = '\0';
	source->export = path;

	int error = hostlist_parse(operand, LWFS_DEFAULT_PORT, &servers, problem);

	if (!error)
		hostlist_set_transport(&servers, transport);
	return error;
}

static int find_export(const struct config *config, char *operand, struct mount_source *source,
		       struct problem *problem)
{
	int error = operand ? take_operand(operand, config->cluster.transport, source, problem)
			    : take_config(config, source, problem);

	if (!error)
		source->first = server_by_number(source->servers->count, config->cluster.node);
	return error;
}

int main(int argc, char **argv)
{
	static const struct mount_program lwfs = {
		.name = "mount.lwfs",
		.type = "lwfs",
		.operand = "SERVERS:/EXPORT",
		.summary = "Mount an LWFS export.",
		.service = lwfs_service,
		.find_source = find_export,
	};

	return mount_program_run(&lwfs, argc, argv);
}
