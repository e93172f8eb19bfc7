#include "hadafs/server/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "core/random.h"
#include "core/setup/log.h"
#include "core/setup/path.h"
#include "hadafs/server/store/doomed.h"
#include "hadafs/server/store/holds.h"
#include "hadafs/server/store/identity.h"
#include "hadafs/server/store/ledger.h"
#include "hadafs/server/store/membership.h"
#include "hadafs/server/store/pieces.h"
#include "hadafs/server/store/quotas.h"

#define TOMBSTONE_LIFE (24 * 3600)

struct timespec file_time_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	return now;
}

void crash_point(const char *name)
{
	const char *wanted = getenv("HADAFS_CRASH_AT");

	if (wanted && strcmp(wanted, name) == 0)
		kill(getpid(), SIGKILL);
}

static int vet(const struct wire *wire, bool must_be_finished, uint64_t number)
{
	if (must_be_finished ? wire_finished(wire) : !wire->failed)
		return 0;
	log_error("what the store has for inode %ju is damaged", (uintmax_t)number);
	return -EIO;
}

int store_get_target(struct store *store, struct name name, struct target *target)
{
	AUTO_VALUE(value);
	int error = db_get(store->db, key_of_name(name), &value);

	*target = (struct target){0};
	if (error)
		return error;
	code_target((struct codec){&value.wire, true}, target);
	return vet(&value.wire, true, name.directory);
}

int store_get_summary(struct store *store, uint64_t file, struct summary *summary)
{
	AUTO_VALUE(value);
	int error = db_get(store->db, key_of(TABLE_FILES, file), &value);

	*summary = (struct summary){0};
	if (error)
		return error == -ENOENT ? -ESTALE : error;
	code_summary((struct codec){&value.wire, true}, summary);
	return vet(&value.wire, false, file);
}

int store_get_record(struct store *store, uint64_t file, struct record *record)
{
	AUTO_VALUE(value);
	int error = db_get(store->db, key_of(TABLE_FILES, file), &value);

	if (error)
		return error == -ENOENT ? -ESTALE : error;
	value.wire.failed = record_decode(value.wire.at, wire_left(&value.wire), record);
	return vet(&value.wire, false, file);
}

int store_get_share(struct store *store, uint64_t directory, struct share *share)
{
	AUTO_VALUE(value);
	int error = db_get(store->db, key_of(TABLE_SHARES, directory), &value);

	*share = (struct share){0};
	if (error)
		return error == -ENOENT ? 0 : error;
	code_share((struct codec){&value.wire, true}, share);
	return vet(&value.wire, true, directory);
}

void store_put_record(struct store *store, enum table table, const struct record *record)
{
	uint8_t bytes[SUMMARY_SIZE_MAX];
	struct wire wire = wire_over(bytes, sizeof(bytes));
	struct summary summary = record->summary;

	code_summary((struct codec){&wire, false}, &summary);
	db_put(store->db, key_of(table, summary.attr.id.ino), bytes, wire_used(&wire),
	       record->items, record->items_size);
}

void store_put_share(struct store *store, uint64_t directory, struct share share)
{
	uint8_t bytes[sizeof(share)];
	struct wire wire = wire_over(bytes, sizeof(bytes));

	code_share((struct codec){&wire, false}, &share);
	db_put(store->db, key_of(TABLE_SHARES, directory), bytes, wire_used(&wire), NULL, 0);
}

static bool forget_if_old(void *context, const struct db_key *key, struct wire value)
{
	struct store *store = context;
	struct share share = {0};

	code_share((struct codec){&value, true}, &share);
	if (share.is_removed && share.changed.tv_sec < time(NULL) - TOMBSTONE_LIFE) {
		LOCKED(&store->mutex);
		db_delete(store->db, *key);
		db_write(store->db);
	}
	return true;
}

void store_forget_removed(struct store *store)
{
	db_scan_table(store->db, TABLE_SHARES, forget_if_old, store);
}

static int enter(const char *path, struct store *store, struct problem *problem)
{
	struct statvfs disk;

	mkdir(path, 0700);
	store->directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (store->directory < 0 || fstatvfs(store->directory, &disk) < 0)
		return problem_set(problem, -errno, "can't use %s: %m; check [hadafs] store", path);
	if (flock(store->directory, LOCK_EX | LOCK_NB) < 0)
		return problem_set(problem, -EBUSY,
				   "%s is in use by another hadafsd; give each its own store",
				   path);
	store->buffer_size = min(max(disk.f_blocks * disk.f_frsize / 256, MIB), 64 * MIB);
	return 0;
}

static int open_parts(const struct hadafs_settings *settings, struct store *store, bool is_new,
		      struct problem *problem)
{
	struct fs_stats stats;
	int error = db_open(path_format("%s/db", settings->store).text, is_new, store->buffer_size,
			    &store->db, problem);

	if (error)
		return error;
	store->is_new = is_new;
	holds_start(store, settings);
	error = pieces_start(store, is_new) ?: store_start_numbering(store) ?: membership_load(store);
	if (!error && is_new)
		error = identity_write(settings, store->directory);
	error = error ?: ledger_load(store) ?: doomed_load(store, settings->patience);
	error = error ?: quotas_load(store) ?: store_measure(store, &stats);
	return error ? problem_set(problem, error, "can't use the store in %s: %s", settings->store,
				   strerror(-error))
		     : 0;
}

int store_open(const struct hadafs_settings *settings, struct store *store, struct problem *problem)
{
	*store = (struct store){
		.number = settings->number,
		.data = -1,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.numbering = PTHREAD_MUTEX_INITIALIZER,
		.moves = random_id(),
	};
	gates_init(store->gates);

	int error = enter(settings->store, store, problem);

	if (!error) {
		error = identity_check(settings, problem);
		if (!error || error == -ENOENT)
			error = open_parts(settings, store, error, problem);
	}
	if (error)
		store_close(store);
	return error;
}

void store_close(struct store *store)
{
	ledger_free(store);
	holds_free(store);
	doomed_free(store);
	membership_free(store);
	quotas_free(store);
	if (store->db)
		db_close(store->db);
	close_at_exit(&store->data);
	close_at_exit(&store->directory);
}
