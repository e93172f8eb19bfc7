#include "hadafs/server/regroup/regroup.h"

#include "hadafs/orders.h"
#include "hadafs/server/mesh/gossip.h"
#include "hadafs/server/mesh/upkeep.h"
#include "hadafs/server/regroup/pass.h"
#include "hadafs/server/store/ledger.h"
#include "hadafs/server/store/membership.h"

/* Moves wait until there has been no query for a while, but not for ever. Then they get a turn. */
#define QUIET_TIME NS_PER_SECOND
#define YIELDING_LIMIT (30 * NS_PER_SECOND)
#define TURN_TIME (5 * NS_PER_SECOND)

int pass_go_on(struct pass *pass)
{
	struct group *group = pass->task.group;

	pass->task.patience = patience_of(group);
	return group->stopping ? -EINTR : group_map(group) == pass->task.map ? 0 : -EREMCHG;
}

static void add_delay(struct pass *pass, struct trouble trouble)
{
	struct wire attempt = pass->delays;

	code_trouble((struct codec){&attempt, false}, &trouble);
	if (!attempt.failed)
		pass->delays = attempt;
}

void pass_put_off(struct pass *pass, uint64_t file, const char *why)
{
	pass->is_unfinished = true;
	if (!why || wire_left(&pass->delays) < PATH_MAX)
		return;

	AUTO_FREE char *path = path_of_file(&pass->task, file);

	add_delay(pass, (struct trouble){EBUSY, path, why});
}

/* A query sets the time and then reads the flag, so one of the two sees the other. */
static bool claim_quiet(struct pass *pass)
{
	struct progress *progress = pass->task.group->progress;

	progress->is_moving = true;
	if (clock_now() >= pass->turn_ends && clock_now() < progress->queried_at + QUIET_TIME)
		progress->is_moving = false;
	return progress->is_moving;
}

int pass_move(struct pass *pass, const struct plan *plan)
{
	struct group *group = pass->task.group;
	uint64_t since = clock_now();
	int error;

	while (!(error = pass_go_on(pass)) && !claim_quiet(pass)) {
		clock_sleep(UPKEEP_PERIOD / 10);
		if (clock_now() > since + YIELDING_LIMIT)
			pass->turn_ends = clock_now() + TURN_TIME;
	}
	error = error ?: plan_run(group, pass->task.map, plan, &pass->task.patience);
	group->progress->is_moving = false;
	return error;
}

static int run_pass(struct pass *pass)
{
	const struct map *map = pass->task.map;

	/* What was planned by the last map may yet add a name here. */
	if (map->phase == PHASE_NAMES)
		return ledger_check_epoch(pass->store) ?: move_names(pass);
	return map_is_open(map, pass->store->number) ? 0 : move_pieces(pass);
}

uint64_t regroup_run(struct group *group)
{
	struct progress *progress = group->progress;
	uint8_t room[DELAYS_SIZE_MAX];
	struct pass pass = {task_of_server(group), &group->store,
			    .delays = wire_over(room, sizeof(room))};
	const struct map *map = pass.task.map;

	if (!map->phase || !store_is_member(&group->store) || progress->finished == map_tag(map))
		return UPKEEP_UNTIL_WOKEN;

	uint64_t start = clock_now();
	int error = run_pass(&pass);

	if (error == -EREMCHG)
		gossip_catch_up(group, map);
	else if (error && error != -EBUSY && error != -EINTR)
		add_delay(&pass, (struct trouble){.error = (uint32_t)-error});

	LOCKED(&progress->mutex);
	progress->delays_size = (uint32_t)wire_used(&pass.delays);
	memcpy(progress->delays, room, progress->delays_size);
	if (!error && !pass.is_unfinished)
		progress->finished = map_tag(map);

	/* Waiting for a user must not keep the tables busy. */
	return progress->delays_size
		       ? min(max(clock_now() - start, UPKEEP_PERIOD), 5 * NS_PER_SECOND)
		       : UPKEEP_PERIOD / 10;
}
