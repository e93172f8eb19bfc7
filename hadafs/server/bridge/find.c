/* From ids and names to files, and from files to their attributes. */
#include "hadafs/server/bridge/bridge.h"
#include "hadafs/server/mesh/answers.h"
#include "hadafs/server/mesh/gossip.h"

/* Longer than the coarsest file times, and than clocks should differ. */
#define SETTLING_TIME 2 /* seconds */

void note_home(struct bridge *bridge, uint64_t ino, unsigned home)
{
	if (bridge->group.count > 1)
		atomic_store_explicit(&bridge->hints[ino % HINTS], (uint16_t)home,
				      memory_order_relaxed);
}

static int take_summary(struct wire wire, unsigned home, struct found *file)
{
	*file = (struct found){.home = home};
	code_summary((struct codec){&wire, true}, &file->summary);
	return wire_finished(&wire) ? 0 : -EIO;
}

static int ask_home(struct task *task, unsigned home, uint64_t ino, struct found *file,
		    struct patience *patience)
{
	uint8_t answer[ANSWER_SIZE];
	struct request request = question(ASK_SUMMARY, ino);
	struct reply reply = {.data = answer};

	request.epoch = map_tag(group_map(task->group));
	return member_call(task->group, home, &request, &reply, patience)
		       ?: take_summary(wire_over(answer, reply.data_length), home, file);
}

/* Gives -ESTALE only if every member says so. */
static int ask_everyone(struct task *task, const struct map *map, uint64_t ino, struct found *file)
{
	AUTO_FREE struct survey *all =
		survey_map(task->group, map, question(ASK_SUMMARY, ino), NULL);
	int error = -ESTALE;

	for (struct answer *answer = all->answers; answer < all->answers + all->count; answer++) {
		if (!answer->status || answer->status == -EBUSY)
			note_home(task->bridge, ino, answer->member);
		if (!answer->status)
			return take_summary(answer->wire, answer->member, file);
		if (answer->status != -ESTALE)
			error = answer->status;
	}
	return error;
}

int find_afresh(struct task *task, uint64_t ino, struct found *file)
{
	for (;;) {
		const struct map *map = group_map(task->group);
		unsigned hint = task->bridge->hints[ino % HINTS];
		bool is_member = map_has(map, hint);
		int error = is_member ? ask_home(task, hint, ino, file, NULL) : -ESTALE;

		if ((map->count > 1 || !is_member) && (error == -ESTALE || error == -ENOTCONN))
			error = ask_everyone(task, map, ino, file);

		/* It may have gone from a member that answered late to one that answered early. */
		if (error == -ESTALE && map->phase == PHASE_NAMES)
			error = ask_everyone(task, map, ino, file);
		if (error == -EREMCHG || (error == -ESTALE && map != group_map(task->group)))
			gossip_catch_up(task->group, map);
		else if (error != -ENOTCONN && error != -EBUSY)
			return error;
		if (patience_pause(&task->patience))
			return -EIO;
	}
}

/* While a directory's home is away nobody can change it, so what was known of it will do. */
int find_by_number(struct task *task, uint64_t ino, struct found *file)
{
	struct directories *cache = task->group->directories;
	uint64_t version = directories_version(cache);
	enum recall recall = directory_recall(cache, ino, file);

	/* Only members are told of changes. */
	if (recall == RECALL_FRESH && map_has(group_map(task->group), task->group->self))
		return 0;

	int error = recall ? ask_home(task, file->home, ino, file, NULL) : -ESTALE;

	if (error == -ENOTCONN)
		return 0;
	if (error)
		error = find_afresh(task, ino, file);
	if (!error && is_directory(file))
		directory_remember(cache, file, version);
	return error;
}

/* A stamp can't be guessed, so whoever has one was let through the directories above. */
int find_file(struct task *task, const struct file_ref *ref, struct found *file)
{
	struct file_id id = !ref->id.ino && ref->path && !ref->path[0] ? ROOT_ID : ref->id;

	if (id.ino > INT64_MAX)
		return -ESTALE;

	int error = find_by_number(task, id.ino, file);

	return error ?: file_id_equal(file->summary.attr.id, id) ? 0 : -ESTALE;
}

static int ask_keeper(struct task *task, const struct place *place, struct listed *listed)
{
	uint8_t answer[ANSWER_SIZE];
	struct request request = question(ASK_NAME, place->name.directory);
	struct reply reply = {.data = answer};

	request.name = place->name.text;
	request.epoch = map_tag(task->map);

	int error = member_call(task->group, place->keeper, &request, &reply, &task->patience);
	struct wire wire = wire_over(answer, reply.data_length);

	if (error)
		return error;
	code_listed((struct codec){&wire, true}, listed);
	return wire_finished(&wire) ? 0 : -EIO;
}

int find_at(struct task *task, const struct place *place, struct found *file)
{
	uint64_t version = directories_version(task->group->directories);
	struct listed listed = {0};
	int error = ask_keeper(task, place, &listed);

	if (error == -ENOENT && place->keeper != map_keeper(task->map, name_hash(place->name)))
		return -ERESTART;
	if (error)
		return error;
	*file = (struct found){listed.summary, listed.target.home};
	note_home(task->bridge, listed.target.id.ino, file->home);
	if (!listed.has_summary)
		error = ask_home(task, file->home, listed.target.id.ino, file, &task->patience);
	if (!error && is_directory(file))
		directory_remember(task->group->directories, file, version);
	return error == -ESTALE ? -ERESTART : error;
}

/* Names only ever go from the former keeper to the new, so that is the order to look in. */
int find_keeper(struct task *task, struct place *place)
{
	uint64_t hash = name_hash(place->name);
	unsigned keeper = map_keeper(task->map, hash);

	place->keeper =
		task->map->phase == PHASE_NAMES ? map_former_keeper(task->map, hash) : keeper;
	if (place->keeper == keeper)
		return 0;

	int error = ask_keeper(task, place, &(struct listed){0});

	if (error == -ENOENT)
		place->keeper = keeper;
	return error == -ENOENT ? 0 : error;
}

int find_target(struct task *task, struct place *place, struct target *target)
{
	struct listed listed = {0};
	int error = find_keeper(task, place) ?: ask_keeper(task, place, &listed);
	unsigned keeper = map_keeper(task->map, name_hash(place->name));

	/* It has moved between the two questions. */
	if (error == -ENOENT && place->keeper != keeper) {
		place->keeper = keeper;
		error = ask_keeper(task, place, &listed);
	}
	*target = listed.target;
	return error;
}

static int enter(struct task *task, struct place *place, const char *name, size_t length)
{
	const struct attr *directory = &place->directory.summary.attr;

	if (!is_directory(&place->directory))
		return S_ISLNK(directory->mode) ? -ELOOP : -ENOTDIR;
	place->name = (struct name){ino_of(&place->directory), name};

	int error = check_access(task, directory, X_OK) ?: length > NAME_MAX ? -ENAMETOOLONG : 0;

	/* A member that joined later does not know that it was removed. */
	return error ?: directory->nlink ? find_keeper(task, place) : -ENOENT;
}

int restart_if_moved(struct task *task, const struct found *file, int error)
{
	struct found fresh;

	if (error != -ESTALE || find_afresh(task, ino_of(file), &fresh) || fresh.home == file->home)
		return error;
	directory_forget(task->group->directories, ino_of(file));
	return -ERESTART;
}

int find_place(struct task *task, const struct file_ref *ref, const char *path, struct place *place)
{
	int error = find_file(task, ref, &place->directory);

	for (const char *slash; !error && (slash = strchr(path, '/')); path = slash + 1) {
		size_t length = (size_t)(slash - path);
		char name[NAME_MAX + 1];

		*(char *)mempcpy(name, path, min(length, (size_t)NAME_MAX)) = '\0';
		error = enter(task, place, name, length) ?: find_at(task, place, &place->directory);
	}
	return error ?: enter(task, place, path, strlen(path));
}

/* A member that is away holds nobody up. Programs take a link count of 1 for "unknown". */
static void add_shares(struct task *task, struct summary *summary)
{
	struct request request = question(ASK_SHARE, summary->attr.id.ino);
	AUTO_FREE struct survey *shares = survey(task->group, NULL, 0, &request, NULL);
	uint64_t directories = 0;

	for (size_t i = 0; i < shares->count; i++) {
		struct share share = {0};

		if (!shares->answers[i].status)
			code_share((struct codec){&shares->answers[i].wire, true}, &share);
		directories += share.directories;
		summary_take_time(summary, share.changed);
	}
	summary->attr.size = DIRECTORY_SIZE;
	if (summary->attr.nlink && !survey_error(shares) &&
	    group_map(task->group)->phase != PHASE_NAMES)
		summary->attr.nlink = (uint32_t)(2 + directories);
}

int complete(struct task *task, struct summary *summary)
{
	if (S_ISDIR(summary->attr.mode))
		add_shares(task, summary);

	int error = summary->flags & FILE_LIVE
			    ? group_measure(task->group, summary, &task->patience)
			    : 0;

	return error == -EMOVED ? -ERESTART : error;
}

struct attr attr_of(const struct summary *summary)
{
	struct attr attr = summary->attr;

	attr.flags = attr.ctime.tv_sec < time(NULL) - SETTLING_TIME ? ATTR_SETTLED : 0;
	return attr;
}

int describe(struct task *task, const struct found *file, struct attr *attr)
{
	struct summary summary = file->summary;
	int error = complete(task, &summary);

	*attr = attr_of(&summary);
	return error;
}

void describe_directory(struct task *task, const struct found *directory)
{
	if (task->map->count == 1)
		describe(task, directory, &task->reply->directory);
}

void announce(struct task *task, const struct found *file)
{
	struct request request = question(ASK_FORGET, ino_of(file));

	if (is_directory(file))
		free(survey(task->group, NULL, 0, &request, NULL));
}
