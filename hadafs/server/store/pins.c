#include "hadafs/server/store/pins.h"

#include <utlist.h>

/* Near the end, clients write through the server, which knows to the block when it has come. */
#define SHARE_OF_ROOM 8

void pin_place(struct store *store, struct pin *pin, uint64_t file)
{
	LOCKED(&store->mutex);
	if (!pin->file)
		DL_APPEND(store->pins, pin);
	pin->file = file;
}

void pin_remove(struct store *store, struct pin *pin)
{
	LOCKED(&store->mutex);
	if (pin->file)
		DL_DELETE(store->pins, pin);
	store->promised -= (int64_t)pin->allowed;
	*pin = (struct pin){0};
}

uint64_t pin_allow(struct store *store, struct pin *pin, uint64_t returned, uint64_t wanted)
{
	struct fs_stats stats;

	if (wanted && store_measure(store, &stats))
		wanted = 0;

	LOCKED(&store->mutex);
	returned = min(returned, pin->allowed);

	int64_t room = max(store->room - store->promised + (int64_t)returned, (int64_t)0);
	uint64_t allowed = min(wanted, (uint64_t)room / SHARE_OF_ROOM);

	pin->allowed += allowed - returned;
	store->promised += (int64_t)(allowed - returned);
	return allowed;
}

bool piece_is_pinned(struct store *store, uint64_t file)
{
	struct pin *pin;

	LOCKED(&store->mutex);
	DL_SEARCH_SCALAR(store->pins, pin, file, file);
	return pin;
}
