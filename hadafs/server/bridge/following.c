/*
 * While a group changes, the record and the pieces of an open file move, and its handles follow.
 * After a home has restarted, they are announced to it again.
 */
#include "hadafs/server/bridge/bridge.h"
#include "hadafs/server/mesh/roll.h"
#include "hadafs/server/mesh/upkeep.h"

/* Opens that were being made as the map changed are followed too. */
#define FOLLOWING_TIME (2 * NS_PER_SECOND)

static int follow(struct task *task, struct open *open)
{
	struct summary *summary = &open->file.summary;
	struct found file;

	if (wait_for_mutex(&open->opening, &task->patience.waiter))
		return -EIO;
	note_home(task->bridge, ino_of(&open->file), open->file.home);

	int error = find_afresh(task, ino_of(&open->file), &file);

	if (!error && file.home != open->hold.member) {
		/* A record moves only while its file has no lock. */
		if (handle_is_open(&open->hold))
			open->has_locked = false;
		handle_redirect(task->group, &open->hold, file.home);
		open->file.home = file.home;
		open->is_marked = false;
	}
	for (uint32_t i = 0; !error && i < summary->stripe_count; i++) {
		if (file.summary.stripes[i] == summary->stripes[i] &&
		    piece_of(&file.summary, i).part == piece_of(summary, i).part)
			continue;
		summary->made |= file.summary.made & UINT64_C(1) << i;
		summary->apart |= file.summary.apart & UINT64_C(1) << i;
		summary->stripes[i] = file.summary.stripes[i];
		handle_redirect(task->group, &open->pieces[i], summary->stripes[i]);
	}
	pthread_mutex_unlock(&open->opening);
	return error;
}

int open_chase(struct task *task, struct open *open, int error)
{
	if (error != -EMOVED && error != -EREMCHG && error != -ESTALE)
		return error;
	return follow(task, open) ?: patience_pause(&task->patience) ?: -ERESTART;
}

/* Lets go of `open`, if any, and takes the next one. */
static struct open *next_to_follow(struct bridge *bridge, struct open *open)
{
	pthread_mutex_lock(&bridge->listing_opens);

	struct open *next = bridge->group.stopping ? NULL : open ? open->next : bridge->opens;
	bool is_ours_to_close = open && open->is_closed;

	if (next)
		next->is_being_followed = true;
	if (open)
		open->is_being_followed = false;
	pthread_mutex_unlock(&bridge->listing_opens);
	if (is_ours_to_close)
		open_close(&bridge->group, open);
	return next;
}

static struct task brief_task(struct bridge *bridge)
{
	struct task task = {.bridge = bridge, .group = &bridge->group};

	task_renew(&task);
	task.patience.waiter.deadline = clock_now() + NS_PER_SECOND;
	return task;
}

/* After one failure the round is lost, and the rest of the list is only passed through. */
static void answer_roll_call(struct bridge *bridge)
{
	bool has_failed = false;
	uint64_t round;

	if (!roll_is_called(&bridge->group, &round))
		return;
	for (struct open *open = NULL; (open = next_to_follow(bridge, open));) {
		struct task task = brief_task(bridge);
		int error = has_failed ? 0 : open_announce(&task, open);

		has_failed |= error && error != -ESTALE;
	}
	if (!has_failed && !bridge->group.stopping)
		bridge->group.announced = round;
}

/* Otherwise a file that is open, but has moved, would be gone once it is deleted. */
uint64_t opens_follow_all(struct group *group)
{
	struct bridge *bridge = container_of(group, struct bridge, group);
	const struct map *map = group_map(group);

	answer_roll_call(bridge);
	if (map->phase == PHASE_NAMES ||
	    (bridge->followed_epoch && bridge->followed_epoch != map->epoch))
		bridge->follow_until = clock_now() + FOLLOWING_TIME;
	bridge->followed_epoch = map->epoch;
	if (clock_now() > bridge->follow_until)
		return 2 * UPKEEP_PERIOD;
	for (struct open *open = NULL; (open = next_to_follow(bridge, open));) {
		struct task task = brief_task(bridge);

		if (follow(&task, open) == 0 && !open->has_locked)
			hold_reach(&task, open);
	}
	return 2 * UPKEEP_PERIOD;
}
