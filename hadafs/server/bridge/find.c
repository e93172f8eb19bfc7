/* From ids and names to files, and from files to their attributes. */
#include "hadafs/server/bridge/bridge.h"
#include "hadafs/server/mesh/answers.h"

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

	return member_call(task->group, home, &request, &reply, patience)
		       ?: take_summary(wire_over(answer, reply.data_length), home, file);
}

/* Gives -ESTALE only if every member says so. */
static int ask_everyone(struct task *task, uint64_t ino, struct found *file)
{
	struct request request = question(ASK_SUMMARY, ino);
	AUTO_FREE struct survey *all = survey(task->group, NULL, 0, &request, NULL);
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
		int error = ask_home(task, task->bridge->hints[ino % HINTS], ino, file, NULL);

		if (task->group->count > 1 && (error == -ESTALE || error == -ENOTCONN))
			error = ask_everyone(task, ino, file);
		if (error != -ENOTCONN && error != -EBUSY)
			return error;
		if (patience_pause(&task->patience))
			return -EIO;
	}
}

/* While a directory's home is away nobody can change it, so what was known of it will do. */
static int find_by_number(struct task *task, uint64_t ino, struct found *file)
{
	struct directories *cache = task->group->directories;
	uint64_t version = directories_version(cache);
	enum recall recall = directory_recall(cache, ino, file);

	if (recall == RECALL_FRESH)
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

int find_at(struct task *task, const struct place *place, struct found *file)
{
	uint64_t version = directories_version(task->group->directories);
	uint8_t answer[ANSWER_SIZE];
	struct request request = question(ASK_NAME, place->name.directory);
	struct reply reply = {.data = answer};
	struct listed listed = {0};

	request.name = place->name.text;

	int error = member_call(task->group, place->keeper, &request, &reply, &task->patience);
	struct wire wire = wire_over(answer, reply.data_length);

	if (error)
		return error;
	code_listed((struct codec){&wire, true}, &listed);
	if (!wire_finished(&wire))
		return -EIO;
	*file = (struct found){listed.summary, listed.target.home};
	note_home(task->bridge, listed.target.id.ino, file->home);
	if (!listed.has_summary)
		error = ask_home(task, file->home, listed.target.id.ino, file, &task->patience);
	if (!error && is_directory(file))
		directory_remember(task->group->directories, file, version);
	return error == -ESTALE ? -ERESTART : error;
}

static int enter(struct task *task, struct place *place, const char *name, size_t length)
{
	if (!is_directory(&place->directory))
		return S_ISLNK(place->directory.summary.attr.mode) ? -ELOOP : -ENOTDIR;
	place->name = (struct name){ino_of(&place->directory), name};
	place->keeper = keeper_of(task->group, place->name);
	return check_access(task, &place->directory.summary.attr, X_OK)
		       ?: length > NAME_MAX ? -ENAMETOOLONG
					    : 0;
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
	summary->attr.size = 4096;
	if (summary->attr.nlink && !survey_error(shares))
		summary->attr.nlink = (uint32_t)(2 + directories);
}

int complete(struct task *task, struct summary *summary)
{
	if (S_ISDIR(summary->attr.mode))
		add_shares(task, summary);
	return summary->flags & FILE_LIVE ? group_measure(task->group, summary, &task->patience)
					  : 0;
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
	if (task->group->count == 1)
		describe(task, directory, &task->reply->directory);
}

void announce(struct task *task, const struct found *file)
{
	struct request request = question(ASK_FORGET, ino_of(file));

	if (is_directory(file))
		free(survey(task->group, NULL, 0, &request, NULL));
}
