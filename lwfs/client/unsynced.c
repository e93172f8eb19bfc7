#include "lwfs/client/unsynced.h"

#include <errno.h>

#define QUICKEST_REBOOT (100 * NS_PER_MS)

bool unsynced_has(const struct unsynced *unsynced, uint64_t site)
{
	for (size_t i = 0; site && i < UNSYNCED_SITES; i++)
		if (unsynced->sites[i] == site)
			return true;
	return false;
}

/* With no room, it keeps a site that belongs to no server, and so counts as lost. */
void unsynced_note(struct unsynced *unsynced, uint64_t site)
{
	atomic_store_explicit(&unsynced->noted_at, clock_now(), memory_order_relaxed);
	if (!site || unsynced->is_needless || unsynced_has(unsynced, site))
		return;
	for (size_t i = 0; i < UNSYNCED_SITES; i++)
		if (atomic_compare_exchange_strong(&unsynced->sites[i], &(uint64_t){0}, site) ||
		    unsynced->sites[i] == site)
			return;
	unsynced->sites[0] = UINT64_MAX;
}

bool unsynced_is_old(const struct unsynced *unsynced, uint64_t site)
{
	return unsynced_has(unsynced, site) && clock_now() - unsynced->noted_at > QUICKEST_REBOOT;
}

bool unsynced_take(struct unsynced *unsynced, uint64_t site)
{
	bool found = false;

	for (size_t i = 0; site && i < UNSYNCED_SITES; i++)
		found |= atomic_compare_exchange_strong(&unsynced->sites[i], &(uint64_t){site}, 0);
	return found;
}

bool unsynced_before(struct unsynced *unsynced, const struct request *request)
{
	return request->op == OP_FSYNC && unsynced_take(unsynced, request->site);
}

static bool changes_content(const struct request *request)
{
	return request->data_length || request->op == OP_TRUNCATE || request->op == OP_FALLOCATE;
}

void unsynced_after(struct unsynced *unsynced, const struct request *request, bool took, int error)
{
	if (error ? took : changes_content(request))
		unsynced_note(unsynced, request->site);
}

int unsynced_check(struct unsynced *unsynced, const struct servers *servers, uint64_t site)
{
	for (size_t i = 0; servers && i < UNSYNCED_SITES; i++) {
		uint64_t each = unsynced->sites[i];
		unsigned server = site_server(servers, each);

		if (!each)
			continue;
		if (server == NO_SERVER || site_has_rebooted(servers, each))
			return -EIO;
		if (each != site && servers->views[server].state == SERVER_UP)
			unsynced_take(unsynced, each);
		else if (servers->views[server].state == SERVER_AWAY && servers->distrusts_away)
			return -EIO;
	}
	return 0;
}
