#include "lwfs/fuse/stages.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <utlist.h>

#include "core/pages.h"
#include "core/random.h"
#include "core/setup/log.h"
#include "lwfs/client/stager.h"
#include "lwfs/fuse/board.h"
#include "lwfs/fuse/grants.h"

/* The slow stages of one job must leave some for the others. */
#define OWN_STAGES_MAX 128
#define OWN_STAGES_PER_USER 32

_Static_assert(IO_MAX <= RING_SIZE, "an empty ring has room for any write");

#define STILL_LIMIT NS_PER_SECOND
#define TIDY_PATIENCE (200 * NS_PER_MS)

/* Positions must stay below 2^63, whatever a process writes in its ring. */
#define BASE_MAX (UINT64_C(1) << 62)

struct stage {
	uint64_t id; /* 0 for one of the mount's own, and once retired */
	struct ring *ring;
	struct stager *stager; /* only in the mount's own */
	UT_hash_handle hh;

	struct open *open; /* NULL while not attached */
	uint64_t last_tail;
	uint64_t moved_at;
	struct stage *prev, *next;
};

struct stages {
	pthread_mutex_t mutex;
	struct stage *by_id;
	struct stage *attached;
	struct stage *spare;
	unsigned own_count;
};

int stages_create(struct mount *mount)
{
	mount->stages = calloc(1, sizeof(*mount->stages));
	return mount->stages ? -pthread_mutex_init(&mount->stages->mutex, NULL) : -ENOMEM;
}

static void stage_free(struct stage *stage)
{
	pages_free(stage->ring, sizeof(*stage->ring));
	free(stage->stager);
	free(stage);
}

/* Its owner can't take the memory away, which would be a SIGBUS here. */
static bool is_safe_to_map(int memfd)
{
	int seals = fcntl(memfd, F_GET_SEALS);
	struct statfs system;
	struct stat status;

	return seals >= 0 && (seals & F_SEAL_SHRINK) && fstatfs(memfd, &system) == 0 &&
	       system.f_type == TMPFS_MAGIC && fstat(memfd, &status) == 0 &&
	       status.st_size == sizeof(struct ring);
}

uint64_t stages_register(struct mount *mount, int memfd)
{
	struct stage *stage = is_safe_to_map(memfd) ? calloc(1, sizeof(*stage)) : NULL;

	if (!stage)
		return 0;
	stage->ring = mmap(NULL, sizeof(struct ring), PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
	if (stage->ring == MAP_FAILED) {
		free(stage);
		return 0;
	}
	stage->id = random_id();

	LOCKED(&mount->stages->mutex);
	HASH_ADD(hh, mount->stages->by_id, id, sizeof(stage->id), stage);
	return stage->id;
}

void stages_retire(struct mount *mount, uint64_t id)
{
	struct stages *stages = mount->stages;
	struct stage *stage;

	LOCKED(&stages->mutex);
	HASH_FIND(hh, stages->by_id, &id, sizeof(id), stage);
	if (!stage)
		return;
	HASH_DEL(stages->by_id, stage);
	stage->id = 0;
	if (!stage->open)
		stage_free(stage);
}

/* The caller holds both mutexes. */
static void attach(struct mount *mount, struct stage *stage, struct open *open)
{
	board_mark_staged(mount, open->node->id.ino, true);
	ring_reset(stage->ring);
	stage->open = open;
	stage->last_tail = 0;
	stage->moved_at = clock_now();
	DL_APPEND(mount->stages->attached, stage);
	open->node->stage = stage;
}

static void detach(struct mount *mount, struct stage *stage)
{
	struct stages *stages = mount->stages;

	board_mark_staged(mount, stage->open->node->id.ino, false);

	LOCKED(&stages->mutex);
	DL_DELETE(stages->attached, stage);
	stage->open->user->own_stages -= stage->stager != NULL;
	stage->open->node->stage = NULL;
	stage->open = NULL;
	stage->ring->attached = false;
	if (stage->stager)
		LL_PREPEND(stages->spare, stage);
	else if (!stage->id)
		stage_free(stage);
}

int stage_attach(struct mount *mount, struct open *open, uint64_t id)
{
	struct stage *stage;

	LOCKED(&mount->stages->mutex);
	HASH_FIND(hh, mount->stages->by_id, &id, sizeof(id), stage);
	if (!stage)
		return -ENOENT;
	if (stage->open || open->staged > BASE_MAX)
		return -EBUSY;
	attach(mount, stage, open);
	return 0;
}

static struct stage *new_own_stage(void)
{
	struct stage *stage = calloc(1, sizeof(*stage));

	if (!stage)
		return NULL;
	stage->ring = pages_alloc(sizeof(*stage->ring));
	stage->stager = malloc(sizeof(*stage->stager));
	if (stage->ring && stage->stager)
		return stage;
	stage_free(stage);
	return NULL;
}

static bool attach_own(struct mount *mount, struct open *open)
{
	struct stages *stages = mount->stages;

	LOCKED(&stages->mutex);
	struct stage *stage = stages->spare;

	if (open->staged > BASE_MAX || open->user->own_stages == OWN_STAGES_PER_USER)
		return false;
	if (stage)
		LL_DELETE(stages->spare, stage);
	else if (stages->own_count < OWN_STAGES_MAX && (stage = new_own_stage()))
		stages->own_count++;
	else
		return false;
	open->user->own_stages++;
	attach(mount, stage, open);
	stager_start(stage->stager, stage->ring, &open->user->client, open->token, open->staged);
	stage->stager->site = open->site;
	return true;
}

void stage_seal(struct open *open)
{
	struct stage *stage = open->node->stage;

	if (!stage || stage->open != open || stage->stager)
		return;
	ring_seal(stage->ring);
	open->grant.needs_fence |= stage->ring->was_passed;
}

static struct stager *stager_of(const struct open *open)
{
	const struct stage *stage = open->node->stage;

	return stage && stage->open == open && !open->lost_lock ? stage->stager : NULL;
}

int stage_make_room(struct caller *caller, struct open *open, size_t length)
{
	struct node *node = open->node;
	struct stager *stager = stager_of(open);

	if (stager && stager_make_room(stager, length, &caller->waiter) == 0)
		return 0;

	int error = stage_settle(caller, node);

	if (error)
		return error;
	if (!open_may_stage(open) || open->lost_lock || !attach_own(caller->mount, open))
		return -EAGAIN;
	return 0;
}

/* Only a holder of the node's mutex seals one of the mount's own rings, so this can't fail. */
void stage_keep(struct node *node, const struct request *request)
{
	stager_keep(node->stage->stager, request->data, request->data_length, request->offset);
}

bool stage_is_ripe(const struct node *node)
{
	return node->stage && node->stage->stager && stager_has_run(node->stage->stager);
}

void stage_send(struct caller *caller, struct node *node)
{
	if (stage_is_ripe(node))
		stager_send(node->stage->stager, &caller->waiter);
}

/* A write of no bytes: it tells the server where the floor is, and asks how far it has got. */
static int sound(struct caller *caller, struct open *open, uint64_t floor, uint64_t *applied)
{
	struct request request = {.op = OP_WRITE_STAGED, .position = floor, .floor = floor};
	struct reply reply = {0};
	int error = open_call(caller, open, &request, &reply);

	*applied = max(reply.offset, floor);
	if (*applied > floor) /* their confirmation was lost, and they will not be sent again */
		unsynced_note(&open->unsynced, request.site);
	return error;
}

static int resend(struct caller *caller, struct stage *stage, struct ring_cursor *cursor)
{
	struct open *open = stage->open;
	uint64_t applied;
	int error = sound(caller, open, open->staged + cursor->position, &applied);

	cursor->position = min(applied - open->staged, cursor->end);
	while (!error && cursor->position < cursor->end) {
		struct reply reply = {0};
		struct request request;

		error = ring_next_write(stage->ring, cursor, open->staged, &request);
		request.floor = request.position;
		if (!error)
			error = open_call(caller, open, &request, &reply);
		if (!error && !stage->stager)
			counter_add(&caller->mount->counters, COUNT_WRITE_BYTES,
				    request.data_length);
	}
	return error;
}

static void record_late_error(struct caller *caller, struct open *open, int error)
{
	char path[PATH_MAX];
	uint64_t applied;

	log_warning("a write to %s failed after it was accepted: %s",
		    open_name(caller->mount, open, path), strerror(-error));
	open->late_error = open->late_error ?: error;
	node_expire_attr(caller->mount, open->node);

	/* What is still on its way from the writer must not land later. */
	sound(caller, open, open->staged, &applied);
}

int stage_settle(struct caller *caller, struct node *node)
{
	struct stage *stage = node->stage;
	struct ring_cursor cursor;

	if (!stage)
		return 0;

	struct open *open = stage->open;

	if (stage->stager)
		stager_flush(stage->stager, &caller->waiter);
	else
		grant_revoke(caller->mount, open);
	ring_seal(stage->ring);
	if (stage->stager && stage->ring->tail)
		unsynced_note(&open->unsynced, stage->stager->site);

	int error = ring_unconfirmed(stage->ring, &cursor);

	if (!error && cursor.position < cursor.end)
		error = resend(caller, stage, &cursor);
	if (error == -EINTR ||
	    ((error == -ETIMEDOUT || error == -EUSERS) && caller->waiter.deadline))
		return error;
	open->staged += cursor.end;
	if (error)
		record_late_error(caller, open, error);
	detach(caller->mount, stage);
	return 0;
}

int stage_settle_open(struct caller *caller, struct open *open)
{
	struct stage *stage = open->node->stage;

	return stage && stage->open == open ? stage_settle(caller, open->node) : 0;
}

int stage_settle_pending(struct caller *caller, struct node *node)
{
	return node->stage && !ring_is_empty(node->stage->ring) ? stage_settle(caller, node) : 0;
}

/* Returns the node of a stage that has been still for too long, with a reference. */
static struct node *find_still(struct mount *mount)
{
	struct stage *stage;

	LOCKED(&mount->stages->mutex);
	uint64_t now = clock_now();

	DL_FOREACH(mount->stages->attached, stage) {
		uint64_t tail = stage->ring->tail;
		bool is_still = tail == stage->last_tail;

		if (is_still && now - stage->moved_at < STILL_LIMIT)
			continue;
		stage->last_tail = tail;
		stage->moved_at = now;
		if (is_still) {
			/* Those of a throttled job stay, and must not always come first. */
			DL_DELETE(mount->stages->attached, stage);
			DL_APPEND(mount->stages->attached, stage);
			node_get(mount, stage->open->node);
			return stage->open->node;
		}
	}
	return NULL;
}

void stages_tidy(struct mount *mount)
{
	int error = 0;

	for (struct node *node; !error && (node = find_still(mount));) {
		struct caller caller = caller_within(mount, TIDY_PATIENCE);

		if (pthread_mutex_trylock(&node->mutex) == 0) {
			error = stage_settle(&caller, node);
			node_unlock(node);
		}
		node_put(mount, node, 1);
	}
}
