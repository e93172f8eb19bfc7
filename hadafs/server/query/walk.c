#include "hadafs/server/query/walk.h"

#include "hadafs/server/query/scans.h"

#define PATH_LENGTH_MAX 60000
#define ANSWERS_ROOM (32 * MIB) /* for all members together */

/* Reading so many records in a row costs as much as finding one. */
#define SCAN_ADVANTAGE 12

struct walker {
	bool is_out; /* it is down, or has left the group */
	bool has_more;
	uint64_t moves;
	uint64_t offset, position;
};

void branches_add(struct branches *branches, const struct branch *branch)
{
	if (branches->count == branches->room) {
		branches->room = 2 * branches->room + 16;
		branches->each = must_realloc(branches->each, branches->room * sizeof(*branch));
	}
	branches->each[branches->count++] = *branch;
}

void branches_free(struct branches *branches)
{
	for (size_t i = 0; i < branches->count; i++)
		free(branches->each[i].path);
	free(branches->each);
	*branches = (struct branches){0};
}

void walk_trouble(struct walk *walk, int error, const char *path, const char *text)
{
	walk->has_had_trouble = true;
	report_trouble(&walk->stream, error, path,
		       text
			       ?: error == -EIO ? "the answer is incomplete, since a server is down"
						: NULL);
}

static void give_up_on(struct walk *walk, size_t place, int error)
{
	char text[96];

	walk->walkers[place] = (struct walker){.is_out = true};

	/* One that has left had nothing, or else the others' counts of moves will tell. */
	if (error == -EREMCHG)
		return;
	snprintf(text, sizeof(text), "the answer is incomplete, since hadafsd-%u does not answer",
		 walk->map->members[place]);
	walk_trouble(walk, -EIO, walk->query.path, text);
}

/* Nothing listens where a server that is down would, so there is no use in waiting. */
static int ask_for_moves(struct walk *walk, struct task *task, size_t place, uint64_t tag,
			 struct moves *moves)
{
	unsigned member = walk->map->members[place];
	uint8_t answer[ANSWER_SIZE];
	struct request request = question(ASK_MOVES, 0);
	struct reply reply = {.data = answer};

	request.epoch = tag;
	task->patience = patience_of(task->group);
	task->group->members[member].away_until = 0;
	for (;;) {
		int error = member_call(task->group, member, &request, &reply, NULL);
		struct wire wire = wire_over(answer, reply.data_length);

		if (!error)
			code_moves((struct codec){&wire, true}, moves);
		if (error == -ENOTCONN && !map_has(group_map(task->group), member))
			return -EREMCHG;
		if (error == -ENOTCONN ? task->group->members[member].last_outcome == -ECONNREFUSED
				       : error || !moves->is_busy || !tag)
			return error;
		if (patience_pause(&task->patience))
			return -EIO;
	}
}

static int count_moves(struct walk *walk, struct task *task, uint64_t tag, bool *have_changed)
{
	walk->records = 0;
	for (size_t i = 0; i < walk->map->count; i++) {
		struct moves moves = {0};
		int error = walk->walkers[i].is_out ? 0 : ask_for_moves(walk, task, i, tag, &moves);

		if (error == -EREMCHG && tag)
			return error;
		if (error)
			give_up_on(walk, i, error);
		*have_changed |= !error && moves.count != walk->walkers[i].moves;
		walk->walkers[i].moves = moves.count;
		walk->records += moves.records;
	}
	return 0;
}

int walk_start(struct walk *walk, struct task *task, const struct found *top)
{
	char *path = must_copy(walk->query.path, strlen(walk->query.path) + 1);
	bool have_changed = false;

	branches_add(&walk->found, &(struct branch){.file = *top, .path = path});
	walk->map = task->map;
	walk->walkers = must_calloc(task->map->count * sizeof(*walk->walkers));
	walk->given = must_realloc(NULL, IO_MAX);

	/* A member that is moving names finishes a move with one that was asked before it. */
	int error = count_moves(walk, task, map_tag(walk->map), &have_changed);

	return error || walk->map->phase != PHASE_NAMES
		       ? error
		       : count_moves(walk, task, map_tag(walk->map), &have_changed);
}

void walk_free(struct walk *walk)
{
	branches_free(&walk->found);
	branches_free(&walk->asked);
	branches_free(&walk->ready);
	filter_free(&walk->query.filter);
	free(walk->texts);
	free(walk->walkers);
	free(walk->given);
}

static void pose(struct walk *walk, enum question what, uint64_t floor, const struct wire *given)
{
	walk->question = question(what, 0);
	walk->question.floor = floor;
	walk->question.length = min(max(ANSWERS_ROOM / walk->map->count, SCAN_ROOM_MIN), IO_MAX);
	walk->question.data = walk->given;
	walk->question.data_length = (uint32_t)wire_used(given);
	for (struct walker *each = walk->walkers; each < walk->walkers + walk->map->count; each++) {
		each->has_more = !each->is_out;
		each->offset = each->position = 0;
	}
}

static void ask_for_branches(struct walk *walk, const struct task *task)
{
	struct wire given = wire_over(walk->given, IO_MAX);

	while (walk->found.count && walk->asked.count + walk->ready.count < SCAN_DIRECTORIES_MAX) {
		struct branch branch = walk->found.each[--walk->found.count];

		branch.is_open = branch.depth < walk->query.greatest_depth &&
				 strlen(branch.path) < PATH_LENGTH_MAX &&
				 !check_access(task, &branch.file.summary.attr, R_OK | X_OK);
		branches_add(&walk->asked, &branch);
		wire_put64(&given, ino_of(&branch.file) | (branch.is_open ? 0 : BRANCH_IS_CLOSED));
	}
	pose(walk, ASK_BRANCHES, 0, &given);
}

static int by_inode(const void *a, const void *b)
{
	uint64_t first = ino_of(&((const struct branch *)a)->file);
	uint64_t second = ino_of(&((const struct branch *)b)->file);

	return (first > second) - (first < second);
}

static void ask_for_leaves(struct walk *walk)
{
	struct wire given = wire_over(walk->given, IO_MAX);
	struct branches emptied = walk->asked;
	uint64_t cost = 0;

	walk->asked = walk->ready;
	walk->ready = emptied;
	qsort(walk->asked.each, walk->asked.count, sizeof(struct branch), by_inode);
	code_filter((struct codec){&given, false}, &walk->query.filter);
	for (const struct branch *each = walk->asked.each;
	     each < walk->asked.each + walk->asked.count; each++) {
		wire_put64(&given, ino_of(&each->file));
		cost += SCAN_ADVANTAGE * (each->entries - each->directories + walk->map->count);
	}
	pose(walk, ASK_LEAVES,
	     (cost > walk->records ? LEAVES_BY_RECORDS : 0) |
		     (walk->query.flags & QUERY_SUMS ? LEAVES_AS_SUMS : 0),
	     &given);
}

static void visit(struct walk *walk, struct task *task, struct branch *branch,
		  uint32_t first_number)
{
	struct attr *attr = &branch->file.summary.attr;
	bool may_list = !check_access(task, attr, R_OK | X_OK);
	bool has_files = branch->entries > branch->directories;

	branch->number = first_number + (uint32_t)(branch - walk->asked.each);
	attr->size = DIRECTORY_SIZE;
	attr->nlink = (uint32_t)(2 + branch->directories);
	if (!branch->is_open && branch->depth < walk->query.greatest_depth)
		walk_trouble(walk, may_list ? -ENAMETOOLONG : -EACCES, branch->path, NULL);
	branch->entries += !may_list; /* not even whether it is empty may be told */
	walk->visitor->directory(walk, task, branch);
	if (branch->is_open && has_files && branch->depth + 1 >= walk->query.least_depth)
		branches_add(&walk->ready, branch);
	else
		free(branch->path);
}

static void conclude(struct walk *walk, struct task *task)
{
	for (size_t i = 0; i < walk->asked.count; i++) {
		if (walk->question.flags == ASK_BRANCHES)
			visit(walk, task, &walk->asked.each[i], walk->visits);
		else
			free(walk->asked.each[i].path);
	}
	walk->visits += walk->question.flags == ASK_BRANCHES ? (uint32_t)walk->asked.count : 0;
	walk->asked.count = 0;
	walk->question.flags = 0;
}

static int fetch(struct walk *walk, struct task *task, const struct listed *listed,
		 struct found *file)
{
	*file = (struct found){listed->summary, listed->target.home};
	if (listed->has_summary)
		return 0;
	for (size_t i = 0; i < walk->map->count; i++)
		if (walk->walkers[i].is_out && walk->map->members[i] == file->home &&
		    map_has(group_map(task->group), file->home))
			return -EIO;
	task->patience = patience_of(task->group);
	note_home(task->bridge, listed->target.id.ino, file->home);
	return find_afresh(task, listed->target.id.ino, file);
}

static void take_name(struct walk *walk, struct task *task, uint32_t place,
		      const struct listed *listed)
{
	const struct branch *branch = &walk->asked.each[place];
	struct found file;
	int error = fetch(walk, task, listed, &file);

	if (error && error != -ESTALE) {
		AUTO_FREE char *path = path_join(branch->path, listed->name);

		walk_trouble(walk, error, path, NULL);
	} else if (!error && walk->question.flags == ASK_LEAVES) {
		walk->visitor->file(walk, task, branch, listed->name, &file);
	} else if (!error) {
		branches_add(&walk->found,
			     &(struct branch){file, path_join(branch->path, listed->name),
					      branch->depth + 1, .parent = walk->visits + place});
	}
}

static int take_answer(struct walk *walk, struct task *task, struct walker *walker,
		       struct wire wire)
{
	struct scanned scanned = {0};

	for (;;) {
		code_scanned((struct codec){&wire, true}, &scanned);
		if (wire.failed || scanned.directory >= walk->asked.count)
			return -EIO;

		struct branch *branch = &walk->asked.each[scanned.directory];

		if (scanned.kind == SCANNED_NAME && scanned.listed.name) {
			take_name(walk, task, scanned.directory, &scanned.listed);
		} else if (scanned.kind == SCANNED_SHARE) {
			branch->entries += scanned.share.entries;
			branch->directories += scanned.share.directories;
			summary_take_time(&branch->file.summary, scanned.share.changed);
		} else if (scanned.kind == SCANNED_SUM && walk->visitor->sum) {
			scanned.sum.directory = branch->number;
			walk->visitor->sum(walk, &scanned.sum);
		} else {
			walker->has_more = scanned.kind == SCANNED_SO_FAR;
			walker->offset = scanned.offset;
			walker->position = scanned.position;
			return 0;
		}
	}
}

/* Says whether any member had more to tell. */
static bool ask_once_more(struct walk *walk, struct task *task)
{
	AUTO_FREE struct request *requests =
		must_realloc(NULL, walk->map->count * sizeof(*requests));
	uint16_t members[GROUP_MEMBERS_MAX], places[GROUP_MEMBERS_MAX];
	size_t count = 0;

	for (uint16_t i = 0; i < walk->map->count; i++) {
		if (!walk->walkers[i].has_more)
			continue;
		requests[count] = walk->question;
		requests[count].offset = walk->walkers[i].offset;
		requests[count].position = walk->walkers[i].position;
		members[count] = walk->map->members[i];
		places[count++] = i;
	}
	if (!count)
		return false;

	AUTO_FREE struct survey *all =
		survey_each(task->group, members, count, requests, &task->patience);

	for (size_t i = 0; i < count; i++) {
		int error = all->answers[i].status
				    ?: take_answer(walk, task, &walk->walkers[places[i]],
						   all->answers[i].wire);

		if (walk->visitor->pause)
			walk->visitor->pause(walk, task);
		if (error)
			give_up_on(walk, places[i], error);
	}
	return true;
}

int walk_step(struct walk *walk, struct task *task)
{
	bool have_changed = false;

	if (walk->question.flags) {
		if (!ask_once_more(walk, task))
			conclude(walk, task);
	} else if (walk->found.count && walk->ready.count < SCAN_DIRECTORIES_MAX / 2) {
		ask_for_branches(walk, task);
	} else if (walk->ready.count) {
		ask_for_leaves(walk);
	} else {
		count_moves(walk, task, 0, &have_changed);
		if (have_changed)
			walk_trouble(
				walk, -EIO, walk->query.path,
				"the answer may be incomplete, since a server restarted or names "
				"moved meanwhile; ask again");
		return STREAM_ENDED;
	}
	return 0;
}
