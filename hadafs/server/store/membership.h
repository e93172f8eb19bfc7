/*
 * The group that a store knows. A store has a random id, which its group's map repeats. So an empty
 * store in the place of a lost one is never taken for it.
 */
#pragma once

#include "hadafs/server/store/store.h"

int membership_load(struct store *store);
void membership_free(struct store *store);

static inline bool store_is_member(const struct store *store)
{
	return map_has_store(store->map, store->number, store->id);
}

/* Whether it may stand in the place of a store that its group still counts on. */
static inline bool store_is_in_doubt(const struct store *store)
{
	return !store->map->id || (map_has(store->map, store->number) && !store_is_member(store));
}

/* Gives -EREMCHG unless `tag` is 0, or that of the store's map. */
static inline int store_check_tag(const struct store *store, uint64_t tag)
{
	return !tag || tag == map_tag(store->map) ? 0 : -EREMCHG;
}

/*
 * Makes a copy of `map` the store's, durably. A store that so joins a group, or whose group is
 * deleted, is emptied first. Calls must not overlap.
 */
int membership_change(struct store *store, const struct map *map);

/* Makes the root's record here. Like /tmp, it is open to all. */
void membership_make_root(struct store *store);
