#include "hadafs/server/store/membership.h"

#include <sys/stat.h>

#include "core/random.h"
#include "hadafs/server/store/ledger.h"
#include "hadafs/server/store/pieces.h"

/* A request may still be using an old map, and changes are rare, so each is kept. */
struct kept_map {
	struct map map;
	struct kept_map *older;
};

static struct map *keep(struct store *store)
{
	struct kept_map *kept = must_realloc(NULL, sizeof(*kept));

	*kept = (struct kept_map){.older = store->maps};
	store->maps = kept;
	return &kept->map;
}

static void record(struct store *store, uint64_t id, struct map *map)
{
	uint8_t bytes[sizeof(id) + MAP_SIZE_MAX];
	struct wire wire = wire_over(bytes, sizeof(bytes));

	wire_put64(&wire, id);
	code_map((struct codec){&wire, false}, map);

	/* Under the mutex, so that no change that was planned by the old map comes after this. */
	LOCKED(&store->mutex);
	db_put(store->db, key_of(TABLE_GROUP, 0), bytes, wire_used(&wire), NULL, 0);
	db_write(store->db);
	db_sync(store->db);
	store->map = map;
	store->id = id;
}

int membership_load(struct store *store)
{
	AUTO_VALUE(value);
	struct map *map = keep(store);
	int error = db_get(store->db, key_of(TABLE_GROUP, 0), &value);

	if (error == -ENOENT)
		record(store, random_id(), map);
	if (error)
		return error == -ENOENT ? 0 : error;
	store->id = wire_get64(&value.wire);
	code_map((struct codec){&value.wire, true}, map);
	store->map = map;
	return wire_finished(&value.wire) ? 0 : -EIO;
}

void membership_free(struct store *store)
{
	for (struct kept_map *kept = store->maps, *older; kept; kept = older) {
		older = kept->older;
		free(kept);
	}
}

static bool erase_key(void *context, const struct db_key *key, UNUSED struct wire value)
{
	struct store *store = context;

	LOCKED(&store->mutex);
	db_delete(store->db, *key);
	db_write(store->db);
	return true;
}

static int erase_piece(void *store, struct piece_id piece)
{
	return piece_remove(store, piece);
}

static int erase(struct store *store)
{
	static const enum table tables[] = {TABLE_NAMES, TABLE_SHARES, TABLE_FILES, TABLE_DOOMED,
					    TABLE_PREPARED};
	int error = 0;

	pthread_mutex_lock(&store->mutex);
	ledger_free(store);
	pthread_mutex_unlock(&store->mutex);
	for (size_t i = 0; !error && i < ARRAY_SIZE(tables); i++)
		error = db_scan_table(store->db, tables[i], erase_key, store);
	return error ?: pieces_list(store, erase_piece, store) ?: pieces_sync_names(store);
}

void membership_make_root(struct store *store)
{
	struct timespec now = file_time_now();
	struct record root = {
		.summary.attr = {.id = ROOT_ID,
				 .mode = S_IFDIR | S_ISVTX | ACCESSPERMS,
				 .nlink = 1,
				 .uid = geteuid(),
				 .gid = getegid(),
				 .atime = now,
				 .mtime = now,
				 .ctime = now},
	};

	LOCKED(&store->mutex);
	store_put_record(store, TABLE_FILES, &root);
	db_write(store->db);
}

int membership_change(struct store *store, const struct map *map)
{
	bool was_member = store_is_member(store);
	bool is_member = map_has_store(map, store->number, store->id);
	int error = is_member && !was_member ? erase(store) : 0;

	if (error)
		return error;
	if (is_member && map->epoch == 1 && map_leader(map) == store->number)
		membership_make_root(store);

	/* With a new id, no map from before can count it in again. */
	record(store, was_member && !is_member ? random_id() : store->id,
	       memcpy(keep(store), map, sizeof(*map)));
	return was_member && !map->count ? erase(store) : 0;
}
