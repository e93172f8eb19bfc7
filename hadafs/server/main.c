/* hadafsd: the server loop in front of one member of a HADAFS group. */
#include <assert.h>
#include <errno.h>

#include "core/setup/resolve.h"
#include "hadafs/server/hadafs.h"
#include "lwfs/server/program.h"

static_assert(CONFIG_GROUP_MAX == GROUP_NAME_MAX, "the config must refuse what a store can't hold");

static const char *group_of(const struct config *config)
{
	return config->hadafs.group;
}

/* Unless the mesh has hosts of its own, a member listens for it where it does for clients. */
static struct host mesh_host(const struct server_role *role, size_t member)
{
	const struct hadafs_config *hadafs = &role->config.hadafs;
	struct host host = hadafs_mesh_host(hadafs, member);

	if (member == (size_t)role->index && !hadafs->mesh.count)
		memcpy(host.name, hadafs->service.server[member].listen.name, sizeof(host.name));
	return host;
}

static struct address mesh[GROUP_MEMBERS_MAX];

static unsigned recount(const struct hadafs_settings *settings, unsigned count)
{
	struct config config;

	if (config_load(settings->config, false, &config, NULL))
		return count;
	for (; count < min(config.hadafs.service.servers.count, (size_t)GROUP_MEMBERS_MAX);
	     count++) {
		struct host host = hadafs_mesh_host(&config.hadafs, count);

		if (host_resolve(&host, &mesh[count], NULL))
			break;
	}
	config_free(&config);
	return count;
}

static int describe(const struct server_role *role, struct hadafs_settings *settings,
		    struct problem *problem)
{
	const struct hadafs_config *hadafs = &role->config.hadafs;
	int error = 0;

	*settings = (struct hadafs_settings){
		.group = hadafs->group,
		.store = hadafs->service.server[role->index].store,
		.number = (unsigned)role->index,
		.count = (unsigned)hadafs->service.servers.count,
		.mesh = mesh,
		.recount = recount,
		.config = role->config.path,
		.key = role->key,
		.patience = hadafs->patience,
		.lease = role->config.cluster.lease,
		.failover = role->config.cluster.failover,
		.threads = hadafs->service.threads,
		.global = role->config.lwfs.export,
		.global_squashes_root = role->config.lwfs.service.root_squash,
		.global_is_read_only = role->config.lwfs.read_only,
		.pass_descriptors = hadafs->pass_descriptors,
	};
	if (!settings->store)
		return problem_set(problem, -EINVAL, "%s: [hadafs] has no \"store\"; add it",
				   role->config.path);
	if (settings->count > GROUP_MEMBERS_MAX)
		return problem_set(problem, -EINVAL,
				   "%s lists %u servers in [hadafs]; it may have at most %d",
				   role->config.path, settings->count, GROUP_MEMBERS_MAX);
	for (size_t i = 0; !error && i < settings->count; i++) {
		struct host host = mesh_host(role, i);

		error = host_resolve(&host, &mesh[i], problem);
	}
	return error;
}

static int check_member(const struct server_role *role, struct problem *problem)
{
	struct hadafs_settings settings;

	return describe(role, &settings, problem) ?: hadafs_check(&settings, problem);
}

static struct hadafs_settings running; /* for as long as the member lives */

static int open_member(const struct server_role *role, struct backend **bridge,
		       struct problem *problem)
{
	return describe(role, &running, problem) ?: hadafs_open(&running, bridge, problem);
}

static void configure(UNUSED struct backend *bridge, const struct config *config)
{
	running.global_squashes_root = config->lwfs.service.root_squash;
	running.global_is_read_only = config->lwfs.read_only;
}

int main(int argc, char **argv)
{
	static const struct server_program hadafsd = {
		.name = "hadafsd",
		.section = "hadafs",
		.summary =
			"Keep a share of a HADAFS group's files, and be a bridge to all of them.",
		.served = "store",
		.service = hadafs_service,
		.export = group_of,
		.check = check_member,
		.open = open_member,
		.configure = configure,
		.export_of = hadafs_export,
		.is_outdated = hadafs_is_outdated,
		.interrupt = hadafs_interrupt,
		.close = hadafs_close,
	};

	return server_program_run(&hadafsd, argc, argv);
}
