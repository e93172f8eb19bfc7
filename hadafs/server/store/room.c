/*
 * The room on a store's disk. A look at the disk gives an allowance, which writes use up before
 * the next look.
 */
#include <sys/statvfs.h>

#include "hadafs/server/store/store.h"

#define ALLOWANCE_MAX ((int64_t)(256 * MIB))
#define METADATA_COST 1024

int store_measure(struct store *store, struct fs_stats *stats)
{
	struct statvfs disk;

	store->lapsed = 0;
	if (fstatvfs(store->directory, &disk) < 0)
		return -errno;

	/* Twice what two logs, their sorted files, and a copy of all the others need. */
	int64_t reserve = (int64_t)(8 * store->buffer_size + 2 * db_size(store->db));
	int64_t room = (int64_t)(disk.f_bavail * disk.f_frsize) - reserve;
	uint64_t free_blocks = (uint64_t)max(room, (int64_t)0) / 4096;

	store->reserve = reserve;
	store->room = room;
	store->allowance = min((room - store->promised) / 4, ALLOWANCE_MAX);
	*stats = (struct fs_stats){
		.block_size = 4096,
		.blocks = disk.f_blocks * disk.f_frsize / 4096,
		.blocks_free = free_blocks,
		.blocks_available = free_blocks,
		.files = disk.f_files,
		.files_free = disk.f_favail,
		.name_max = NAME_MAX,
	};
	return 0;
}

uint64_t store_spare_room(struct store *store, uint64_t wanted)
{
	int64_t sure = store->room - store->promised - store->lapsed - ALLOWANCE_MAX;
	struct fs_stats stats;

	if (sure >= 0 && (uint64_t)sure >= wanted)
		return (uint64_t)sure;
	if (store_measure(store, &stats))
		return 0;
	return (uint64_t)max(store->room - store->promised, (int64_t)0);
}

static int charge(struct store *store, int64_t bytes, bool is_metadata)
{
	struct fs_stats stats;

	if (bytes <= store->allowance && atomic_fetch_sub(&store->allowance, bytes) >= bytes)
		return 0;

	int error = store_measure(store, &stats);

	if (!error &&
	    store->room - store->promised + (is_metadata ? store->reserve / 2 : 0) < bytes)
		return -ENOSPC;
	store->allowance -= bytes;
	return error;
}

int store_charge(struct store *store, uint64_t bytes)
{
	/* A small write to a hole takes a whole block. */
	return charge(store, (int64_t)max(bytes, (uint64_t)4096), false);
}

int store_admit_metadata(struct store *store)
{
	return charge(store, METADATA_COST, true);
}
