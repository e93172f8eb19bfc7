#include "hadafs/server/mesh/answers.h"

#include <errno.h>

#include "hadafs/server/mesh/directories.h"
#include "hadafs/server/mesh/gossip.h"
#include "hadafs/server/mesh/roll.h"
#include "hadafs/server/mesh/transactions.h"
#include "hadafs/server/mover/mover.h"
#include "hadafs/server/query/scans.h"
#include "hadafs/server/store/ledger.h"
#include "hadafs/server/store/locks.h"
#include "hadafs/server/store/membership.h"
#include "hadafs/server/store/pieces.h"
#include "hadafs/server/store/quotas.h"
#include "hadafs/server/store/xattrs.h"

void code_listed(struct codec codec, struct listed *listed)
{
	code64(codec, &listed->hash);
	if (!listed->hash)
		return;
	code_string(codec, &listed->name);
	code_target(codec, &listed->target);
	code32(codec, &listed->has_summary);
	if (listed->has_summary)
		code_summary(codec, &listed->summary);
}

void code_space(struct codec codec, struct fs_stats *stats)
{
	code64(codec, &stats->blocks);
	code64(codec, &stats->blocks_free);
	code64(codec, &stats->files);
	code64(codec, &stats->files_free);
}

static int read_summary(struct store *store, uint64_t file, struct summary *summary)
{
	return ledger_check_file(store, file) ?: store_get_summary(store, file, summary);
}

/* Most files are at home with their name's keeper, which saves the bridge a question. */
static void put_listed(struct inquiry *inquiry, struct listed *listed, bool with_summary)
{
	listed->has_summary =
		with_summary && listed->target.home == inquiry->store->number &&
		read_summary(inquiry->store, listed->target.id.ino, &listed->summary) == 0;
	code_listed(inquiry->out, listed);
}

static int on_name(struct inquiry *inquiry)
{
	struct name name = {inquiry->number, inquiry->request->name};
	struct listed listed = {.hash = 1};
	int error = ledger_check_name(inquiry->store, name)
			    ?: store_get_target(inquiry->store, name, &listed.target);

	if (!error)
		put_listed(inquiry, &listed, true);
	return error;
}

static int on_summary(struct inquiry *inquiry)
{
	struct summary summary;
	int error = read_summary(inquiry->store, inquiry->number, &summary);

	if (!error)
		code_summary(inquiry->out, &summary);
	return error;
}

static int on_share(struct inquiry *inquiry)
{
	struct share share;
	int error = store_get_share(inquiry->store, inquiry->number, &share);

	code_share(inquiry->out, &share);
	return error;
}

static bool is_nearly_full(const struct inquiry *inquiry)
{
	return wire_left(inquiry->out.wire) < LISTED_SIZE_MAX;
}

static bool list_one(void *context, const struct db_key *key, struct wire value)
{
	struct inquiry *inquiry = context;
	char name[NAME_MAX + 1];
	struct listed listed = {.hash = key_name(key, name), .name = name};

	code_target((struct codec){&value, true}, &listed.target);
	put_listed(inquiry, &listed, inquiry->request->floor);
	inquiry->out.wire->failed |= !wire_finished(&value);
	return !is_nearly_full(inquiry);
}

static int on_listing(struct inquiry *inquiry)
{
	uint64_t directory = inquiry->number;
	int error = ledger_check_directory(inquiry->store, directory);

	error = error
			?: db_scan(inquiry->store->db,
				   key_of_hash(directory, inquiry->request->position + 1),
				   key_of_hash(directory, UINT64_MAX), list_one, inquiry);
	if (!is_nearly_full(inquiry))
		code_listed(inquiry->out, &(struct listed){0});
	return error;
}

static int on_record(struct inquiry *inquiry)
{
	AUTO_VALUE(value);
	int error =
		ledger_check_file(inquiry->store, inquiry->number)
			?: db_get(inquiry->store->db, key_of(TABLE_FILES, inquiry->number), &value);

	wire_put(inquiry->out.wire, value.wire.at, wire_left(&value.wire));
	return error == -ENOENT ? -ESTALE : error;
}

static bool list_if_striped(void *context, UNUSED const struct db_key *key, struct wire value)
{
	struct inquiry *inquiry = context;
	struct summary summary = {0};

	code_summary((struct codec){&value, true}, &summary);
	if (summary_has_stripe_on(&summary, inquiry->request->position))
		code_summary(inquiry->out, &summary);
	return !is_nearly_full(inquiry);
}

static int on_stripes(struct inquiry *inquiry)
{
	return db_scan(inquiry->store->db, key_of(TABLE_FILES, inquiry->number + 1),
		       key_of(TABLE_FILES, UINT64_MAX), list_if_striped, inquiry);
}

static struct piece_id piece_asked(const struct inquiry *inquiry)
{
	return (struct piece_id){inquiry->number, (uint32_t)inquiry->request->position};
}

static int on_date_piece(struct inquiry *inquiry)
{
	struct timespec mtime = {0};

	code_time((struct codec){&inquiry->given, true}, &mtime);
	return piece_set_mtime(inquiry->store, piece_asked(inquiry), mtime);
}

static int on_piece(struct inquiry *inquiry)
{
	struct piece_status status = {0};
	int error = piece_measure(inquiry->store, piece_asked(inquiry), &status);

	code_piece_status(inquiry->out, &status);
	return error;
}

static int on_space(struct inquiry *inquiry)
{
	struct fs_stats stats = {0};
	int error = store_measure(inquiry->store, &stats);

	code_space(inquiry->out, &stats);
	return error;
}

static bool next_number(struct inquiry *inquiry, uint64_t *number)
{
	*number = wire_get64(&inquiry->given);
	return !inquiry->given.failed;
}

static int on_known(struct inquiry *inquiry)
{
	struct summary summary;

	for (uint64_t file; next_number(inquiry, &file);) {
		uint8_t is_known = read_summary(inquiry->store, file, &summary) != -ESTALE;

		wire_put(inquiry->out.wire, &is_known, 1);
	}

	/* A record that is gone must stay gone, before its pieces go. */
	db_sync(inquiry->store->db);
	return 0;
}

static int on_prepare(struct inquiry *inquiry)
{
	int error = ledger_prepare(inquiry->store, inquiry->number, inquiry->request->epoch,
				   inquiry->given);

	/* A coordinator's own is synced with its decision. */
	if (!error && id_giver(inquiry->number) != inquiry->store->number) {
		db_sync(inquiry->store->db);
		crash_point("prepared");
	}
	return error;
}

static int on_commit(struct inquiry *inquiry)
{
	crash_point("committing");
	ledger_commit(inquiry->store, inquiry->number);
	crash_point("committed");
	return 0;
}

static int on_sync(struct inquiry *inquiry)
{
	db_sync(inquiry->store->db);
	return 0;
}

static int on_settle(struct inquiry *inquiry)
{
	for (uint64_t transaction; next_number(inquiry, &transaction);)
		ledger_commit(inquiry->store, transaction);
	return on_sync(inquiry);
}

static int on_abort(struct inquiry *inquiry)
{
	ledger_abort(inquiry->store, inquiry->number);
	return 0;
}

static int on_outcome(struct inquiry *inquiry)
{
	if (transaction_is_known(inquiry->group, inquiry->number))
		return 0;
	return store_is_in_doubt(inquiry->store) ? -ENOTCONN : -ECANCELED;
}

static int on_forget(struct inquiry *inquiry)
{
	directory_forget(inquiry->group->directories, inquiry->number);
	return 0;
}

static int on_remove_pieces(struct inquiry *inquiry)
{
	int error = 0;

	for (uint64_t file; !error && next_number(inquiry, &file);)
		error = piece_remove(inquiry->store,
				     (struct piece_id){file, wire_get32(&inquiry->given)});
	return error;
}

static int on_quota(struct inquiry *inquiry)
{
	return quotas_answer(inquiry->store, inquiry->request, inquiry->out.wire);
}

static int (*const handlers[ASK_LIMIT])(struct inquiry *inquiry) = {
	[ASK_NAME] = on_name,
	[ASK_SUMMARY] = on_summary,
	[ASK_SHARE] = on_share,
	[ASK_LISTING] = on_listing,
	[ASK_PIECE] = on_piece,
	[ASK_SPACE] = on_space,
	[ASK_KNOWN] = on_known,
	[ASK_PREPARE] = on_prepare,
	[ASK_COMMIT] = on_commit,
	[ASK_SETTLE] = on_settle,
	[ASK_ABORT] = on_abort,
	[ASK_OUTCOME] = on_outcome,
	[ASK_SYNC] = on_sync,
	[ASK_FORGET] = on_forget,
	[ASK_REMOVE_PIECES] = on_remove_pieces,
	[ASK_STANDING] = gossip_on_standing,
	[ASK_PROPOSE] = gossip_on_proposal,
	[ASK_RECORD] = on_record,
	[ASK_STRIPES] = on_stripes,
	[ASK_DATE_PIECE] = on_date_piece,
	[ASK_MOVES] = scans_on_moves,
	[ASK_BRANCHES] = scans_on_branches,
	[ASK_LEAVES] = scans_on_leaves,
	[ASK_QUOTA] = on_quota,
	[ASK_ROLL] = roll_on_call,
};

/* What is given and the answer may share their memory: no handler writes ahead of its reading. */
static int answer(struct group *group, struct call *call)
{
	const struct request *request = call->request;
	struct wire out = wire_over(call->payload->memory, request->length);
	struct inquiry inquiry = {
		.group = group,
		.store = &group->store,
		.request = request,
		.number = request->offset,
		.given = wire_over(request->data, request->data_length),
		.out = {&out, false},
	};

	if (request->flags >= ASK_LIMIT || !handlers[request->flags])
		return -EOPNOTSUPP;

	int error = handlers[request->flags](&inquiry);

	/* What it read may have been under the next map. The ledger sees to what it wrote. */
	if (request->flags != ASK_PREPARE)
		error = store_check_tag(&group->store, request->epoch) ?: error;
	payload_filled(call->payload, wire_used(&out));
	return error ?: out.failed ? -EIO : 0;
}

static int change(struct store *store, const struct request *request)
{
	int error =
		ledger_run(store, request->epoch, wire_over(request->data, request->data_length));

	if (!error && (request->flags & CHANGE_DURABLY))
		db_sync(store->db);
	return error;
}

static int check_hold(struct store *store, const struct holder *holder)
{
	LOCKED(&store->mutex);
	return holder_check(store, holder);
}

static int serve_hold(struct store *store, struct call *call)
{
	const struct request *request = call->request;

	switch (request->op) {
	case OP_MARK:
		return holder_mark(store, call->open, request->flags);
	case OP_FSYNC:
		db_sync(store->db);
		return check_hold(store, call->open);
	case OP_FLUSH: /* only to learn that the hold, and so its locks, are still here */
		return check_hold(store, call->open);
	case OP_LOCK:
	case OP_TEST_LOCK:
	case OP_FLOCK:
		return locks_serve(store, call->open, request, call->reply);
	default:
		return -EOPNOTSUPP;
	}
}

static int open_file(struct store *store, struct call *call)
{
	struct file_id id = call->request->file.id;
	struct holder *holder = NULL;
	struct piece_id piece = {id.ino, (uint32_t)(id.stamp / PIECE_STAMP - 1)};
	uint64_t quota =
		call->request->file.path ? strtoull(call->request->file.path, NULL, 10) : 0;
	int error = id.stamp % PIECE_STAMP
			    ? holder_open(store, id.ino, call->request->flags & OPEN_WRITE, &holder)
			    : piece_open(store, piece, call->request->flags, quota, &holder);

	call->open = holder;
	return error;
}

/* Any server answers these. For all others, one with no share of the group is as good as away. */
static bool needs_no_share(const struct request *request)
{
	uint32_t what = request->op == OP_ASK ? request->flags : 0;

	return what == ASK_STANDING || what == ASK_PROPOSE || what == ASK_OUTCOME ||
	       what == ASK_FORGET || request->op == OP_MOVE;
}

static int run(struct backend *backend, struct call *call)
{
	struct group *group = container_of(backend, struct group, answers);
	const struct holder *holder = call->open;

	if (holder)
		return (holder->hold ? serve_hold : piece_serve)(&group->store, call);
	if (group_map(group)->id && store_check_tag(&group->store, call->request->epoch))
		return -EREMCHG;
	if (!store_is_member(&group->store) && !needs_no_share(call->request))
		return -ENOTCONN;
	switch (call->request->op) {
	case OP_ASK:
		return answer(group, call);
	case OP_CHANGE:
		return change(&group->store, call->request);
	case OP_MOVE:
		return mover_answer(group->mover, call);
	case OP_OPEN:
		return open_file(&group->store, call);
	case OP_READLINK:
	case OP_GETXATTR:
	case OP_SETXATTR:
	case OP_LISTXATTR:
	case OP_REMOVEXATTR:
		return xattrs_serve(&group->store, call);
	default:
		return -EOPNOTSUPP;
	}
}

static void close_open(struct backend *backend, void *open)
{
	struct holder *holder = open;

	if (holder->hold)
		holder_close(&container_of(backend, struct group, answers)->store, holder);
	else
		piece_close(holder);
}

static void abandon(struct backend *backend, void *open, UNUSED bool has_moved)
{
	holder_abandon(&container_of(backend, struct group, answers)->store, open);
}

void answers_start(struct group *group)
{
	group->answers = (struct backend){.run = run, .close = close_open, .abandon = abandon};
}
