#include <utlist.h>

#include "lwfs/fuse/opens.h"
#include "lwfs/fuse/process.h"

#define MEMORY NS_PER_SECOND

/* The kernel reads ahead in requests of at least this size, and several threads take them. */
#define READ_AHEAD_LEAST (64 * KIB)
#define READ_AHEAD_REACH (8 * MIB)

#define PAGE (4 * KIB)

#define TIDY_PATIENCE (200 * NS_PER_MS)

/* The opens that were used since the last tidying. Each comes in once in that time. */
static struct {
	pthread_mutex_t mutex;
	struct open_usage *list;
	atomic_size_t count;
} untold = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* What was taken from an open. It can be posted after that is gone. */
struct telling {
	struct user *user;
	uint64_t site;
	struct program program;
	struct usage_note notes[WAY_PAGE_CACHE + 1];
	bool has_note[WAY_PAGE_CACHE + 1];
};

/* Each of the mount's threads remembers whom it served last, so no lock is needed. */
static struct program program_of(pid_t thread)
{
	static __thread struct known {
		pid_t thread;
		uint64_t until;
		struct program program;
	} known[16];
	struct known *slot = &known[(size_t)thread % ARRAY_SIZE(known)];
	uint64_t now = clock_now();

	if (slot->thread != thread || now > slot->until) {
		*slot = (struct known){.thread = thread, .until = now + MEMORY};
		slot->program.process = process_name(thread, slot->program.name, PROGRAM_NAME_SIZE);
	}
	return slot->program;
}

void usage_announce(struct user *user, pid_t thread)
{
	char name[PROGRAM_NAME_SIZE];
	uint64_t now = clock_now();

	if (!user->client.settings->node[0] || !thread || now < user->announced_at + MEMORY)
		return;
	user->announced_at = now;
	process_name(thread, name, sizeof(name));
	outbox_post(&user->client, &(struct usage_note){.program = name}, 0);
}

static void take(struct open *open, struct telling *telling)
{
	struct open_usage *usage = &open->usage;

	{
		LOCKED(&usage->mutex);
		telling->program = usage->program;
	}
	for (unsigned way = 0; way < ARRAY_SIZE(usage->by_way); way++) {
		telling->notes[way] =
			(struct usage_note){.token = open->token,
					    .process = (uint32_t)telling->program.process,
					    .way = way,
					    .program = telling->program.name};
		telling->has_note[way] = usage_take(&usage->by_way[way], &telling->notes[way]);
	}
	telling->user = open->user;
	telling->site = open->site;
	usage->is_identified = false;
}

static void tell(const struct telling *telling)
{
	for (unsigned way = 0; way < ARRAY_SIZE(telling->notes); way++)
		if (telling->has_note[way])
			outbox_post(&telling->user->client, &telling->notes[way], telling->site);
}

static void post(struct open *open)
{
	struct telling telling;

	take(open, &telling);
	tell(&telling);
}

static void enlist(struct open_usage *usage)
{
	if (usage->is_listed)
		return;

	LOCKED(&untold.mutex);
	if (atomic_exchange(&usage->is_listed, true))
		return;
	DL_APPEND(untold.list, usage);
	untold.count++;
}

/* The caller holds the list's mutex. */
static void delist(struct open_usage *usage)
{
	if (!atomic_exchange(&usage->is_listed, false))
		return;
	DL_DELETE(untold.list, usage);
	untold.count--;
}

void usage_close(struct open *open)
{
	if (!open->usage.last_size)
		return;
	{
		LOCKED(&untold.mutex); /* which also waits for a tidying that has this open */
		delist(&open->usage);
	}
	post(open);
}

/* The caller puts the user. */
static bool take_oldest(struct telling *telling)
{
	LOCKED(&untold.mutex);
	struct open_usage *usage = untold.list;

	if (!usage)
		return false;
	delist(usage);
	take(container_of(usage, struct open, usage), telling);
	user_get(telling->user);
	return true;
}

void usage_tidy(void)
{
	uint64_t deadline = clock_now() + TIDY_PATIENCE;
	struct telling telling;

	for (size_t left = untold.count; left && clock_now() < deadline && take_oldest(&telling);
	     left--) {
		tell(&telling);
		user_put(telling.user);
	}
}

void usage_count_copy(struct caller *caller, struct open *source, struct open *destination,
		      size_t size)
{
	const struct open *opens[DIRECTIONS] = {source, destination};

	if (!size || !source->user->client.settings->node[0])
		return;

	struct program program = program_of(fuse_req_ctx(caller->request)->pid);

	for (unsigned direction = 0; direction < DIRECTIONS; direction++) {
		struct usage_note note = {.token = opens[direction]->token,
					  .process = (uint32_t)program.process,
					  .way = WAY_COPY,
					  .program = program.name};

		note.cells[direction][size_class_of(size)] = (uint64_t)size << CELL_CALL_BITS | 1;
		outbox_post(&source->user->client, &note, source->site);
	}
}

static void identify(struct open_usage *usage, pid_t thread)
{
	if (!thread || usage->is_identified || atomic_exchange(&usage->is_identified, true))
		return;

	struct program program = program_of(thread);

	LOCKED(&usage->mutex);
	usage->program = program;
}

static bool is_largest(size_t size)
{
	return size > IO_MAX - PAGE;
}

/* The kernel cuts a write short where it leaves a page that is only partly in the cache. */
static bool is_head(const struct piece *piece, size_t last_size)
{
	return piece->is_cut_at_pages && piece->offset % PAGE &&
	       piece->offset % PAGE + piece->size == PAGE && piece->size != last_size;
}

static bool is_read_ahead(const struct piece *piece, uint64_t end)
{
	return piece->way == WAY_PAGE_CACHE && piece->size >= READ_AHEAD_LEAST &&
	       max(piece->offset, end) - min(piece->offset, end) <= READ_AHEAD_REACH;
}

/* The ends that the kernel cuts off a call are not calls of the program's. */
void usage_count_piece(struct caller *caller, struct open *open, struct piece piece)
{
	struct call_tally *usage = &open->usage.by_way[piece.way];

	if (!piece.size || !open->user->client.settings->node[0])
		return;

	size_t last_size = atomic_exchange(&open->usage.last_size, piece.size);
	uint64_t end = usage->ends[piece.direction];
	bool follows = piece.offset == end || piece.offset == USAGE_IN_ORDER;

	identify(&open->usage, fuse_req_ctx(caller->request)->pid);
	if (is_read_ahead(&piece, end))
		usage->ends[piece.direction] = piece.offset;
	if (follows && is_largest(last_size) && piece.size < PAGE)
		usage_count_part(usage, piece.direction, piece.offset, piece.size,
				 SIZE_CLASSES - 1);
	else if (is_head(&piece, last_size))
		usage_count_part(usage, piece.direction, piece.offset, piece.size,
				 size_class_of(last_size ?: piece.size));
	else if (usage_count(usage, piece.direction, piece.offset, piece.size))
		post(open);
	enlist(&open->usage);
}
