/* Giving ids, and knowing which have no record here. */
#include "core/random.h"
#include "hadafs/server/store/store.h"

/*
 * An id is its giver's number and a count, which starts at the time in microseconds. A store that
 * replaces a lost one knows only the time, so no count is reserved much ahead of it.
 */
#define ID_COUNT_BITS 52
#define ID_EPOCH (1577836800 * NS_PER_SECOND) /* 2020 */
#define IDS_RESERVED_MIN 4096

static uint64_t count_by_clock(void)
{
	return (max(clock_wall(), ID_EPOCH) - ID_EPOCH) / NS_PER_US;
}

uint64_t store_new_id(struct store *store)
{
	LOCKED(&store->numbering);
	if (++store->last_id > store->reserved_id) {
		store->reserved_id = max(count_by_clock(), store->last_id + IDS_RESERVED_MIN);

		uint64_t stored = htole64(store->reserved_id);

		pthread_mutex_lock(&store->mutex);
		db_put(store->db, key_of(TABLE_RESERVED, 0), &stored, sizeof(stored), NULL, 0);
		db_write(store->db);
		pthread_mutex_unlock(&store->mutex);
		db_sync(store->db);
	}
	return (uint64_t)(store->number + 1) << ID_COUNT_BITS | store->last_id;
}

unsigned id_giver(uint64_t id)
{
	return (unsigned)(id >> ID_COUNT_BITS) - 1;
}

struct file_id store_new_file_id(struct store *store)
{
	uint64_t id = store_new_id(store);

	LOCKED(&store->numbering);
	if (!store->stamps_left) {
		random_fill(store->stamps, sizeof(store->stamps));
		store->stamps_left = ARRAY_SIZE(store->stamps);
	}
	return (struct file_id){id, store->stamps[--store->stamps_left] | 1};
}

static bool note_key(void *has_any, UNUSED const struct db_key *key, UNUSED struct wire value)
{
	*(bool *)has_any = true;
	return false;
}

bool store_surely_lacks(struct store *store, uint64_t file)
{
	unsigned giver = id_giver(file);
	uint64_t end = (uint64_t)(giver + 2) << ID_COUNT_BITS;
	bool has_any = false;

	if (giver >= GROUP_MEMBERS_MAX)
		return false;
	if (!store->unused_from[giver] &&
	    !db_scan(store->db, key_of(TABLE_FILES, file), key_of(TABLE_FILES, end), note_key,
		     &has_any) &&
	    !has_any)
		store->unused_from[giver] = file;
	return store->unused_from[giver] && file >= store->unused_from[giver];
}

void store_note_record(struct store *store, uint64_t file)
{
	unsigned giver = id_giver(file);

	if (giver < GROUP_MEMBERS_MAX && store->unused_from[giver])
		store->unused_from[giver] = max(store->unused_from[giver], file + 1);
}

int store_start_numbering(struct store *store)
{
	AUTO_VALUE(value);
	int error = db_get(store->db, key_of(TABLE_RESERVED, 0), &value);

	store->last_id = max(error ? 0 : wire_get64(&value.wire), count_by_clock());
	return error == -ENOENT ? 0 : error;
}
