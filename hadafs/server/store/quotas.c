#include "hadafs/server/store/quotas.h"

#include <linux/falloc.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <utlist.h>

#include "hadafs/server/store/pieces.h"

#define BLOCK (4 * KIB)
#define EXTENTS 32

/* The turn of a bridge that died ends by itself. Quotas that share a slot take turns too. */
#define TURN_TIME (3 * NS_PER_SECOND)
#define TURNS 64

struct quota {
	uint64_t id;
	_Atomic uint64_t used; /* measured or reserved */
	_Atomic uint64_t ceiling;
	size_t pieces;
	struct counted *open;
	UT_hash_handle hh;
};

struct counted_key {
	uint64_t file, part;
};

struct counted {
	struct counted_key key;
	struct store *store;
	struct quota *quota;
	unsigned users;
	atomic_bool is_gone;

	_Atomic uint64_t spent; /* reserved for changes that have happened since it was measured */
	_Atomic uint64_t extent;
	atomic_bool has_changed;

	pthread_mutex_t measuring;
	uint64_t measured;

	struct counted *prev, *next;
	UT_hash_handle hh;
};

struct quotas {
	pthread_mutex_t mutex;
	struct quota *all;
	struct counted *pieces;
	atomic_size_t count; /* of those */
	uint64_t turns[TURNS];
};

static uint64_t whole_blocks(uint64_t bytes)
{
	return (bytes + BLOCK - 1) / BLOCK * BLOCK;
}

uint64_t quota_cost(uint64_t offset, uint64_t length)
{
	return whole_blocks(offset % BLOCK + length);
}

uint64_t request_growth(const struct request *request)
{
	if (request->op == OP_FALLOCATE)
		return request->flags & FALLOC_FL_PUNCH_HOLE ? 0 : request->length;
	return request->op == OP_WRITE || request->op == OP_APPEND ? request->data_length : 0;
}

static struct db_key key_of_piece(struct piece_id piece)
{
	struct db_key key = key_of(TABLE_COUNTED, piece.file);

	key.bytes[key.size++] = (uint8_t)piece.part;
	return key;
}

/* With no quota, it is taken out of the table. */
static void record(struct store *store, struct piece_id piece, uint64_t quota)
{
	uint64_t stored = htole64(quota);

	LOCKED(&store->mutex);
	if (quota)
		db_put(store->db, key_of_piece(piece), &stored, sizeof(stored), NULL, 0);
	else
		db_delete(store->db, key_of_piece(piece));
	db_write(store->db);
}

static struct quota *find_quota(struct quotas *quotas, uint64_t id)
{
	struct quota *quota;

	HASH_FIND(hh, quotas->all, &id, sizeof(id), quota);
	return quota;
}

static struct counted *find_piece(struct quotas *quotas, struct piece_id piece)
{
	struct counted_key key = {piece.file, piece.part};
	struct counted *counted;

	/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the key is set */
	HASH_FIND(hh, quotas->pieces, &key, sizeof(key), counted);
	return counted;
}

static struct counted *add_piece(struct store *store, struct piece_id piece, uint64_t id)
{
	struct quotas *quotas = store->quotas;
	struct quota *quota = find_quota(quotas, id);
	struct counted *counted = must_realloc(NULL, sizeof(*counted));

	if (!quota) {
		quota = must_realloc(NULL, sizeof(*quota));
		*quota = (struct quota){.id = id};
		HASH_ADD(hh, quotas->all, id, sizeof(id), quota);
	}
	*counted = (struct counted){.key = {piece.file, piece.part},
				    .store = store,
				    .quota = quota,
				    .has_changed = true,
				    .measuring = PTHREAD_MUTEX_INITIALIZER};
	HASH_ADD(hh, quotas->pieces, key, sizeof(counted->key), counted);
	quota->pieces++;
	quotas->count++;
	return counted;
}

static void free_piece(struct quotas *quotas, struct counted *counted)
{
	struct quota *quota = counted->quota;

	quota->used -= counted->measured + counted->spent;
	free(counted);
	if (--quota->pieces)
		return;
	HASH_DEL(quotas->all, quota); /* NOLINT(clang-analyzer-core.NullDereference): it is there */
	free(quota);
}

void counted_measure(struct counted *counted)
{
	struct piece_id piece = {counted->key.file, (uint32_t)counted->key.part};
	struct piece_status status = {0};

	LOCKED(&counted->measuring);
	if (!atomic_exchange(&counted->has_changed, false))
		return;

	/* In this order, a write that is under way counts twice rather than not at all. */
	uint64_t spent = atomic_exchange(&counted->spent, 0);

	if (!counted->is_gone)
		piece_measure(counted->store, piece, &status);

	/* XFS keeps blocks ready past the end of a file that grows, and nobody asked for those. */
	uint64_t bytes =
		min(status.blocks * 512, whole_blocks(max(status.size, counted->extent + 0)));

	counted->quota->used += bytes - counted->measured - spent;
	counted->measured = bytes;
}

struct counted *counted_open(struct store *store, struct piece_id piece, uint64_t quota)
{
	pthread_mutex_lock(&store->quotas->mutex);

	struct counted *known = find_piece(store->quotas, piece);
	struct counted *counted = known ?: add_piece(store, piece, quota);

	if (!counted->users++)
		DL_APPEND(counted->quota->open, counted);
	pthread_mutex_unlock(&store->quotas->mutex);
	if (!known)
		record(store, piece, quota);
	return counted;
}

void counted_close(struct counted *counted)
{
	struct quotas *quotas = counted->store->quotas;

	counted_measure(counted);

	LOCKED(&quotas->mutex);
	if (--counted->users)
		return;
	DL_DELETE(counted->quota->open, counted);
	if (counted->is_gone)
		free_piece(quotas, counted);
}

uint64_t quota_of_piece(struct store *store, struct piece_id piece)
{
	LOCKED(&store->quotas->mutex);
	const struct counted *counted = find_piece(store->quotas, piece);

	return counted ? counted->quota->id : 0;
}

static bool unlist(struct quotas *quotas, struct piece_id piece)
{
	LOCKED(&quotas->mutex);
	struct counted *counted = find_piece(quotas, piece);

	if (!counted)
		return false;
	HASH_DEL(quotas->pieces, counted);
	quotas->count--;
	counted->is_gone = true;
	counted->has_changed = true;
	if (!counted->users)
		free_piece(quotas, counted);
	return true;
}

void quotas_drop_piece(struct store *store, struct piece_id piece)
{
	if (store->quotas->count && unlist(store->quotas, piece))
		record(store, piece, 0);
}

uint64_t counted_headroom(const struct counted *counted)
{
	uint64_t used = counted->quota->used, ceiling = counted->quota->ceiling;

	return ceiling - min(ceiling, used);
}

bool counted_reserve(struct counted *counted, uint64_t bytes, bool is_forced)
{
	struct quota *quota = counted->quota;

	if (!is_forced && bytes > counted_headroom(counted))
		return false;

	/* A freeze lowers the ceiling and then reads the count, so one of the two sees the other.
	 */
	if (atomic_fetch_add(&quota->used, bytes) + bytes <= quota->ceiling || is_forced || !bytes)
		return true;
	quota->used -= bytes;
	return false;
}

/* Only the map of extents shows room that was set aside. tmpfs has none, but knows its holes. */
static uint64_t bytes_in_place(int fd, uint64_t start, uint64_t end)
{
	union {
		struct fiemap map;
		char room[sizeof(struct fiemap) + EXTENTS * sizeof(struct fiemap_extent)];
	} asked = {
		.map = {.fm_start = start, .fm_length = end - start, .fm_extent_count = EXTENTS}};
	uint64_t bytes = 0;

	if (ioctl(fd, FS_IOC_FIEMAP, &asked) < 0) {
		off_t hole = lseek(fd, (off_t)start, SEEK_HOLE);

		return hole < 0 ? 0 : min(whole_blocks((uint64_t)hole), end) - start;
	}
	for (uint32_t i = 0; i < asked.map.fm_mapped_extents; i++) {
		const struct fiemap_extent *extent = &asked.map.fm_extents[i];
		uint64_t first = max((uint64_t)extent->fe_logical, start);
		uint64_t last = min((uint64_t)(extent->fe_logical + extent->fe_length), end);

		bytes += last - min(first, last);
	}
	return bytes;
}

int64_t counted_reserve_range(struct counted *counted, int fd, uint64_t offset, uint64_t length)
{
	uint64_t start = offset - offset % BLOCK, cost = quota_cost(offset, length);

	counted_measure(counted);
	cost -= min(cost, bytes_in_place(fd, start, start + cost));
	return counted_reserve(counted, cost, false) ? (int64_t)cost : -EDQUOT;
}

void counted_spend(struct counted *counted, uint64_t reserved)
{
	counted->spent += reserved;
	counted->has_changed = true;
}

void counted_extend(struct counted *counted, uint64_t end)
{
	LOCKED(&counted->measuring);
	counted->extent = max(counted->extent + 0, end);
}

static int count(struct quota *quota, bool freezes, struct wire *answer)
{
	struct counted *counted;

	if (!quota)
		return -ENOENT;
	if (freezes)
		quota->ceiling = 0;
	DL_FOREACH(quota->open, counted)
		counted_measure(counted);
	wire_put64(answer, quota->used);
	return 0;
}

int quotas_answer(struct store *store, const struct request *request, struct wire *answer)
{
	struct quotas *quotas = store->quotas;
	uint64_t *turn = &quotas->turns[mix(request->offset) % TURNS];

	LOCKED(&quotas->mutex);
	struct quota *quota = find_quota(quotas, request->offset);

	switch (request->position) {
	case QUOTA_COUNT:
	case QUOTA_FREEZE:
		return count(quota, request->position == QUOTA_FREEZE, answer);
	case QUOTA_ALLOT:
		if (quota)
			quota->ceiling = request->floor;
		return 0;
	case QUOTA_TAKE_TURN:
		if (*turn > clock_now())
			return -EAGAIN;
		*turn = clock_now() + TURN_TIME;
		return 0;
	case QUOTA_END_TURN:
		*turn = 0;
		return 0;
	default:
		return -EINVAL;
	}
}

static bool load_one(void *context, const struct db_key *key, struct wire value)
{
	struct store *store = context;
	struct piece_id piece = {key_number(key), key->bytes[key->size - 1]};
	struct piece_status status;

	if (piece_measure(store, piece, &status)) {
		record(store, piece, 0);
		return true;
	}

	struct counted *counted = add_piece(store, piece, wire_get64(&value));

	if (status.blocks * 512 > whole_blocks(status.size) + BLOCK)
		counted->extent = status.blocks * 512;
	counted_measure(counted);
	return true;
}

int quotas_load(struct store *store)
{
	store->quotas = must_realloc(NULL, sizeof(*store->quotas));
	*store->quotas = (struct quotas){.mutex = PTHREAD_MUTEX_INITIALIZER};
	return db_scan_table(store->db, TABLE_COUNTED, load_one, store);
}

void quotas_free(struct store *store)
{
	struct counted *counted = store->quotas ? store->quotas->pieces : NULL;

	if (counted)
		HASH_CLEAR(hh, store->quotas->pieces);
	for (struct counted *next; counted; counted = next) {
		next = counted->hh.next;
		free_piece(store->quotas, counted);
	}
	free(store->quotas);
}
