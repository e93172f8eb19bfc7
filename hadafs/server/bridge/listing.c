/*
 * Every member lists its names of a directory in the order of their hashes, and the bridge merges
 * them. The hash is the cookie, which so stays good while names come and go.
 */
#include "hadafs/server/bridge/bridge.h"
#include "hadafs/server/mesh/answers.h"

struct source {
	struct wire *rest;
	struct listed next;
	bool is_cut_short; /* it has more names than it gave */
};

static void advance(struct source *source)
{
	source->next = (struct listed){0};
	source->is_cut_short = !wire_left(source->rest);
	if (!source->is_cut_short)
		code_listed((struct codec){source->rest, true}, &source->next);
}

/* Returns the source of the next name, or NULL if there is none or it can't be known yet. */
static struct source *choose(struct source *sources, size_t count)
{
	struct source *lowest = NULL;

	for (struct source *source = sources; source < sources + count; source++) {
		if (source->is_cut_short)
			return NULL;
		if (source->next.hash && (!lowest || source->next.hash < lowest->next.hash))
			lowest = source;
	}
	return lowest;
}

static bool put(struct task *task, struct wire *out, const struct entry *entry)
{
	entry_put(out, entry);
	if (!out->failed)
		payload_filled(task->call->payload, wire_used(out));
	return !out->failed;
}

static bool put_listed(struct task *task, struct wire *out, const struct listed *listed)
{
	struct entry entry = {listed->hash, listed->target.type, listed->name,
			      .attr.id.ino = listed->target.id.ino};

	/* The rest would take more questions, and the client asks if it cares. */
	if (listed->has_summary && entry.type != S_IFDIR && !(listed->summary.flags & FILE_LIVE)) {
		entry.attr = attr_of(&listed->summary);
		note_home(task->bridge, entry.attr.id.ino, listed->target.home);
	}
	return put(task, out, &entry);
}

static int merge(struct task *task, struct survey *const rounds[2], struct wire *out)
{
	size_t members = rounds[0]->count, count = rounds[1] ? 2 * members : members;
	AUTO_FREE struct source *sources = must_realloc(NULL, count * sizeof(*sources));
	const char *last = "";

	for (size_t i = 0; i < count; i++) {
		sources[i].rest = &rounds[i / members]->answers[i % members].wire;
		advance(&sources[i]);
	}
	for (struct source *source; (source = choose(sources, count)); advance(source)) {
		if (source->rest->failed || !source->next.name)
			return -EIO;
		if (strcmp(last, source->next.name) == 0)
			continue;
		if (!put_listed(task, out, &source->next))
			break;
		last = source->next.name;
	}
	return 0;
}

/* A name that moves can slip between two members' answers, but then the next round has it. */
static int list(struct task *task, struct request request, struct wire *out)
{
	AUTO_FREE struct survey *first =
		survey_map(task->group, task->map, request, &task->patience);
	int error = survey_error(first);
	AUTO_FREE struct survey *second =
		!error && task->map->phase == PHASE_NAMES
			? survey_map(task->group, task->map, request, &task->patience)
			: NULL;

	error = second ? survey_error(second) : error;
	return error ?: merge(task, (struct survey *[]){first, second}, out);
}

/* Attributes have the stamps that files are opened by. So, as for a lookup, today's mode counts. */
static bool may_search(struct task *task, uint64_t ino)
{
	struct found directory;

	return !find_by_number(task, ino, &directory) &&
	       !check_access(task, &directory.summary.attr, X_OK);
}

int bridge_readdir(struct task *task)
{
	const struct open *open = task->call->open;
	const struct summary *directory = &open->file.summary;
	uint64_t ino = directory->attr.id.ino;
	uint64_t cookie = task->request->offset;
	struct wire out = wire_over(task->call->payload->memory, task->request->length);
	struct request request = question(ASK_LISTING, ino);

	if (!is_directory(&open->file))
		return -ENOTDIR;
	if (cookie >= INT64_MAX)
		return 0;
	if (cookie < 1)
		put(task, &out, &(struct entry){1, S_IFDIR, ".", .attr.id.ino = ino});
	if (cookie < 2)
		put(task, &out,
		    &(struct entry){2, S_IFDIR, "..", .attr.id.ino = directory->parent ?: ino});

	/* Names are spread evenly, and a member's entry is about twice the size of a client's. */
	request.length =
		min(2 * task->request->length / task->map->count + 4 * LISTED_SIZE_MAX, IO_MAX);
	request.position = cookie;
	request.floor = (task->request->flags & READDIR_ATTRS) && may_search(task, ino);

	int error = list(task, request, &out);

	/* An empty reply would end the listing. */
	return error ?: out.failed && !task->call->payload->length ? -EINVAL : 0;
}
