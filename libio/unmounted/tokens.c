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

void shadow_drop_claim(struct shadow *shadow)
{
	struct claimed *claimed = &shadow->view->claimed;

	claimed->span.end = 0;

	uint64_t token = atomic_exchange(&claimed->token, 0);

	visit_close(shadow->visit, shadow->volume, token, claimed->site, true);
}

/* `site` is read only now, since it must be read after the token. */
static void send_keep(struct shadow *shadow, uint32_t flags, uint64_t token,
		      const _Atomic uint64_t *site)
{
	struct request request = {.op = OP_KEEP, .flags = flags, .token = token, .site = *site};

	if (token)
		visit_tell(shadow->visit, shadow->volume, &request, !(flags & KEEP_NO_LONGER));
}

void shadow_keep(struct shadow *shadow, bool briefly)
{
	struct record *record = shadow->record;
	struct view *view = shadow->view;

	if (!shadow->visit->is_at_home)
		return;
	view->kept = record->token;
	view->keeper = process_id();
	send_keep(shadow, briefly && record->was_locked ? KEEP_BRIEFLY : 0, view->kept,
		  &record->site);
	send_keep(shadow, briefly ? KEEP_BRIEFLY : 0, view->claimed.token, &view->claimed.site);
}

bool shadow_is_kept(const struct shadow *shadow)
{
	const struct view *view = shadow->view;

	return shadow->record->opener == process_id() ||
	       (view->kept == shadow->record->token && view->keeper == process_id());
}

void shadow_keep_no_longer(struct shadow *shadow)
{
	struct record *record = shadow->record;

	if (shadow_is_kept(shadow))
		send_keep(shadow, KEEP_NO_LONGER | (record->was_locked ? KEEP_BRIEFLY : 0),
			  record->token, &record->site);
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
		visit_close(shadow->visit, shadow->volume, opened->token, opened->site, false);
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

int shadow_ask_shared(struct shadow *shadow, struct request *request, struct reply *reply)
{
	shadow_follow(shadow);
	for (;;) {
		if (!shadow_is_kept(shadow))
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

int shadow_describe(struct shadow *shadow, struct attr *attr)
{
	struct reply reply = {0};
	int error = shadow_ask(shadow, &(struct request){.op = OP_FSTAT}, &reply);

	*attr = reply.attr;
	return error;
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

int shadow_publish(struct shadow *shadow)
{
	struct record *record = shadow->record;

	if (!record->needs_flush || !atomic_exchange(&record->is_dirty, false))
		return 0;

	int error = shadow_ask(shadow, &(struct request){.op = OP_FLUSH}, NULL);

	/* Programs repeat a call after EINTR, and close can't be repeated. */
	return error == -EINTR ? -EIO : error;
}
