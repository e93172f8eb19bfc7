#include "hadafs/server/mesh/roll.h"

#include <errno.h>

#include "hadafs/server/mesh/survey.h"
#include "hadafs/server/mesh/upkeep.h"

#define ASKING_PERIOD (250 * NS_PER_MS)

int roll_on_call(struct inquiry *inquiry)
{
	struct group *group = inquiry->group;

	if (inquiry->request->position >= group->count)
		return -EINVAL;

	struct member *home = &group->members[inquiry->request->position];

	LOCKED(&group->changing);
	if (home->roll != inquiry->number) {
		home->roll = inquiry->number;
		home->roll_round = ++group->roll_calls;
	}
	return group->announced >= home->roll_round ? 0 : -EAGAIN;
}

struct search {
	struct group *group;
	const struct map *map;
	uint64_t roll;
};

static bool recover_if_live(void *context, UNUSED const struct db_key *key, struct wire value)
{
	const struct search *search = context;
	struct summary summary = {0};

	if (search->group->stopping || group_map(search->group) != search->map)
		return false;
	code_summary((struct codec){&value, true}, &summary);
	if (!value.failed && (summary.flags & FILE_LIVE))
		hold_recover(&search->group->store, summary.attr.id.ino, search->roll);
	return true;
}

/* While records move, an announcement may be left behind at a former home. */
uint64_t roll_take(struct group *group)
{
	struct search search = {group, group_map(group), group->store.roll};
	struct request request = question(ASK_ROLL, search.roll);

	if (!search.roll || !search.map->count || search.map->phase == PHASE_NAMES)
		return ASKING_PERIOD;
	request.position = group->self;

	AUTO_FREE struct survey *answers = survey_map(group, search.map, request, NULL);

	if (!survey_error(answers) &&
	    !db_scan_table(group->store.db, TABLE_FILES, recover_if_live, &search) &&
	    group_map(group) == search.map)
		holds_end_roll(&group->store, search.roll);
	return ASKING_PERIOD;
}
