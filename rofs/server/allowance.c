#include "rofs/server/allowance.h"

#include <errno.h>
#include <utlist.h>

#include "core/setup/size.h"

int berth_take(struct visit *visit, struct berth *berth)
{
	struct server *server = visit->server;
	unsigned all = 0, own = 0;

	LOCKED(&server->lock);
	for (const struct berth *each = server->berths; each; each = each->next) {
		all++;
		own += each->uid == visit->who.uid;
	}
	if (own >= BUILDS_PER_USER && !visit_is_administrator(visit))
		return problem_set(&visit->problem, -EBUSY,
				   "you have %u builds under way on rofsd-%ld; wait for one to end",
				   own, server->role->index);
	if (all >= server->policy.builds)
		return problem_set(
			&visit->problem, -EBUSY,
			"rofsd-%ld runs as many builds as [rofs] builds allows; try later",
			server->role->index);
	*berth = (struct berth){.server = server, .uid = visit->who.uid};
	LL_PREPEND(server->berths, berth);
	return 0;
}

void berth_leave(struct berth *berth)
{
	if (!berth->server)
		return;

	LOCKED(&berth->server->lock);
	LL_DELETE(berth->server->berths, berth);
}

int allowance_exceeded(struct visit *visit)
{
	return problem_set(&visit->problem, -EDQUOT,
			   "your images would take more than the %s of [rofs] space_per_user; "
			   "free some with 'rofs remove'",
			   size_label(server_policy(visit->server).space_per_user).text);
}

int allowance_left(struct visit *visit, uint64_t *room)
{
	struct policy policy = server_policy(visit->server);
	uint64_t images = 0, bytes = 0;
	size_t count;

	*room = UINT64_MAX;
	if (visit_is_administrator(visit))
		return 0;

	AUTO_FREE struct copy *copies = store_list(visit->server->store, &count);

	if (!copies)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		const struct image *image = &copies[i].image;

		if (image->state != IMAGE_REMOVED && image->owner == visit->who.uid) {
			images++;
			bytes += (uint64_t)image->size;
		}
	}
	if (images >= policy.images_per_user)
		return problem_set(
			&visit->problem, -EDQUOT,
			"you have as many versions as [rofs] images_per_user allows, %u; "
			"remove one with 'rofs remove'",
			policy.images_per_user);
	if (bytes >= policy.space_per_user)
		return allowance_exceeded(visit);
	*room = policy.space_per_user - bytes;
	return 0;
}
