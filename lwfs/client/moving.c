#include "lwfs/client/moving.h"

#include <errno.h>

int move_open(struct client *client, struct move *move, unsigned server, struct waiter *waiter)
{
	struct reply opened = {0};

	move->reopen.site = site_at(server, 0);

	int error = client_call(client, &move->reopen, &opened, waiter);

	if (error)
		return error;

	/* Another thread's write may be under way, and so not yet noted as unsynced. */
	bool syncs = move->reopen.flags & OPEN_WRITE;
	struct request closing = {
		.op = OP_CLOSE,
		.flags = CLOSE_TO_MOVE | (syncs ? CLOSE_SYNCED : 0),
		.token = move->token,
		.site = move->site,
	};

	error = client_call(client, &closing, &(struct reply){0}, waiter);
	if (error == -EINTR || (error == -ETIMEDOUT && waiter->deadline)) {
		closing = (struct request){
			.op = OP_CLOSE, .token = opened.token, .site = opened.site};
		client_tell(client, &closing, waiter);
		return error;
	}
	if (!error && syncs)
		unsynced_clear(move->unsynced, move->site, clock_now());
	move->late_error = error == -ENOTOKEN ? 0 : error;
	move->token = opened.token;
	move->site = opened.site;
	return 0;
}
