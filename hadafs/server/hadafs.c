#include "hadafs/server/hadafs.h"

#include <libgen.h>

#include "core/setup/log.h"
#include "core/setup/path.h"
#include "core/verbs/verbs.h"
#include "hadafs/server/bridge/bridge.h"
#include "hadafs/server/mesh/answers.h"
#include "hadafs/server/mesh/gossip.h"
#include "hadafs/server/mesh/upkeep.h"
#include "hadafs/server/mover/mover.h"
#include "hadafs/server/store/identity.h"
#include "lwfs/server/server.h"

/*
 * For this many seconds after a bridge has died, its clients' holds and locks remain. It is well
 * above the time in which a bridge connects again after a stall; see group_keep_alive().
 */
#define MESH_LEASE 10

static const struct limit_settings only_on_strangers = {.connections_per_user = UINT_MAX,
							.open_files_per_user = UINT_MAX};

int hadafs_check(const struct hadafs_settings *settings, struct problem *problem)
{
	struct path parent = path_format("%s", settings->store);
	int error = identity_check(settings, problem);

	if (error != -ENOENT)
		return error;
	if (access(settings->store, W_OK) == 0 ||
	    (errno == ENOENT && access(dirname(parent.text), W_OK) == 0))
		return 0;
	return problem_set(problem, -errno, "can't use %s: %m; check [hadafs] store",
			   settings->store);
}

static int join_mesh(const struct hadafs_settings *settings, struct bridge *bridge,
		     struct problem *problem)
{
	struct group *group = &bridge->group;
	struct server_settings mesh = {
		.key = group->key,
		.export = group->members[group->self].export,
		.lease = MESH_LEASE,
		.threads = settings->threads,
	};
	int error = group->directories ? transactions_load(group) : -ENOMEM;

	error = error ?: server_start(&mesh, &group->answers, &bridge->mesh);
	if (error)
		return problem_set(problem, error, "can't start: %s", strerror(-error));
	server_limit(bridge->mesh, &only_on_strangers);
	error = server_listen(bridge->mesh, &settings->mesh[group->self]);
	if (verbs_explain(error))
		return problem_set(problem, error, "can't listen for the mesh by verbs: %s",
				   verbs_explain(error));
	if (error)
		return problem_set(problem, error,
				   "can't listen for the group's other servers: %s; check [hadafs] "
				   "mesh, which is by default each server's port plus 1",
				   strerror(-error));
	error = upkeep_start(group, opens_follow_all);
	return error ? problem_set(problem, error, "can't start: %s", strerror(-error)) : 0;
}

int hadafs_open(const struct hadafs_settings *settings, struct backend **backend,
		struct problem *problem)
{
	struct bridge *bridge = calloc(1, sizeof(*bridge));

	if (!bridge)
		return problem_set(problem, -ENOMEM, "out of memory");

	int error = store_open(settings, &bridge->group.store, problem);

	if (error) {
		free(bridge);
		return error;
	}

	/* A lock that was lost with the last run may still cover someone's loan. */
	if (settings->pass_descriptors && !bridge->group.store.is_new)
		clock_sleep(LOAN_TIME);
	bridge->lends = settings->pass_descriptors;
	bridge->group.directories = directories_create();
	group_join(&bridge->group, settings);
	gossip_start(&bridge->group);
	answers_start(&bridge->group);
	bridge_start(bridge);
	error = mover_open(bridge, settings, problem) ?: join_mesh(settings, bridge, problem);
	if (error) {
		hadafs_close(&bridge->backend);
		return error;
	}
	mover_resume(bridge->group.mover);
	*backend = &bridge->backend;
	return 0;
}

const char *hadafs_export(struct backend *backend)
{
	return container_of(backend, struct bridge, backend)->export;
}

bool hadafs_is_outdated(struct backend *backend)
{
	struct bridge *bridge = container_of(backend, struct bridge, backend);

	return !bridge_serves(bridge, group_map(&bridge->group));
}

void hadafs_interrupt(struct backend *backend)
{
	struct bridge *bridge = container_of(backend, struct bridge, backend);

	loans_call_in(bridge);
	bridge->group.stopping = true;
}

void hadafs_close(struct backend *backend)
{
	struct bridge *bridge = container_of(backend, struct bridge, backend);
	struct group *group = &bridge->group;

	hadafs_interrupt(backend);
	mover_stop(group->mover);
	upkeep_stop(group);
	if (bridge->mesh && server_stop(bridge->mesh)) {
		log_error("stopping, though a request of another server is stuck in the store");
		_exit(EXIT_FAILURE);
	}
	mover_close(group->mover);
	transactions_free(group);
	group_leave(group);
	store_close(&group->store);
	free(group->upkeep);
	free(group->progress);
	free(group->directories);
	free(bridge);
}
