/* What closing a shadow does: to the file's data and locks, and to the open at the server. */
#include "libio/unmounted/loans.h"
#include "libio/unmounted/tokens.h"
#include "libio/unmounted/usage.h"

static int late_error(struct shadow *shadow)
{
	struct record *record = shadow->record;
	const struct bridge *bridge = shadow->volume->bridge;

	return record->late_error
		       ?: unsynced_check(&record->unsynced,
					 bridge ? bridge->settings.servers : NULL);
}

/* Only a server that answers can tell whether it has lost power. */
static int await_server(struct shadow *shadow)
{
	const struct unsynced *unsynced = &shadow->record->unsynced;
	struct bridge *bridge = shadow->volume->bridge;
	uint64_t site = shadow_site(shadow);

	if (!bridge || !shadow->visit->call.admitted || !unsynced_has(unsynced, site) ||
	    (!unsynced_is_old(unsynced, site) &&
	     client_is_in_touch(&bridge->client, site, &shadow->visit->call.waiter)))
		return 0;

	int error = shadow_ask(shadow, &(struct request){.op = OP_FLUSH}, NULL);

	return error == -EINTR ? -EIO : error == -ESTALE ? 0 : error;
}

struct leaving {
	const struct shadow *shadow;
	bool has_twin; /* another descriptor of this process has the same open */
};

/* Any close of a file ends all of the process's locks on it. */
static ssize_t part_from(struct shadow *other, void *context)
{
	struct leaving *leaving = context;
	struct claimed *claimed = &other->view->claimed;

	if (!shadows_have_one_file(other, leaving->shadow))
		return 0;
	leaving->has_twin |= other->fd != leaving->shadow->fd &&
			     other->record->lock_owner == leaving->shadow->record->lock_owner;
	if (claimed->span.end)
		shadow_publish(other);
	shadow_drop_claim(other);
	return 0;
}

static ssize_t leave(struct shadow *shadow, UNUSED void *unused)
{
	struct record *record = shadow->record;
	struct leaving leaving = {.shadow = shadow};

	if (!shadow->visit->is_at_home)
		return 0;
	shadow_post_usage(shadow);
	shadow_return_loan(shadow);

	int error = shadow_publish(shadow) ?: await_server(shadow) ?: late_error(shadow);
	bool is_last = record->token && shadow_was_last(shadow);

	/* Looking at every other descriptor is worth it only if there may be something to find. */
	if (record->token && (process_lock_owner || !is_last))
		shadows_visit_file(shadow->visit, record->id.ino, part_from, &leaving);
	if (is_last) {
		uint64_t token = record->token;

		visit_close(shadow->visit, shadow->volume, token, record->site,
			    record_has_locks(record));
	} else if (!leaving.has_twin) {
		shadow_keep_no_longer(shadow);
	}
	shadow_send_usage(shadow);
	shadow_retire(shadow);
	return error;
}

int unmounted_leave(int fd)
{
	ssize_t error = UNMOUNTED(shadow_act(fd, true, leave, NULL));

	return error == TO_KERNEL || error == -ESTALE ? 0 : (int)error;
}

void unmounted_leave_range(unsigned first, unsigned last)
{
	if (!has_volumes)
		return;

	VISIT(visit);
	shadows_visit(&visit, first, last, leave, NULL);
}
