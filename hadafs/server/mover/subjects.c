#include "hadafs/server/mover/subjects.h"

#include "hadafs/server/bridge/bridge.h"
#include "hadafs/server/mesh/answers.h"
#include "hadafs/server/mesh/gossip.h"
#include "hadafs/server/store/ledger.h"

#define FACTS_AT_ONCE 1024
#define FACTS_SIZE_MAX (8 + SUMMARY_SIZE_MAX)
#define LISTING_ROOM (256 * KIB)
#define TRIES_MAX 8 /* to find a file that is being replaced, or is changing its home */

/* In an answer: the record is here, and has the name. Its summary follows. */
#define FACT_KNOWN (1 << 16)

struct query {
	uint64_t file;
	struct name name;
};

static void code_query(struct codec codec, struct query *query)
{
	code64(codec, &query->file);
	code64(codec, &query->name.directory);
	code_string(codec, &query->name.text);
	codec.wire->failed |= !query->name.text;
}

static uint32_t facts_of(struct store *store, const struct query *query, struct record *record)
{
	struct item item = {ITEM_NAME, query->name.directory, .text = query->name.text};

	/* First, so that a writer who has just left can't have written after the record is read. */
	enum writers writers = hold_writers(store, query->file);
	uint32_t facts = FACT_KNOWN | (writers == WRITERS_SOME ? FACT_WRITERS : 0) |
			 (writers == WRITERS_UNSURE ? FACT_UNSURE : 0);

	if (ledger_check_file(store, query->file) || store_get_record(store, query->file, record) ||
	    !record_find(record, &item))
		return 0;
	for (struct wire items = wire_over(record->items, record->items_size);
	     item_next(&items, &item);)
		facts |= item.kind == ITEM_XATTR ? FACT_XATTRS : 0;
	return facts;
}

int facts_answer(struct store *store, struct wire asked, struct wire *answer)
{
	while (wire_left(&asked)) {
		AUTO_RECORD(record);
		struct query query;

		code_query((struct codec){&asked, true}, &query);
		if (asked.failed)
			return -EINVAL;

		uint32_t facts = facts_of(store, &query, &record);

		wire_put32(answer, facts);
		if (facts)
			code_summary((struct codec){answer, false}, &record.summary);
	}
	return 0;
}

static void take_summary(struct subject *subject, const struct summary *summary, uint32_t facts)
{
	bool is_one_piece = !summary->apart && (summary->stripe_count == 1 ||
						summary->attr.size <= summary->stripe_size);

	subject->attr = summary->attr;
	subject->holder = summary->stripe_count ? summary->stripes[0] : subject->home;
	subject->facts = facts | (summary->flags & FILE_LIVE ? FACT_LIVE
				  : is_one_piece	     ? FACT_ONE_PIECE
							     : 0);
}

static bool is_unknown(const struct subject *subject)
{
	return !subject->error && !(subject->facts & FACT_KNOWN);
}

/* Asks the first one's home about all that are there, and marks them in `was_asked`. */
static void ask_home(struct side *side, struct subject *subjects, size_t count, bool *was_asked)
{
	struct subject *asked[FACTS_AT_ONCE];
	size_t asked_count = 0;
	AUTO_BUFFER(queries);
	AUTO_BUFFER(answer);

	for (size_t i = 0; i < count; i++) {
		struct subject *each = &subjects[i];
		struct query query = {each->attr.id.ino, {each->directory.id.ino, each->name}};

		if (!is_unknown(each) || !query.file || each->home != subjects->home)
			continue;
		BUFFER_CODE(&queries, 32 + NAME_MAX, code_query, &query);
		asked[asked_count++] = each;
		was_asked[i] = true;
	}

	struct request request = {.flags = MOVE_FACTS,
				  .length = asked_count * FACTS_SIZE_MAX,
				  .data = queries.data,
				  .data_length = (uint32_t)queries.size};
	int error = mover_ask(side->mover, subjects->home, request, &answer);

	if (error && !map_has(group_map(side->mover->group), subjects->home))
		return;

	struct wire wire = buffer_wire(&answer);

	for (size_t i = 0; i < asked_count; i++) {
		struct summary summary = {0};
		uint32_t facts = wire_get32(&wire);

		if (facts)
			code_summary((struct codec){&wire, true}, &summary);
		if (error || wire.failed)
			asked[i]->error = error ?: -EIO;
		else if (facts)
			take_summary(asked[i], &summary, facts);
	}
}

static void ask_homes(struct side *side, struct subject *subjects, size_t count)
{
	bool was_asked[FACTS_AT_ONCE] = {0};

	for (size_t i = 0; i < count; i++)
		if (!was_asked[i] && is_unknown(&subjects[i]) && subjects[i].attr.id.ino)
			ask_home(side, subjects + i, count - i, was_asked + i);
}

/* A lookup leaves the bridge a hint of the home. Says whether there was any to look up. */
static bool look_up_unknown(struct side *side, struct subject *subjects, size_t count)
{
	bool has_any = false;

	for (struct subject *each = subjects; each < subjects + count; each++) {
		if (!is_unknown(each))
			continue;
		each->error = side_look_up(side, each->directory, each->name, &each->attr);
		each->home = side->mover->bridge->hints[each->attr.id.ino % HINTS];
		if (!map_has(group_map(side->mover->group), each->home))
			each->home = (uint16_t)side->mover->group->self;
		has_any = true;
	}
	return has_any;
}

static void examine_in_hadafs(struct side *side, struct subject *subjects, size_t count)
{
	ask_homes(side, subjects, count);
	for (int tries = 0; tries < TRIES_MAX && look_up_unknown(side, subjects, count); tries++)
		ask_homes(side, subjects, count);
	for (struct subject *each = subjects; each < subjects + count; each++) {
		if (is_unknown(each))
			each->error = -ESOURCE_CHANGED;
		else if (!each->error && (each->facts & FACT_LIVE))
			each->error = side_describe(side, (struct file_ref){.id = each->attr.id},
						    &each->attr);
	}
}

static void examine_unknown(struct side *side, struct subject *subjects, size_t count)
{
	for (size_t i = 0; side->is_hadafs && i < count; i += FACTS_AT_ONCE)
		examine_in_hadafs(side, subjects + i, min(count - i, (size_t)FACTS_AT_ONCE));
	for (struct subject *each = subjects; each < subjects + count; each++) {
		if (side->is_hadafs || !is_unknown(each))
			continue;
		each->error = side_look_up(side, each->directory, each->name, &each->attr);
		each->facts = FACT_KNOWN | FACT_XATTRS;
	}
}

void subjects_examine(struct side *side, struct subject *subjects, size_t count)
{
	for (size_t i = 0; i < count; i++)
		subjects[i].facts = 0;
	examine_unknown(side, subjects, count);
}

int side_check_access(struct side *side, const struct attr *attr, unsigned wanted)
{
	return side_blame(side, check_access(&(struct task){.caller = &side->user}, attr, wanted));
}

void listing_free(struct listing *listing)
{
	for (size_t i = 0; i < listing->count; i++)
		free((char *)listing->each[i].name);
	free(listing->each);
}

struct subject *listing_add(struct listing *listing, struct file_ref directory, const char *name)
{
	struct subject *subject = APPEND(listing->each, listing->count);

	subject->directory = directory;
	subject->name = must_strdup(name);
	return subject;
}

static int list_global(struct side *side, struct file_ref directory, bool examines,
		       struct listing *listing)
{
	struct request request = {OP_READDIR, examines ? READDIR_ATTRS : 0, .length = LISTING_ROOM};
	struct reply reply = {0};
	AUTO_OPENED(opened);
	int error = side_open(side, directory, OPEN_READ | OPEN_DIRECTORY, &opened);

	while (!error && !(error = opened_call(&opened, request, &reply)) && reply.data_length) {
		struct wire wire = wire_over(side->buffer, reply.data_length);
		struct entry entry;

		while (wire_left(&wire) && !(error = entry_get(&wire, &entry))) {
			request.offset = entry.cookie;
			if (strcmp(entry.name, ".") == 0 || strcmp(entry.name, "..") == 0)
				continue;

			struct subject *subject = listing_add(listing, directory, entry.name);

			subject->attr = entry.attr;
			subject->attr.mode = entry.attr.mode ?: entry.type;
			if (entry.attr.mode || (!examines && entry.type))
				subject->facts = FACT_KNOWN;
		}
	}
	return error;
}

/* Says whether the member has more. */
static bool take_listed(struct wire wire, struct file_ref directory, struct request *request,
			struct listing *listing)
{
	while (wire_left(&wire)) {
		struct listed listed = {0};

		code_listed((struct codec){&wire, true}, &listed);
		if (wire.failed || !listed.hash || !listed.name)
			return listed.hash;

		struct subject *subject = listing_add(listing, directory, listed.name);

		request->position = listed.hash;
		subject->attr = (struct attr){.id = listed.target.id, .mode = listed.target.type};
		subject->home = (uint16_t)listed.target.home;
		if (!request->floor)
			subject->facts = FACT_KNOWN;
		else if (listed.has_summary && !(listed.summary.flags & FILE_LIVE))
			take_summary(subject, &listed.summary, FACT_KNOWN);
	}
	return true;
}

static int list_member(struct side *side, unsigned member, struct request request,
		       struct file_ref directory, struct listing *listing)
{
	struct group *group = side->mover->group;
	struct reply reply = {.data = side->buffer};
	int error;

	do {
		struct patience patience = patience_of(group);

		error = member_call(group, member, &request, &reply, &patience);
	} while (!error && take_listed(wire_over(reply.data, reply.data_length), directory,
				       &request, listing));
	return error;
}

/* A name that moves can slip between two members' answers, but then the second round has it. */
static int list_members(struct side *side, struct request request, struct file_ref directory,
			struct listing *listing, bool *may_repeat)
{
	struct group *group = side->mover->group;
	struct patience patience = patience_of(group);

	for (;; *may_repeat = true) {
		const struct map *map = group_map(group);
		unsigned rounds = map->phase == PHASE_NAMES ? 2 : 1;
		int error = 0;

		*may_repeat |= rounds > 1;
		request.epoch = map_tag(map);
		for (unsigned i = 0; error != -EREMCHG && i < rounds * map->count; i++)
			error = list_member(side, map->members[i % map->count], request, directory,
					    listing)
					?: error;
		if (error != -EREMCHG)
			return error ? -ESERVER_LOST : 0;
		gossip_catch_up(group, map);
		if (patience_pause(&patience))
			return -ESERVER_LOST;
	}
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct subject *)a)->name, ((const struct subject *)b)->name);
}

static void drop_repeats(struct listing *listing, size_t first)
{
	size_t kept = first + 1;

	qsort(listing->each + first, listing->count - first, sizeof(*listing->each), compare_names);
	for (size_t i = kept; i < listing->count; i++)
		if (compare_names(&listing->each[i], &listing->each[kept - 1]))
			listing->each[kept++] = listing->each[i];
		else
			free((char *)listing->each[i].name);
	listing->count = kept;
}

/* The bridge's own listing would not say where the files are, nor go on without a member. */
static int list_hadafs(struct side *side, struct file_ref directory, bool examines,
		       struct listing *listing)
{
	struct request request = question(ASK_LISTING, directory.id.ino);
	size_t before = listing->count;
	bool may_repeat = false;
	struct attr attr;
	int error = side_describe(side, directory, &attr)
			    ?: side_check_access(side, &attr, R_OK | X_OK);

	request.length = LISTING_ROOM;
	request.floor = examines;
	error = error ?: list_members(side, request, directory, listing, &may_repeat);
	if (may_repeat && listing->count > before)
		drop_repeats(listing, before);
	return error;
}

int listing_read(struct side *side, struct file_ref directory, bool examines,
		 struct listing *listing)
{
	size_t before = listing->count;
	int error =
		(side->is_hadafs ? list_hadafs : list_global)(side, directory, examines, listing);

	if (listing->count > before)
		examine_unknown(side, listing->each + before, listing->count - before);
	return side_blame(side, error);
}

void subject_await_writers(struct side *side, struct subject *subject, uint64_t start,
			   const atomic_bool *is_cancelled)
{
	const struct group *group = side->mover->group;
	uint64_t end = start + group->store.lease_time + group->store.moving_time + group->patience;

	for (uint64_t pause = 0; !subject->error && (subject->facts & FACT_UNSURE) &&
				 !*is_cancelled && !group->stopping && clock_now() < end;
	     pause = WAIT_TICK) {
		clock_sleep(pause);
		subjects_examine(side, subject, 1);
	}
}
