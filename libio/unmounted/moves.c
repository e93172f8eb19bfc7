#include "libio/unmounted/moves.h"

#include "lwfs/client/moving.h"

/* After so long, a mover is taken for killed. */
#define MOVE_LIMIT (10 * NS_PER_SECOND)

/* It has a path on its stack, which the callers of shadow_follow() seldom need. */
static __attribute__((noinline)) void move(struct shadow *shadow, struct bridge *bridge,
					   unsigned server)
{
	struct record *record = shadow->record;
	struct bridge_waiter wait = bridge_waiter(bridge, false);
	char path[PATH_MAX];
	uint64_t former = record->token;
	struct move move = {shadow_reopening(shadow, path), former, record->site, &record->unsynced,
			    0};

	if (move_open(&bridge->client, &move, server, &wait.waiter)) {
		record->stays_until = clock_now() + MOVE_RETRY_PAUSE;
		return;
	}
	atomic_compare_exchange_strong(&record->late_error, &(int){0}, move.late_error);
	shadow_take_token(shadow, former, &(struct reply){.token = move.token, .site = move.site});
}

static bool is_pinned(const struct shadow *shadow)
{
	return shadow->record->lockers || record_has_locks(shadow->record) ||
	       shadow->view->claimed.span.end;
}

void shadow_follow(struct shadow *shadow)
{
	struct record *record = shadow->record;
	const struct claimed *claimed = &shadow->view->claimed;
	struct bridge *bridge = shadow->volume->bridge;

	if (!bridge || !visit_is_ordinary(shadow->visit))
		return;

	unsigned server = record->token ? bridge_destination(bridge, record->site) : NO_SERVER;
	bool drops_claim = claimed->token && bridge_destination(bridge, claimed->site) != NO_SERVER;

	if ((server == NO_SERVER && !drops_claim) || is_pinned(shadow))
		return;

	uint64_t now = clock_now(), former = record->moving_until;

	if (now < record->stays_until || now < former ||
	    !atomic_compare_exchange_strong(&record->moving_until, &former, now + MOVE_LIMIT))
		return;
	if (!is_pinned(shadow)) {
		shadow_drop_claim(shadow);
		if (server != NO_SERVER)
			move(shadow, bridge, server);
	}
	record->moving_until = 0;
}

void shadow_await_move(struct shadow *shadow)
{
	/* A signal handler may have interrupted the mover. */
	while (shadow->visit->call.admitted && clock_now() < shadow->record->moving_until)
		clock_sleep(NS_PER_MS);
}

void shadow_begin_locking(struct shadow *shadow)
{
	shadow_follow(shadow);
	shadow->record->lockers++;
	shadow_await_move(shadow);
}

void shadow_end_locking(struct shadow *shadow)
{
	shadow->record->lockers--;
}
