#include "lwfs/client/syncing.h"

#include <errno.h>

#include "lwfs/client/tender.h"

/* Gives -ENOTOKEN if that server was left again, or has restarted. */
static int open_and_sync(struct client *client, struct request reopen, uint64_t site,
			 struct waiter *waiter)
{
	struct reply opened = {0};

	reopen.site = site;

	int error = client_call(client, &reopen, &opened, waiter);

	if (error)
		return error == -EINTR ? error : -EIO;

	const struct request closing = {
		.op = OP_CLOSE,
		.flags = opened.site == site ? CLOSE_TO_MOVE | CLOSE_SYNCED : 0,
		.token = opened.token,
		.site = opened.site,
	};

	error = client_call(client, &closing, &(struct reply){0}, waiter);
	return error ?: opened.site == site ? 0 : -ENOTOKEN;
}

static int sync_left_behind(struct client *client, const struct sync *sync, uint64_t site,
			    struct waiter *waiter)
{
	struct tender *tender = client->settings->tender;
	int error = -ENOTOKEN;

	if (site_server(tender->servers, site) == NO_SERVER)
		return -EIO;

	/* Then the FSYNC has reached these writes too, unless they were lost before it. */
	if (tender->settings.are_bridges || sites_share_machine(site, sync->site)) {
		tender_glance(tender, site_server(tender->servers, site));
		return site_has_rebooted(tender->servers, site) ? -EIO : 0;
	}
	while (error == -ENOTOKEN)
		error = tender_await(tender, site, waiter)
				?: open_and_sync(client, sync->reopen, site, waiter);
	return error;
}

int sync_finish(struct client *client, const struct sync *sync, struct waiter *waiter)
{
	int error = 0;

	if (!client->settings->tender)
		return 0;
	unsynced_clear(sync->unsynced, sync->site, sync->began);
	for (uint64_t site; !error && (site = unsynced_next(sync->unsynced, sync->began));) {
		error = sync_left_behind(client, sync, site, waiter);
		if (!error)
			unsynced_clear(sync->unsynced, site, sync->began);
	}
	return error ?: unsynced_check(sync->unsynced, client->settings->servers);
}
