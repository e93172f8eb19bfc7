#include "hadafs/server/store/pins.h"

#include <utlist.h>

#include "hadafs/server/store/quotas.h"

/* Near the end, clients write through the server, which knows to the block when it has come. */
#define SHARE_OF_ROOM 8

void pin_place(struct store *store, struct pin *pin, const struct summary *file)
{
	struct counted *counted =
		file->quota ? counted_open(store, piece_of(file, 0), file->quota) : NULL;

	pthread_mutex_lock(&store->mutex);
	if (!pin->file) {
		DL_APPEND(store->pins, pin);
		store->promised -= (int64_t)pin->allowed;
		pin->allowed = 0;
		pin->counted = counted;
		counted = NULL;
	}
	pin->file = file->attr.id.ino;
	pthread_mutex_unlock(&store->mutex);
	if (counted)
		counted_close(counted);
}

/* The caller holds the mutex. */
static void take_back(struct store *store, struct pin *pin, uint64_t bytes)
{
	store->promised -= (int64_t)bytes;
	store->lapsed += (int64_t)bytes;
	pin->allowed -= bytes;
	if (pin->counted)
		counted_spend(pin->counted, bytes);
}

void pin_remove(struct store *store, struct pin *pin)
{
	pthread_mutex_lock(&store->mutex);

	struct counted *counted = pin->counted;

	if (pin->file)
		DL_DELETE(store->pins, pin);
	take_back(store, pin, pin->allowed);
	*pin = (struct pin){0};
	pthread_mutex_unlock(&store->mutex);
	if (counted)
		counted_close(counted);
}

uint64_t pin_allow(struct store *store, struct pin *pin, uint64_t returned, uint64_t wanted)
{
	LOCKED(&store->mutex);
	take_back(store, pin, min(returned, pin->allowed));

	uint64_t room = wanted ? store_spare_room(store, SHARE_OF_ROOM * wanted) : 0;
	uint64_t allowed = min(wanted, room / SHARE_OF_ROOM);

	if (pin->counted) {
		counted_measure(pin->counted);
		allowed = min(allowed, counted_headroom(pin->counted) / SHARE_OF_ROOM);
		allowed = counted_reserve(pin->counted, allowed, false) ? allowed : 0;
	}
	pin->allowed += allowed;
	pin->until = clock_now() + LOAN_TIME;
	store->promised += (int64_t)allowed;
	return allowed;
}

void pins_lapse(struct store *store)
{
	struct pin *pin;

	if (!store->promised)
		return;

	LOCKED(&store->mutex);
	uint64_t now = clock_now();
	bool is_short = store->promised >= store->room / SHARE_OF_ROOM / 2;

	DL_FOREACH(store->pins, pin)
		if (pin->allowed && pin->until <= now && (is_short || pin->counted))
			take_back(store, pin, pin->allowed);
}

bool piece_is_pinned(struct store *store, uint64_t file)
{
	struct pin *pin;

	LOCKED(&store->mutex);
	DL_SEARCH_SCALAR(store->pins, pin, file, file);
	return pin;
}
