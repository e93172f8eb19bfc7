#include "lwfs/fuse/opens.h"
#include "lwfs/fuse/process.h"

#define MEMORY NS_PER_SECOND

/* The kernel reads ahead in requests of at least this size, and several threads take them. */
#define READ_AHEAD_LEAST (64 * KIB)
#define READ_AHEAD_REACH (8 * MIB)

#define PAGE (4 * KIB)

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

void usage_post(struct open *open)
{
	struct open_usage *usage = &open->usage;
	struct program program;

	{
		LOCKED(&usage->mutex);
		program = usage->program;
	}
	for (unsigned way = 0; way < ARRAY_SIZE(usage->by_way); way++) {
		struct usage_note note = {.token = open->token,
					  .process = (uint32_t)program.process,
					  .way = way,
					  .program = program.name};

		if (usage_take(&usage->by_way[way], &note))
			outbox_post(&open->user->client, &note, open->site);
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
	else if (usage_count(usage, piece.direction, piece.offset, piece.size)) {
		usage_post(open);
		open->usage.is_identified = false;
	}
}
