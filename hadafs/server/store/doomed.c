#include "hadafs/server/store/doomed.h"

#include <utlist.h>

#include "hadafs/server/store/holds.h"

#define LINGER_TIME (250 * NS_PER_MS)
#define DOOMED_PER_TURN 4096

static void add_doomed(struct store *store, const struct summary *summary, uint64_t due)
{
	struct doomed *doomed = must_realloc(NULL, sizeof(*doomed));

	*doomed = (struct doomed){.summary = *summary, .due = due};
	DL_APPEND(store->doomed, doomed);
}

void doom(struct store *store, struct record *record, bool lingers)
{
	const struct summary *summary = &record->summary;
	uint64_t file = summary->attr.id.ino;
	bool stays = lingers || file_is_held(store, file);

	if (stays)
		store_put_record(store, TABLE_FILES, record);
	else
		db_delete(store->db, key_of(TABLE_FILES, file));
	if (!stays && !summary->made && !(summary->flags & FILE_LIVE))
		return;
	store_put_record(store, TABLE_DOOMED, &(struct record){.summary = *summary});
	add_doomed(store, summary, lingers ? clock_now() + LINGER_TIME : 0);
}

struct doomed *doomed_take(struct store *store)
{
	struct doomed *taken = NULL, *doomed, *next;
	uint64_t now = clock_now();
	size_t count = 0;

	pthread_mutex_lock(&store->mutex);
	DL_FOREACH_SAFE(store->doomed, doomed, next) {
		uint64_t file = doomed->summary.attr.id.ino;

		if (doomed->due > now || file_is_held(store, file))
			continue;
		db_delete(store->db, key_of(TABLE_FILES, file));
		DL_DELETE(store->doomed, doomed);
		DL_APPEND(taken, doomed);
		if (++count == DOOMED_PER_TURN)
			break;
	}
	db_write(store->db);
	pthread_mutex_unlock(&store->mutex);

	/* Or a loss of power could bring a name back, without its content. */
	if (taken)
		db_sync(store->db);
	return taken;
}

void doomed_finish(struct store *store, struct doomed *doomed, bool is_done)
{
	LOCKED(&store->mutex);
	if (is_done)
		db_delete(store->db, key_of(TABLE_DOOMED, doomed->summary.attr.id.ino));
	else
		add_doomed(store, &doomed->summary, clock_now() + NS_PER_SECOND);
	db_write(store->db);
	free(doomed);
}

struct loading {
	struct store *store;
	uint64_t grace_ends;
};

static bool load_one(void *context, const struct db_key *key, struct wire value)
{
	const struct loading *loading = context;
	struct summary summary;
	bool has_record = store_get_summary(loading->store, key_number(key), &summary) == 0;

	code_summary((struct codec){&value, true}, &summary);
	if (wire_finished(&value))
		add_doomed(loading->store, &summary, has_record ? loading->grace_ends : 0);
	return true;
}

int doomed_load(struct store *store, unsigned grace)
{
	struct loading loading = {store, clock_now() + grace * NS_PER_SECOND};

	return db_scan_table(store->db, TABLE_DOOMED, load_one, &loading);
}

void doomed_free(struct store *store)
{
	for (struct doomed *doomed = store->doomed, *next; doomed; doomed = next) {
		next = doomed->next;
		free(doomed);
	}
}
