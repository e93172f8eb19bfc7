/* Lending a piece's descriptor to a client on this node. lwfs/client/loan.h has the other side. */
#include "hadafs/server/bridge/bridge.h"
#include "hadafs/server/store/pieces.h"
#include "hadafs/server/store/quotas.h"

static bool can_lend(const struct task *task, const struct open *open)
{
	return task->bridge->lends && task->call->is_local && !is_directory(&open->file) &&
	       open->file.summary.stripe_count == 1 &&
	       open->pieces[0].member == task->group->self &&
	       !(open->flags & (OPEN_SYNC | OPEN_DATA_SYNC));
}

static int hand_over(struct task *task, struct open *open)
{
	struct store *store = &task->group->store;
	int error = piece_reach(task, open, 0, task->request->length);

	if (error)
		return error;

	/* In this order, a member that starts to leave can't miss the pin. */
	bool was_pinned = open->pin.file;

	pin_place(store, &open->pin, &open->file.summary);
	if (!was_pinned && !map_is_open(store->map, store->number)) {
		pin_remove(store, &open->pin);
		return -EOPNOTSUPP;
	}

	int fd = piece_descriptor(store, piece_of(&open->file.summary, 0), open->flags);

	if (fd < 0)
		return fd;
	task->call->payload->descriptor = fd;
	task->call->payload->has_descriptor = true;
	return 0;
}

int bridge_lend(struct task *task)
{
	const struct request *request = task->request;
	struct store *store = &task->group->store;
	struct open *open = task->call->open;
	bool writes = request->length || !(open->flags & OPEN_READ);

	if (request->flags & BORROW_RETURN) {
		pin_allow(store, &open->pin, request->offset, 0);
		return 0;
	}

	/* Before the check, so that loans_call_in() waits for this one too. */
	task->bridge->last_loan = clock_now();
	if (!can_lend(task, open))
		return -EOPNOTSUPP;

	int error = open_prepare(task, open, writes ? OPEN_WRITE : OPEN_READ);

	if (!error && (request->flags & BORROW_DESCRIPTOR))
		error = hand_over(task, open);

	/* The first ceiling. Writes that get no allowance come to the server, and raise it. */
	if (!error && request->length && (request->flags & BORROW_DESCRIPTOR) &&
	    open->pin.counted && !counted_headroom(open->pin.counted))
		capacity_make_room(task, open->file.summary.quota, task->group->self, 0);
	if (!error)
		task->reply->count = pin_allow(store, &open->pin, request->offset, request->length);
	return error;
}

void loans_call_in(struct bridge *bridge)
{
	if (!atomic_exchange(&bridge->lends, false))
		return;

	uint64_t end = bridge->last_loan + LOAN_TIME, now = clock_now();

	if (end > now)
		clock_sleep(end - now);
}
