#include <errno.h>

#include "core/ticket.h"
#include "lwfs/server/sharing/internal.h"

int sharing_check(const struct server_role *role, struct problem *problem)
{
	AUTO_RULES struct rules rules = {0};

	return book_read(role, &rules, problem);
}

static int prepare(struct sharing *sharing, const struct server_role *role, unsigned threads,
		   struct problem *problem)
{
	const struct config *config = &role->config;
	size_t servers =
		lwfs_service(config)->servers.count + hadafs_service(config)->servers.count;
	int error = sharing->chair ? throttle_create(threads, (unsigned)servers, &sharing->throttle)
				   : -ENOMEM;

	if (error)
		return problem_set(problem, error, "can't start: %s", strerror(-error));
	return book_open(&sharing->book, role, sharing->throttle, problem);
}

int sharing_open(const struct server_role *role, const struct service_config *service,
		 struct backend *backend, struct sharing **result, struct problem *problem)
{
	if (service->servers.count > SERVER_SET_MAX)
		return problem_set(problem, -EINVAL,
				   "%s lists %zu servers in [%s]; it may have at most %d",
				   role->config.path, service->servers.count, role->kind.section,
				   SERVER_SET_MAX);

	struct sharing *sharing = malloc(sizeof(*sharing));

	if (!sharing)
		return problem_set(problem, -ENOMEM, "out of memory");
	*sharing = (struct sharing){
		.config = &role->config,
		.service = service == lwfs_service(&role->config) ? SERVICE_LWFS : SERVICE_HADAFS,
		.index = (unsigned)role->index,
		.own = {.uid = geteuid(), .gid = getegid()},
		.backend = backend,
		.chair = chair_create(),
	};
	key_derive(&role->key, "sharing", &sharing->key);

	int error = prepare(sharing, role, service->threads, problem);

	if (error)
		sharing_close(sharing);
	else
		*result = sharing;
	return error;
}

void sharing_close(struct sharing *sharing)
{
	book_close(&sharing->book);
	if (sharing->throttle)
		throttle_destroy(sharing->throttle);
	if (sharing->chair)
		chair_destroy(sharing->chair);
	free(sharing);
}

struct throttle *sharing_throttle(const struct sharing *sharing)
{
	return sharing->throttle;
}

uint32_t sharing_ailments(const struct sharing *sharing)
{
	return sharing->ailments;
}

void sharing_hear(struct sharing *sharing, const struct report *report, struct verdict *verdict)
{
	chair_hear(sharing->chair, report, clock_now(), verdict);
	verdict->digest = sharing->book.digest;
	if (!sharing->config->cluster.avoid_unhealthy)
		verdict->ailing = (struct server_set){0};
}

void sharing_put_rules(struct sharing *sharing, struct wire *wire)
{
	LOCKED(&sharing->book.mutex);
	rules_put(wire, &sharing->book.rules);
}
