/*
 * A member that leaves copies each of its pieces to another while it stays in use, then copies what
 * was written meanwhile, and freezes it only for the last of that. Then come three durable steps,
 * each of which may be repeated: the copy is synced, a note takes the piece's place, and the record
 * is told.
 */
#include <fcntl.h>

#include "hadafs/server/mesh/answers.h"
#include "hadafs/server/regroup/pass.h"
#include "hadafs/server/store/pieces.h"
#include "hadafs/server/store/quotas.h"

#define BATCH 256
#define BATCH_BYTES (256 * MIB)
#define ROUNDS_UNFROZEN 3

struct transfer {
	struct departure departure;
	unsigned home;
	uint32_t stripe;
	int fd; /* -ENOENT while the piece is not made */
	bool has_gone;
	bool is_synced;
	struct piece_id id; /* of the copy */
	struct handle copy;
};

struct batch {
	struct pass *pass;
	size_t count;
	uint64_t bytes;
	char buffer[CHUNK_SIZE];
	struct transfer transfers[BATCH];
};

static int call_copy(struct batch *batch, struct transfer *transfer, struct request request,
		     struct reply *reply)
{
	struct task *task = &batch->pass->task;

	return pass_go_on(batch->pass)
		       ?: handle_call(task->group, &transfer->copy, &request, reply,
				      &task->patience);
}

/* Holes are skipped. Only a request that has the piece copied anew can make one. */
static int copy_range(struct batch *batch, struct transfer *transfer, off_t at, off_t end)
{
	while ((at = lseek(transfer->fd, at, SEEK_DATA)) >= 0 && at < end) {
		off_t hole = lseek(transfer->fd, at, SEEK_HOLE);
		size_t length =
			(size_t)min(min(hole < 0 ? end : hole, end) - at, (off_t)CHUNK_SIZE);
		ssize_t got = pread(transfer->fd, batch->buffer, length, at);
		struct reply reply = {0};

		if (got < 0)
			return -errno;

		int error = call_copy(batch, transfer,
				      (struct request){OP_WRITE, .offset = (uint64_t)at,
						       .data = batch->buffer,
						       .data_length = (uint32_t)got},
				      &reply);

		if (error)
			return error;
		at += (off_t)reply.count;
	}
	return at >= 0 || errno == ENXIO ? 0 : -errno;
}

static int copy_anew(struct batch *batch, struct transfer *transfer, off_t size)
{
	struct task *task = &batch->pass->task;

	handle_close(task->group, &transfer->copy);
	return handle_open(task->group, &transfer->copy, piece_handle(transfer->id),
			   OPEN_WRITE | OPEN_TRUNCATE,
			   quota_of_piece(batch->pass->store, transfer->departure.piece),
			   &task->patience)
		       ?: copy_range(batch, transfer, 0, size);
}

static int copy_written(struct batch *batch, struct transfer *transfer, const uint64_t *written,
			off_t size)
{
	const off_t period = CHUNK_CLASSES * CHUNK_SIZE;
	int error = 0;

	for (off_t class = 0; class < CHUNK_CLASSES; class ++) {
		if (!(written[class / 64] >> class % 64 & 1))
			continue;
		for (off_t at = class * (off_t)CHUNK_SIZE; !error && at < size; at += period) {
			error = copy_range(batch, transfer, at, min(at + (off_t)CHUNK_SIZE, size));
			if (size - at <= period)
				break;
		}
	}
	return error;
}

static int copy_size_and_time(struct batch *batch, struct transfer *transfer, struct stat *status)
{
	struct task *task = &batch->pass->task;
	struct request dating = question(ASK_DATE_PIECE, transfer->id.file);
	struct reply reply = {0};
	uint8_t bytes[16];
	struct wire wire = wire_over(bytes, sizeof(bytes));

	code_time((struct codec){&wire, false}, &status->st_mtim);
	dating.position = transfer->id.part;
	dating.length = 0;
	dating.data = bytes;
	dating.data_length = (uint32_t)wire_used(&wire);
	return call_copy(batch, transfer,
			 (struct request){OP_TRUNCATE, .length = (uint64_t)status->st_size}, &reply)
		       ?: member_call(task->group, transfer->copy.member, &dating, &reply,
				      &task->patience);
}

/* Copies what has changed since the last time. */
static int catch_up(struct batch *batch, struct transfer *transfer)
{
	struct departure *departure = &transfer->departure;
	uint64_t written[ARRAY_SIZE(departure->written)], any = 0;
	struct stat status;

	if (transfer->fd == -ENOENT)
		transfer->fd = piece_descriptor(batch->pass->store, departure->piece, OPEN_READ);
	if (transfer->fd < 0)
		return transfer->fd == -ENOENT ? 0 : transfer->fd;

	bool is_anew =
		atomic_exchange(&departure->is_reshaped, false) || !handle_is_open(&transfer->copy);

	for (size_t i = 0; i < ARRAY_SIZE(written); i++)
		any |= written[i] = atomic_exchange(&departure->written[i], 0);
	if (!is_anew && !any)
		return 0;
	if (fstat(transfer->fd, &status) < 0)
		return -errno;
	transfer->is_synced = false;

	int error = is_anew ? copy_anew(batch, transfer, status.st_size)
			    : copy_written(batch, transfer, written, status.st_size);

	return error ?: copy_size_and_time(batch, transfer, &status);
}

static int copy_round(struct batch *batch, bool syncs)
{
	struct transfer *each, *end = batch->transfers + batch->count;
	int error = 0;

	for (each = batch->transfers; !error && each < end; each++)
		error = each->has_gone ? 0 : catch_up(batch, each);
	for (each = batch->transfers; syncs && !error && each < end; each++) {
		if (handle_is_open(&each->copy) && !each->is_synced)
			error = call_copy(batch, each, (struct request){.op = OP_FSYNC},
					  &(struct reply){0});
		each->is_synced = true;
	}
	return error;
}

static int tell_home(struct pass *pass, const struct transfer *transfers, size_t count)
{
	AUTO_PLAN(plan);

	for (const struct transfer *each = transfers; each < transfers + count; each++) {
		/* The copy went to a member that was then given up. */
		bool is_lost = !map_has(pass->task.map, each->copy.member);

		plan_add(&plan,
			 (struct step){STEP_RESTRIPE, each->home, is_lost ? RESTRIPE_LOST : 0,
				       each->id.file, .stripe = each->stripe,
				       .from = pass->store->number, .to = each->copy.member});
	}
	plan.is_durable = true;

	int error =
		pass_go_on(pass)
			?: plan_run(pass->task.group, pass->task.map, &plan, &pass->task.patience);

	if (error != -ESTALE)
		return error;
	if (count > 1)
		return tell_home(pass, transfers, count / 2)
			       ?: tell_home(pass, transfers + count / 2, count - count / 2);
	return 0; /* it was deleted, and the next sweep takes the copy */
}

static int hand_over(struct batch *batch)
{
	struct store *store = batch->pass->store;
	struct transfer *each, *end = batch->transfers + batch->count;
	int error = 0;

	for (int round = 0; !error && round < ROUNDS_UNFROZEN; round++)
		error = copy_round(batch, round != 1);
	for (each = batch->transfers; !error && each < end; each++)
		departure_freeze(store->gates, &each->departure);
	error = error ?: copy_round(batch, true);
	crash_point("copied");
	for (each = batch->transfers; !error && each < end; each++)
		error = piece_forward(store, each->departure.piece, each->copy.member);
	error = error ?: pieces_sync_names(store);
	crash_point("forwarded");
	return error ?: tell_home(batch->pass, batch->transfers, batch->count);
}

static int finish_batch(struct batch *batch, int error)
{
	if (!error && batch->count)
		error = hand_over(batch);
	for (struct transfer *each = batch->transfers; each < batch->transfers + batch->count;
	     each++) {
		departure_end(batch->pass->store->gates, &each->departure);
		handle_close(batch->pass->task.group, &each->copy);
		close_at_exit(&each->fd);
	}
	batch->count = batch->bytes = 0;
	return error;
}

/* By room, so that a full member gets nothing. */
static unsigned choose_member(struct pass *pass, struct piece_id piece, uint64_t *room)
{
	const struct map *map = pass->task.map;
	unsigned chosen = map_choose(map, mix(piece.file) + piece.part);

	for (uint32_t i = 0; i < map->count; i++)
		if (map_is_open(map, map->members[i]) && room[map->members[i]] / 2 > room[chosen])
			chosen = map->members[i];
	return chosen;
}

static void add_transfer(struct batch *batch, const struct found *file, uint32_t stripe,
			 uint64_t *room)
{
	struct store *store = batch->pass->store;
	struct transfer *transfer = &batch->transfers[batch->count++];
	struct piece_id piece = piece_of(&file->summary, stripe);
	int forwarded = piece_find_forwarding(store, piece);
	unsigned member =
		forwarded >= 0 ? (unsigned)forwarded : choose_member(batch->pass, piece, room);
	struct summary moved = file->summary;
	struct piece_status status = {0};

	summary_restripe(&moved, stripe, member);
	*transfer = (struct transfer){
		.departure.piece = piece,
		.home = file->home,
		.stripe = stripe,
		.fd = -ENOENT,
		.has_gone = forwarded >= 0,
		.id = piece_of(&moved, stripe),
		.copy.member = member,
	};
	departure_begin(store->gates, &transfer->departure);
	piece_measure(store, piece, &status);
	batch->bytes += 512 * status.blocks;
	room[member] -= min(room[member], 512 * status.blocks);
}

static int measure_room(struct pass *pass, uint64_t room[GROUP_MEMBERS_MAX])
{
	struct task *task = &pass->task;
	AUTO_FREE struct survey *all =
		survey_map(task->group, task->map, question(ASK_SPACE, 0), &task->patience);

	for (struct answer *answer = all->answers; answer < all->answers + all->count; answer++) {
		struct fs_stats stats = {0};

		if (!answer->status)
			code_space((struct codec){&answer->wire, true}, &stats);
		room[answer->member] = stats.blocks_free * 4096;
	}
	return survey_error(all);
}

/* Moves those of a page of summaries, and sets `*last` to the last file among them. */
static int move_page(struct batch *batch, unsigned home, struct wire page, uint64_t *last)
{
	struct pass *pass = batch->pass;
	uint64_t room[GROUP_MEMBERS_MAX] = {0};
	int error = measure_room(pass, room);

	while (!error && wire_left(&page)) {
		struct found file = {.home = home};

		code_summary((struct codec){&page, true}, &file.summary);
		if (page.failed)
			return finish_batch(batch, -EIO);
		*last = ino_of(&file);
		if (piece_is_pinned(pass->store, *last)) {
			pass_put_off(pass, *last,
				     "it is pinned by a program that has its descriptor");
			continue;
		}
		for (uint32_t i = 0; !error && i < file.summary.stripe_count; i++) {
			if (file.summary.stripes[i] == pass->store->number)
				add_transfer(batch, &file, i, room);
			if (batch->count == BATCH || batch->bytes >= BATCH_BYTES)
				error = finish_batch(batch, 0);
		}
	}
	return finish_batch(batch, error);
}

/* A stripe that has no piece yet must move as well, so this goes by the records. */
static int move_those_of(struct batch *batch, unsigned home)
{
	struct task *task = &batch->pass->task;
	AUTO_FREE void *room = must_realloc(NULL, IO_MAX);
	struct request request = question(ASK_STRIPES, 0);

	request.position = task->group->self;
	request.length = IO_MAX;
	request.epoch = map_tag(task->map);
	for (;;) {
		struct reply reply = {.data = room};
		int error = pass_go_on(batch->pass)
				    ?: member_call(task->group, home, &request, &reply,
						   &task->patience);

		if (error || !reply.data_length)
			return error;
		error = move_page(batch, home, wire_over(room, reply.data_length), &request.offset);
		if (error)
			return error;
	}
}

int move_pieces(struct pass *pass)
{
	AUTO_FREE struct batch *batch = must_realloc(NULL, sizeof(*batch));
	const struct map *map = pass->task.map;
	int error = 0;

	batch->pass = pass;
	batch->count = batch->bytes = 0;
	for (uint32_t i = 0; !error && i < map->count; i++)
		error = move_those_of(batch, map->members[i]);
	return error;
}
