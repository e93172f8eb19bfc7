/*
 * Sharing out a directory's capacity among the members; store/quotas.h has their side. One bridge
 * at a time stops them all, adds up what they use, and gives each an equal part of the rest. So
 * nothing is stored, and whatever a crash interrupts, the next refused write puts right.
 */
#include "hadafs/server/bridge/bridge.h"
#include "hadafs/server/store/quotas.h"

static struct request ask_about(uint64_t quota, enum quota_verb verb)
{
	struct request request = question(ASK_QUOTA, quota);

	request.position = verb;
	request.length = sizeof(uint64_t);
	return request;
}

static uint64_t used_by(const struct answer *answer)
{
	struct wire wire = answer->wire;

	return answer->status ? 0 : wire_get64(&wire);
}

static uint64_t used_in_all(const struct survey *all)
{
	uint64_t used = 0;

	for (size_t i = 0; i < all->count; i++)
		used += used_by(&all->answers[i]);
	return used;
}

uint64_t capacity_used(struct task *task, uint64_t quota)
{
	struct request request = ask_about(quota, QUOTA_COUNT);
	AUTO_FREE struct survey *all = survey(task->group, NULL, 0, &request, NULL);

	return used_in_all(all);
}

/* Returns what is not in use. The member in need is served first. */
static uint64_t share_out(struct task *task, const struct summary *top, unsigned needy,
			  uint64_t need)
{
	struct request request = ask_about(top->quota, QUOTA_FREEZE);
	AUTO_FREE struct survey *all = survey(task->group, NULL, 0, &request, NULL);
	AUTO_FREE struct request *allotments = must_realloc(NULL, all->count * sizeof(request));
	uint64_t spare = top->capacity - min(top->capacity, used_in_all(all));
	uint16_t members[GROUP_MEMBERS_MAX];
	size_t count = 0;

	need = min(need, spare);
	for (const struct answer *each = all->answers; each < all->answers + all->count; each++) {
		if (each->status)
			continue;
		allotments[count] = ask_about(top->quota, QUOTA_ALLOT);
		allotments[count].floor = used_by(each) + (each->member == needy ? need : 0);
		members[count++] = (uint16_t)each->member;
	}
	for (size_t i = 0; i < count; i++)
		allotments[i].floor += (spare - need) / count;
	if (count)
		free(survey_each(task->group, members, count, allotments, NULL));
	return spare;
}

int capacity_make_room(struct task *task, uint64_t quota, unsigned member, uint64_t need)
{
	struct request turn = ask_about(quota, QUOTA_TAKE_TURN);
	unsigned keeper = map_keeper(task->map, mix(quota));
	uint64_t nothing;
	struct found top;
	int error = find_by_number(task, quota, &top);

	if (error)
		return error == -ESTALE ? -EDQUOT : error;

	/* If the keeper is away, the bridges do without turns. */
	error = member_call(task->group, keeper, &turn, &(struct reply){.data = &nothing}, NULL);
	if (error == -EAGAIN)
		return error;

	uint64_t spare = share_out(task, &top.summary, member, need);

	turn.position = QUOTA_END_TURN;
	if (!error)
		member_call(task->group, keeper, &turn, &(struct reply){.data = &nothing}, NULL);
	return spare < need ? -EDQUOT : 0;
}

void capacity_limit_stats(struct task *task, struct fs_stats *stats)
{
	struct found file;

	/* Nobody is asked which directory it is, so a member that is away holds no statfs up. */
	if (!directory_recall(task->group->directories, task->request->file.id.ino, &file) ||
	    !file.summary.quota || find_by_number(task, file.summary.quota, &file))
		return;

	uint64_t capacity = file.summary.capacity;
	uint64_t spare = capacity - min(capacity, capacity_used(task, file.summary.quota));

	stats->blocks = capacity / stats->block_size;
	stats->blocks_free = min(stats->blocks_free, spare / stats->block_size);
	stats->blocks_available = stats->blocks_free;
}
