#include "libio/unmounted/tokens.h"

#include "libio/unmounted/moves.h"
#include "lwfs/client/locking.h"

/* No server knows it, so whoever meets it tries again, and mends what a killed process left. */
#define TOKEN_IN_TRANSIT 1

_Atomic uint64_t process_lock_owner;

uint64_t shadow_token(const struct shadow *shadow)
{
	const struct claimed *claimed = &shadow->view->claimed;

	return claimed->span.end ? claimed->token : shadow->record->token;
}

uint64_t shadow_site(const struct shadow *shadow)
{
	const struct claimed *claimed = &shadow->view->claimed;

	return claimed->span.end ? claimed->site : shadow->record->site;
}

struct request shadow_reopening(const struct shadow *shadow, char path[PATH_MAX])
{
	record_path(shadow->record, path);
	return (struct request){
		.op = OP_OPEN,
		.flags = open_flags_from_posix(shadow->record->flags) | OPEN_AGAIN,
		.file = {shadow->record->id, path},
	};
}

int shadow_open_again(struct shadow *shadow, uint64_t site, struct reply *opened)
{
	char path[PATH_MAX];
	struct request request = shadow_reopening(shadow, path);

	request.site = site;

	int error = visit_ask(shadow->visit, shadow->volume, &request, opened);

	return error == -EACCES || error == -ENOENT ? -ESTALE : error;
}

static void tell(struct shadow *shadow, enum op op, uint32_t flags, uint64_t token,
		 const _Atomic uint64_t *site, bool surely)
{
	struct request request = {.op = op, .flags = flags, .token = token, .site = *site};

	if (token)
		visit_tell(shadow->visit, shadow->volume, &request, surely);
}

void shadow_drop_claim(struct shadow *shadow)
{
	struct claimed *claimed = &shadow->view->claimed;

	claimed->span.end = 0;
	tell(shadow, OP_CLOSE, 0, atomic_exchange(&claimed->token, 0), &claimed->site, true);
}

void shadow_keep(struct shadow *shadow, bool briefly)
{
	struct record *record = shadow->record;
	struct view *view = shadow->view;

	if (!shadow->visit->is_at_home)
		return;
	view->kept = record->token;
	view->keeper = process_id();
	tell(shadow, OP_KEEP, briefly && record->was_locked ? KEEP_BRIEFLY : 0, view->kept,
	     &record->site, true);
	tell(shadow, OP_KEEP, briefly ? KEEP_BRIEFLY : 0, view->claimed.token, &view->claimed.site,
	     true);
}

static bool is_kept(const struct shadow *shadow)
{
	const struct view *view = shadow->view;

	return shadow->record->opener == process_id() ||
	       (view->kept == shadow->record->token && view->keeper == process_id());
}

bool token_replace(_Atomic uint64_t *token, _Atomic uint64_t *site, uint64_t former,
		   const struct reply *opened)
{
	if (!atomic_compare_exchange_strong(token, &former, TOKEN_IN_TRANSIT))
		return false;
	*site = opened->site;
	return atomic_compare_exchange_strong(token, &(uint64_t){TOKEN_IN_TRANSIT}, opened->token);
}

void shadow_take_token(struct shadow *shadow, uint64_t former, const struct reply *opened)
{
	struct record *record = shadow->record;

	if (!token_replace(&record->token, &record->site, former, opened)) {
		_Atomic uint64_t site = opened->site;

		tell(shadow, OP_CLOSE, 0, opened->token, &site, false);
		return;
	}
	record->was_locked = false;
	record->opener = shadow->visit->is_at_home ? process_id() : 0;
}

static int renew_token(struct shadow *shadow, uint64_t lost)
{
	struct record *record = shadow->record;
	struct reply opened = {0};

	shadow_await_move(shadow);
	if (record->token != lost)
		return 0;
	if (record_has_locks(record))
		record->lost_lock = true;

	int error = shadow_open_again(shadow, 0, &opened);

	if (!error)
		shadow_take_token(shadow, lost, &opened);
	return error;
}

static int ask_on_token(struct shadow *shadow, const struct request *request, struct reply *reply)
{
	struct bridge *bridge = visit_bridge(shadow->visit, shadow->volume);

	return bridge ? bridge_call_open(bridge, &shadow->record->unsynced, request,
					 reply ?: &(struct reply){0})
		      : -EIO;
}

static int late_error(struct shadow *shadow)
{
	struct record *record = shadow->record;
	const struct bridge *bridge = shadow->volume->bridge;

	return record->late_error
		       ?: unsynced_check(&record->unsynced,
					 bridge ? bridge->settings.servers : NULL);
}

int shadow_ask_shared(struct shadow *shadow, struct request *request, struct reply *reply)
{
	shadow_follow(shadow);
	for (;;) {
		if (!is_kept(shadow))
			shadow_keep(shadow, true);
		request->token = shadow->record->token;
		request->site = shadow->record->site;
		if (shadow->record->lost_lock && request_relies_on_locks(request))
			return -EIO;

		int error = ask_on_token(shadow, request, reply);

		if (error != -ENOTOKEN)
			return error;
		error = renew_token(shadow, request->token);
		if (error)
			return error;
	}
}

int shadow_ask(struct shadow *shadow, struct request *request, struct reply *reply)
{
	request->token = shadow_token(shadow);
	request->site = shadow_site(shadow);
	if (request->token == shadow->record->token || !shadow->view->claimed.span.end)
		return shadow_ask_shared(shadow, request, reply);

	int error = ask_on_token(shadow, request, reply);

	if (error != -ENOTOKEN)
		return error;
	return request_relies_on_locks(request) ? -EIO : shadow_ask_shared(shadow, request, reply);
}

int shadow_sync(struct shadow *shadow, uint32_t flags)
{
	struct request request = {.op = OP_FSYNC, .flags = flags};
	uint64_t began = clock_now();
	char path[PATH_MAX];
	int error = shadow_ask(shadow, &request, NULL);

	if (error)
		return error;

	const struct sync sync = {shadow_reopening(shadow, path), request.site, began,
				  &shadow->record->unsynced};

	return bridge_finish_sync(visit_bridge(shadow->visit, shadow->volume), &sync)
		       ?: shadow->record->late_error;
}

/* NULL if this call can't borrow. Else the caller unlocks `borrowing`. */
static struct bridge *take_lender(struct shadow *shadow)
{
	struct bridge *bridge = shadow->volume->bridge;

	if (!shadow->visit->is_at_home || !shadow->visit->call.admitted || !bridge ||
	    !bridge->may_borrow || shadow->view == &shadow->passing)
		return NULL;
	return pthread_mutex_trylock(&shadow->view->borrowing) ? NULL : bridge;
}

ssize_t shadow_move_by_loan(struct shadow *shadow, void *bytes, size_t length, uint64_t offset,
			    bool writes)
{
	struct bridge *bridge =
		shadow->record->lost_lock || !is_kept(shadow) ? NULL : take_lender(shadow);

	if (!bridge)
		return -EAGAIN;

	struct bridge_waiter wait = bridge_waiter(bridge, false);
	struct loan_use use = {
		&shadow->view->loan, &bridge->client, shadow_token(shadow), writes, -1, 0};
	bool is_lent = loan_is_worthwhile(use.loan, use.token, length) &&
		       loan_enter(&use, length, &wait.waiter);

	pthread_mutex_unlock(&shadow->view->borrowing);
	if (!is_lent)
		return -EAGAIN;

	ssize_t moved = loan_transfer(&use, bytes, length, offset);

	return loan_leave(&use, &wait.waiter) && moved >= 0 ? moved : -EAGAIN;
}

static void return_loan(struct shadow *shadow)
{
	struct bridge *bridge = take_lender(shadow);

	if (!bridge)
		return;

	struct bridge_waiter wait = bridge_waiter(bridge, false);

	loan_end(&shadow->view->loan, &bridge->client, &wait.waiter);
	pthread_mutex_unlock(&shadow->view->borrowing);
}

/* NULL if the process has no session. It is not worth one. */
static struct client *post_tally(struct shadow *shadow, struct call_tally *tally, enum way way)
{
	struct bridge *bridge = shadow->visit->passing[shadow->volume->number];

	if (!bridge && (shadow->visit->call.admitted || call_is_under_way()))
		bridge = shadow->volume->bridge;
	if (bridge)
		outbox_post_own(&bridge->client, tally, way, shadow->record->token,
				shadow->record->site);
	return bridge ? &bridge->client : NULL;
}

static struct client *post_usage(struct shadow *shadow)
{
	return post_tally(shadow, &shadow->view->usage, WAY_UNMOUNTED);
}

void shadow_count_copy(struct shadow *from, struct shadow *to, size_t moved)
{
	struct call_tally tally = {0};

	usage_count(&tally, READING, USAGE_IN_ORDER, moved);
	post_tally(from, &tally, WAY_COPY);
	usage_count(&tally, WRITING, USAGE_IN_ORDER, moved);

	struct client *client = post_tally(to, &tally, WAY_COPY);

	if (client)
		outbox_send(client);
}

void shadow_report_use(struct shadow *shadow)
{
	post_usage(shadow);

	struct bridge *bridge = take_lender(shadow);

	if (!bridge)
		return;

	struct bridge_waiter wait = bridge_waiter(bridge, false);

	loan_report(&shadow->view->loan, &bridge->client, &wait.waiter);
	pthread_mutex_unlock(&shadow->view->borrowing);
}

void shadow_send_usage(struct shadow *shadow)
{
	struct client *client = post_usage(shadow);

	if (client)
		outbox_send(client);
}

void shadow_count(struct shadow *shadow, enum direction direction, uint64_t offset, size_t moved)
{
	bool is_due = usage_count(&shadow->view->usage, direction, offset, moved);

	if (shadow->view == &shadow->passing)
		shadow_send_usage(shadow);
	else if (is_due)
		post_usage(shadow);
}

int shadow_publish(struct shadow *shadow)
{
	struct record *record = shadow->record;

	if (!record->needs_flush || !atomic_exchange(&record->is_dirty, false))
		return 0;

	int error = shadow_ask(shadow, &(struct request){.op = OP_FLUSH}, NULL);

	/* Programs repeat a call after EINTR, and close can't be repeated. */
	return error == -EINTR ? -EIO : error;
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

	if (other->volume != leaving->shadow->volume ||
	    !file_id_equal(other->record->id, leaving->shadow->record->id))
		return 0;
	leaving->has_twin |= other->fd != leaving->shadow->fd &&
			     other->record->lock_owner == leaving->shadow->record->lock_owner;
	if (claimed->span.end)
		shadow_publish(other);
	shadow_drop_claim(other);
	return 0;
}

ssize_t shadow_leave(struct shadow *shadow, UNUSED void *unused)
{
	struct record *record = shadow->record;
	struct leaving leaving = {.shadow = shadow};

	if (!shadow->visit->is_at_home)
		return 0;
	post_usage(shadow);
	return_loan(shadow);

	int error = shadow_publish(shadow) ?: await_server(shadow) ?: late_error(shadow);
	bool is_last = record->token && shadow_was_last(shadow);

	/* Looking at every other descriptor is worth it only if there may be something to find. */
	if (record->token && (process_lock_owner || !is_last))
		shadows_visit_file(shadow->visit, record->id.ino, part_from, &leaving);
	if (is_last)
		tell(shadow, OP_CLOSE, 0, record->token, &record->site, record_has_locks(record));
	else if (!leaving.has_twin && is_kept(shadow))
		tell(shadow, OP_KEEP, KEEP_NO_LONGER | (record->was_locked ? KEEP_BRIEFLY : 0),
		     record->token, &record->site, false);
	shadow_send_usage(shadow);
	shadow_retire(shadow);
	return error;
}

int unmounted_leave(int fd)
{
	ssize_t error = UNMOUNTED(shadow_act(fd, true, shadow_leave, NULL));

	return error == TO_KERNEL || error == -ESTALE ? 0 : (int)error;
}

void unmounted_leave_range(unsigned first, unsigned last)
{
	if (!has_volumes)
		return;

	VISIT(visit);
	shadows_visit(&visit, first, last, shadow_leave, NULL);
}
