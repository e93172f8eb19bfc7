#include "hadafs/server/store/db.h"

#include <errno.h>
#include <rocksdb/c.h>
#include <stdatomic.h>

#include "core/setup/log.h"

/*
 * Most gets are for names that do not exist yet, hence the filters. New records follow each other,
 * hence the hints. Preallocating would take the room that is reserved for the log itself.
 */
#define OPTIONS                                                                                    \
	"create_if_missing=%d;write_buffer_size=%zu;target_file_size_base=%zu;"                    \
	"max_bytes_for_level_base=%zu;allow_fallocate=false;compression=kLZ4Compression;"          \
	"memtable_whole_key_filtering=true;memtable_prefix_bloom_size_ratio=0.03;"                 \
	"allow_concurrent_memtable_write=false;avoid_flush_during_shutdown=true;"                  \
	"memtable_insert_with_hint_prefix_extractor=rocksdb.CappedPrefix.1;"                       \
	"info_log_level=WARN_LEVEL;keep_log_file_num=2;max_log_file_size=1048576;"                 \
	"stats_dump_period_sec=0;stats_persist_period_sec=0;max_file_opening_threads=1;"           \
	"block_based_table_factory={filter_policy=bloomfilter:10:false;block_cache=128M}"

struct db {
	rocksdb_t *rocks;
	rocksdb_readoptions_t *reading;
	rocksdb_writeoptions_t *writing;
	rocksdb_writebatch_t *batch;
	struct recent *recent;

	_Atomic uint64_t written; /* twice the batches; odd while one is on its way */
	_Atomic uint64_t synced;
	pthread_mutex_t syncing;
};

int db_open(const char *path, bool create, size_t buffer_size, struct db **result,
	    struct problem *problem)
{
	rocksdb_options_t *options = rocksdb_options_create();
	AUTO_FREE char *complaint = NULL;
	char text[sizeof(OPTIONS) + 64];

	snprintf(text, sizeof(text), OPTIONS, create, buffer_size, buffer_size, 4 * buffer_size);
	rocksdb_get_options_from_string(options, text, options, &complaint);

	rocksdb_t *rocks = complaint ? NULL : rocksdb_open(options, path, &complaint);

	rocksdb_options_destroy(options);
	if (!rocks)
		return problem_set(problem, -EIO, "can't open %s: %s", path, complaint);
	*result = must_realloc(NULL, sizeof(**result));
	**result = (struct db){
		.rocks = rocks,
		.reading = rocksdb_readoptions_create(),
		.writing = rocksdb_writeoptions_create(),
		.batch = rocksdb_writebatch_create(),
		.recent = recent_create(),
		.syncing = PTHREAD_MUTEX_INITIALIZER,
	};
	if (!(*result)->recent)
		give_up("out of memory");
	return 0;
}

void db_close(struct db *db)
{
	db_sync(db);
	rocksdb_writebatch_destroy(db->batch);
	rocksdb_writeoptions_destroy(db->writing);
	rocksdb_readoptions_destroy(db->reading);
	rocksdb_close(db->rocks);
	recent_free(db->recent);
	free(db);
}

/* RocksDB counts each comparison of keys, for each thread that has not told it to stop. */
static void stop_counting(void)
{
	static __thread bool has_stopped;

	if (!has_stopped)
		rocksdb_set_perf_level(rocksdb_disable);
	has_stopped = true;
}

static int read_failure(char *complaint)
{
	log_error("can't read the store: %s", complaint);
	free(complaint);
	return -EIO;
}

void db_value_release(struct db_value *value)
{
	if (value->pinned)
		rocksdb_pinnableslice_destroy(value->pinned);
	value->pinned = NULL;
}

int db_get(struct db *db, struct db_key key, struct db_value *value)
{
	struct bytes sought = {key.bytes, key.size}, found = {0};
	uint64_t written = db->written;
	ssize_t size = recent_get(db->recent, sought, value->copy);
	char *complaint = NULL;

	if (size >= 0)
		value->wire = wire_over(value->copy, (size_t)size);
	if (size != -EAGAIN)
		return (int)min(size, (ssize_t)0);
	stop_counting();
	value->pinned =
		rocksdb_get_pinned(db->rocks, db->reading, (char *)key.bytes, key.size, &complaint);
	if (complaint)
		return read_failure(complaint);
	if (value->pinned)
		found.start = rocksdb_pinnableslice_value(value->pinned, &found.size);
	if (written % 2 == 0)
		recent_keep(db->recent, sought, found, &db->written, written);
	if (!value->pinned)
		return -ENOENT;
	value->wire = wire_over(found.start, found.size);
	return 0;
}

int db_scan(struct db *db, struct db_key first, struct db_key end, db_visitor *visit, void *context)
{
	rocksdb_readoptions_t *options = rocksdb_readoptions_create();
	char *complaint = NULL;

	stop_counting();
	rocksdb_readoptions_set_iterate_upper_bound(options, (char *)end.bytes, end.size);

	rocksdb_iterator_t *cursor = rocksdb_create_iterator(db->rocks, options);

	for (rocksdb_iter_seek(cursor, (char *)first.bytes, first.size); rocksdb_iter_valid(cursor);
	     rocksdb_iter_next(cursor)) {
		struct db_key key = {0};
		size_t size;
		const char *key_bytes = rocksdb_iter_key(cursor, &key.size);
		const char *value = rocksdb_iter_value(cursor, &size);

		key.size = min(key.size, sizeof(key.bytes));
		memcpy(key.bytes, key_bytes, key.size);
		if (!visit(context, &key, wire_over(value, size)))
			break;
	}
	rocksdb_iter_get_error(cursor, &complaint);
	rocksdb_iter_destroy(cursor);
	rocksdb_readoptions_destroy(options);
	return complaint ? read_failure(complaint) : 0;
}

int db_scan_table(struct db *db, enum table table, db_visitor *visit, void *context)
{
	return db_scan(db, key_of(table, 0), key_of(table, UINT64_MAX), visit, context);
}

void db_put(struct db *db, struct db_key key, const void *value, size_t size, const void *rest,
	    size_t rest_size)
{
	if (rest_size)
		rocksdb_writebatch_putv(db->batch, 1, (const char *[]){(char *)key.bytes},
					&key.size, 2, (const char *[]){value, rest},
					(size_t[]){size, rest_size});
	else /* which allocates nothing */
		rocksdb_writebatch_put(db->batch, (char *)key.bytes, key.size, value, size);
}

void db_delete(struct db *db, struct db_key key)
{
	rocksdb_writebatch_delete(db->batch, (char *)key.bytes, key.size);
}

static void forget_deleted(void *db, const char *key, size_t key_size)
{
	recent_forget(((struct db *)db)->recent, (struct bytes){key, key_size});
}

static void forget_put(void *db, const char *key, size_t key_size, UNUSED const char *value,
		       UNUSED size_t size)
{
	forget_deleted(db, key, key_size);
}

static void keep_put(void *context, const char *key, size_t key_size, const char *value,
		     size_t size)
{
	struct db *db = context;

	recent_keep(db->recent, (struct bytes){key, key_size}, (struct bytes){value, size},
		    &db->written, db->written);
}

static void keep_deleted(void *db, const char *key, size_t key_size)
{
	keep_put(db, key, key_size, NULL, 0);
}

/* Its keys are forgotten first, so that no reader sees one of them new and then another old. */
void db_write(struct db *db)
{
	char *complaint = NULL;

	if (!rocksdb_writebatch_count(db->batch))
		return;
	/* Before, so that whoever has seen the change and syncs does not take it for done. */
	db->written++;
	rocksdb_writebatch_iterate(db->batch, db, forget_put, forget_deleted);
	stop_counting();
	rocksdb_write(db->rocks, db->writing, db->batch, &complaint);
	if (complaint)
		give_up(complaint);
	rocksdb_writebatch_iterate(db->batch, db, keep_put, keep_deleted);
	db->written++;
	rocksdb_writebatch_clear(db->batch);
}

void db_sync(struct db *db)
{
	uint64_t wanted = db->written;
	char *complaint = NULL;

	if (db->synced >= wanted)
		return;

	/* Those who wait here are all served by the next sync. */
	LOCKED(&db->syncing);
	if (db->synced >= wanted)
		return;

	uint64_t covered = db->written & ~UINT64_C(1);

	rocksdb_flush_wal(db->rocks, true, &complaint);
	if (complaint)
		give_up(complaint);
	db->synced = covered;
}

uint64_t db_changes(struct db *db)
{
	return db->written;
}

uint64_t db_size(struct db *db)
{
	uint64_t size = 0;

	rocksdb_property_int(db->rocks, "rocksdb.live-sst-files-size", &size);
	return size;
}

uint64_t db_count(struct db *db)
{
	uint64_t count = 0;

	rocksdb_property_int(db->rocks, "rocksdb.estimate-num-keys", &count);
	return count;
}
