/*
 * RocksDB, as an ordered table with atomic batches. A batch outlives the process as soon as it is
 * written, and the machine once it is synced. A crash of the machine loses only the latest batches.
 *
 * A server that can't write its batch, or get the memory for one, ends: half of a change is worse
 * than a restart.
 */
#pragma once

#include "core/problem.h"
#include "hadafs/server/memory.h"
#include "hadafs/server/store/format.h"
#include "hadafs/server/store/recent.h"

struct db;

/* `buffer_size` is how much gathers in memory, and in the log, before it is sorted into a file. */
int db_open(const char *path, bool create, size_t buffer_size, struct db **db,
	    struct problem *problem);
void db_close(struct db *db);

struct db_value {
	struct wire wire;
	void *pinned;
	uint8_t copy[RECENT_SIZE_MAX];
};

void db_value_release(struct db_value *value);
#define AUTO_VALUE(name) __attribute__((cleanup(db_value_release))) struct db_value name = {0}

/* Gives -ENOENT or -EIO. */
int db_get(struct db *db, struct db_key key, struct db_value *value);

/* Visits the keys from `first` up to `end`, for as long as `visit` returns true. */
typedef bool db_visitor(void *context, const struct db_key *key, struct wire value);
int db_scan(struct db *db, struct db_key first, struct db_key end, db_visitor *visit,
	    void *context);
int db_scan_table(struct db *db, enum table table, db_visitor *visit, void *context);

/* There is one batch. Its user holds the store's mutex. The value is in one or two parts. */
void db_put(struct db *db, struct db_key key, const void *value, size_t size, const void *rest,
	    size_t rest_size);
void db_delete(struct db *db, struct db_key key);
void db_write(struct db *db);

/* Costs nothing if nothing was written since the last. */
void db_sync(struct db *db);

/* A number that grows with every batch, for as long as it is open. */
uint64_t db_changes(struct db *db);

/* The bytes of its sorted files. */
uint64_t db_size(struct db *db);

/* Roughly how many keys it has. */
uint64_t db_count(struct db *db);
