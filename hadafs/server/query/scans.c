#include "hadafs/server/query/scans.h"

#include <sys/stat.h>

#include "hadafs/server/mesh/gossip.h"
#include "hadafs/server/store/ledger.h"

#define EFFORT_MAX (256 * 1024) /* for one answer; looking at a key is 1 */
#define EFFORT_OF_GET 8
#define SUMS 1021
#define ROOM_FOR_END (SUMS * 24 + 2 * LISTED_SIZE_MAX)

struct scan {
	struct store *store;
	struct codec out;
	uint32_t flags;
	struct filter filter;
	const uint64_t *directories; /* little-endian */
	uint32_t count;

	uint32_t current;
	uint64_t offset, position;
	unsigned effort;
	bool is_cut_short;
	struct sum sums[SUMS];
};

void code_scanned(struct codec codec, struct scanned *scanned)
{
	uint32_t kind = scanned->kind;

	code32(codec, &kind);
	scanned->kind = kind;
	if (kind == SCANNED_SO_FAR) {
		code64(codec, &scanned->offset);
		code64(codec, &scanned->position);
	} else if (kind == SCANNED_SUM) {
		code_sum(codec, &scanned->sum);
		scanned->directory = scanned->sum.directory;
	} else if (kind != SCANNED_ALL) {
		code32(codec, &scanned->directory);
		if (kind == SCANNED_SHARE)
			code_share(codec, &scanned->share);
		else
			code_listed(codec, &scanned->listed);
	}
}

void code_moves(struct codec codec, struct moves *moves)
{
	code64(codec, &moves->count);
	code64(codec, &moves->records);
	code32(codec, &moves->is_busy);
}

int scans_on_moves(struct inquiry *inquiry)
{
	struct progress *progress = inquiry->group->progress;
	struct moves moves = {.records = db_count(inquiry->store->db) / 2};
	uint64_t overdue;

	progress->queried_at = clock_now();
	moves.is_busy = progress->is_moving || ledger_list_overdue(inquiry->store, &overdue, 1);
	moves.count = inquiry->store->moves;
	code_moves(inquiry->out, &moves);
	return 0;
}

static uint64_t directory_at(const struct scan *scan, uint32_t place)
{
	return le64toh(scan->directories[place]);
}

static bool can_go_on(struct scan *scan)
{
	scan->is_cut_short =
		scan->effort++ > EFFORT_MAX || wire_left(scan->out.wire) < ROOM_FOR_END;
	return !scan->is_cut_short;
}

static void put_name(struct scan *scan, const struct listed *listed)
{
	struct scanned scanned = {SCANNED_NAME, scan->current, .listed = *listed};

	code_scanned(scan->out, &scanned);
}

static void put_sum(struct scan *scan, struct sum *sum)
{
	if (sum->blocks || sum->bytes)
		code_scanned(scan->out, &(struct scanned){SCANNED_SUM, .sum = *sum});
	*sum = (struct sum){0};
}

static void consider(struct scan *scan, const char *name, const struct summary *summary)
{
	const struct attr *attr = &summary->attr;
	struct candidate candidate = {.name = name, .summary = summary};

	if ((scan->flags & LEAVES_AS_SUMS) && attr->nlink == 1 && !(summary->flags & FILE_LIVE)) {
		struct sum *sum = &scan->sums[scan->current % SUMS];

		if (sum->directory != scan->current)
			put_sum(scan, sum);
		*sum = (struct sum){scan->current, sum->blocks + attr->blocks,
				    sum->bytes + attr->size};
	} else if (filter_run(&scan->filter, &candidate)) {
		put_name(scan,
			 &(struct listed){1,
					  name,
					  {attr->id, attr->mode & S_IFMT, scan->store->number},
					  true,
					  *summary});
	}
}

static bool take_name(struct scan *scan, const struct db_key *key, struct wire value,
		      bool is_for_branches)
{
	char name[NAME_MAX + 1];
	struct target target;

	if (!can_go_on(scan))
		return false;
	scan->position = key_name(key, name);
	code_target((struct codec){&value, true}, &target);
	scan->out.wire->failed |= !wire_finished(&value);
	if ((target.type == S_IFDIR) != is_for_branches)
		return true;

	struct listed listed = {.hash = 1, .name = name, .target = target};

	scan->effort += EFFORT_OF_GET;
	listed.has_summary = target.home == scan->store->number &&
			     store_get_summary(scan->store, target.id.ino, &listed.summary) == 0;
	if (listed.has_summary && !is_for_branches)
		consider(scan, name, &listed.summary);
	else
		put_name(scan, &listed);
	return true;
}

static bool take_branch(void *scan, const struct db_key *key, struct wire value)
{
	return take_name(scan, key, value, true);
}

static bool take_leaf(void *scan, const struct db_key *key, struct wire value)
{
	return take_name(scan, key, value, false);
}

static int scan_directory(struct scan *scan, bool is_for_branches)
{
	uint64_t entry = directory_at(scan, scan->current), directory = entry & ~BRANCH_IS_CLOSED;
	struct scanned scanned = {SCANNED_SHARE, .directory = scan->current};
	int error = store_get_share(scan->store, directory, &scanned.share);
	uint64_t wanted = is_for_branches ? scanned.share.directories
					  : scanned.share.entries - scanned.share.directories;

	scan->effort += 2 * EFFORT_OF_GET;
	if (!error && wanted && entry == directory)
		error = db_scan(scan->store->db, key_of_hash(directory, scan->position + 1),
				key_of_hash(directory, UINT64_MAX),
				is_for_branches ? take_branch : take_leaf, scan);
	if (is_for_branches && !scan->is_cut_short)
		code_scanned(scan->out, &scanned);
	return error;
}

static int scan_by_names(struct scan *scan, bool is_for_branches)
{
	for (; scan->offset < scan->count && can_go_on(scan); scan->offset++, scan->position = 0) {
		scan->current = (uint32_t)scan->offset;

		int error = scan_directory(scan, is_for_branches);

		if (error || scan->is_cut_short)
			return error;
	}
	return 0;
}

/* Files that were made together are mostly in one directory. */
static bool find_directory(struct scan *scan, uint64_t directory)
{
	uint32_t low = 0, high = scan->count;

	if (directory_at(scan, scan->current) == directory)
		return true;
	while (high - low > 1) {
		uint32_t middle = low + (high - low) / 2;

		*(directory_at(scan, middle) <= directory ? &low : &high) = middle;
	}
	scan->current = low;
	return directory_at(scan, low) == directory;
}

/* `offset` is the file to go on from, and `position` how many of its names are done with. */
static bool take_record(void *context, const struct db_key *key, struct wire value)
{
	struct scan *scan = context;
	struct summary summary;
	uint64_t file = key_number(key), names = 0;

	if (file != scan->offset)
		scan->position = 0;
	scan->offset = file;
	summary.attr.flags = 0;
	code_summary((struct codec){&value, true}, &summary);
	for (struct item item; can_go_on(scan) && !S_ISDIR(summary.attr.mode) &&
			       names < summary.attr.nlink && item_next(&value, &item);) {
		if (item.kind != ITEM_NAME || ++names <= scan->position)
			continue;
		scan->position = names;
		if (find_directory(scan, item.number))
			consider(scan, item.text, &summary);
	}
	scan->out.wire->failed |= value.failed;
	return !scan->is_cut_short;
}

static int run_scan(struct scan *scan, struct wire given, bool is_for_branches)
{
	if (!is_for_branches)
		code_filter((struct codec){&given, true}, &scan->filter);

	size_t size = wire_left(&given);
	AUTO_FREE uint64_t *directories = must_copy(given.at, size);

	scan->directories = directories;
	scan->count = (uint32_t)(size / sizeof(*directories));
	if (given.failed || !scan->count || wire_left(scan->out.wire) < SCAN_ROOM_MIN)
		return -EINVAL;

	int error = scan->flags & LEAVES_BY_RECORDS
			    ? db_scan(scan->store->db, key_of(TABLE_FILES, scan->offset),
				      key_of(TABLE_FILES, UINT64_MAX), take_record, scan)
			    : scan_by_names(scan, is_for_branches);

	for (size_t i = 0; i < SUMS; i++)
		put_sum(scan, &scan->sums[i]);
	code_scanned(scan->out,
		     &(struct scanned){scan->is_cut_short ? SCANNED_SO_FAR : SCANNED_ALL,
				       .offset = scan->offset, .position = scan->position});
	return error;
}

static int answer(struct inquiry *inquiry, bool is_for_branches)
{
	size_t size = wire_left(&inquiry->given);
	AUTO_FREE void *given = must_copy(inquiry->given.at, size);
	struct scan scan = {
		.store = inquiry->store,
		.out = inquiry->out,
		.flags = is_for_branches ? 0 : (uint32_t)inquiry->request->floor,
		.offset = inquiry->number,
		.position = inquiry->request->position,
	};

	inquiry->group->progress->queried_at = clock_now();

	int error = run_scan(&scan, wire_over(given, size), is_for_branches);

	filter_free(&scan.filter);
	return error;
}

int scans_on_branches(struct inquiry *inquiry)
{
	return answer(inquiry, true);
}

int scans_on_leaves(struct inquiry *inquiry)
{
	return answer(inquiry, false);
}
