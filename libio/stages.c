#include "libio/stages.h"

#include "core/pages.h"
#include "libio/files.h"

/* On all mounts together. */
#define RINGS_MAX 12

static atomic_uint ring_count;

static void free_ring(struct stage *stage)
{
	if (!stage->ring)
		return;
	pages_free(stage->ring, sizeof(*stage->ring));
	stage->ring = NULL;
	ring_count--;
}

static void make_ring(struct call *call, struct mount *mount, struct stage *stage)
{
	struct control_request request = {.kind = CONTROL_RING};
	AUTO_CLOSE int fd = memfd_create("spillway-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0 || KERNEL(ftruncate, fd, sizeof(struct ring)) < 0 ||
	    KERNEL(fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK) < 0)
		return;

	void *ring = mmap(NULL, sizeof(struct ring), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (ring == MAP_FAILED)
		return;
	stage->ring = ring;
	ring_count++;
	if (mount_ask(mount, &request, fd, &stage->id, &call->waiter) || !stage->id)
		free_ring(stage);
}

/* The mount ends a grant whose ring is idle, so a file that stopped writing gives way. */
static void evict_if_stale(struct stage *stage)
{
	struct file *file = stage->owner;

	if (!file || pthread_mutex_trylock(&file->mutex))
		return;
	if (file->stage == stage && !file_is_granted(file))
		stage_release(file);
	pthread_mutex_unlock(&file->mutex);
}

bool stage_is_available(struct mount *mount)
{
	for (struct stage *stage = mount->stages; stage < mount->stages + RINGS_PER_PROCESS;
	     stage++) {
		evict_if_stale(stage);
		if (stage->is_taken || atomic_exchange(&stage->is_taken, true))
			continue;

		bool is_usable = stage->ring ? !stage->ring->attached : ring_count < RINGS_MAX;

		stage->is_taken = false;
		if (is_usable)
			return true;
	}
	return false;
}

struct stage *stage_take(struct call *call, struct mount *mount)
{
	for (struct stage *stage = mount->stages; stage < mount->stages + RINGS_PER_PROCESS;
	     stage++) {
		evict_if_stale(stage);
		if (stage->is_taken || atomic_exchange(&stage->is_taken, true))
			continue;
		/* The limit applies to a ring too, and kills. */
		if (!stage->ring && ring_count < RINGS_MAX && !file_size_is_limited())
			make_ring(call, mount, stage);
		if (stage->ring && !stage->ring->attached)
			return stage;
		stage->is_taken = false;
		if (!stage->ring)
			break;
	}
	return NULL;
}

void stage_give(struct stage *stage, bool is_known)
{
	if (!is_known)
		free_ring(stage);
	stage->is_taken = false;
}

void stage_assign(struct stage *stage, struct file *file, uint64_t base)
{
	stager_start(&stage->stager, stage->ring, &file->mount->client, file->token, base);
	stage->stager.site = file->site;
	stage->owner = file;
	file->stage = stage;
}

int stage_flush(struct call *call, struct file *file)
{
	return file->stage ? stager_flush(&file->stage->stager, &call->waiter) : 0;
}

int stage_pass(struct call *call, struct file *file)
{
	if (!file->stage)
		return 0;

	/* The mount ends the epoch and then reads this, so one of us sees what the other did. */
	file->stage->ring->was_passed = true;
	return file_is_granted(file) ? stage_flush(call, file) : -ECANCELED;
}

void stage_release(struct file *file)
{
	struct stage *stage = file->stage;

	if (!stage)
		return;
	stager_stop(&stage->stager);
	file->stage = NULL;
	stage->owner = NULL;
	stage_give(stage, true);
}

void stages_flush_all(struct call *call)
{
	struct mount *mount;

	for (unsigned number = 0; (mount = mount_numbered(number)); number++) {
		for (size_t i = 0; i < RINGS_PER_PROCESS; i++) {
			struct file *file = mount->stages[i].owner;

			if (!file || !file_lock(file))
				continue;
			if (file_is_granted(file))
				stage_flush(call, file);
			file_unlock(file);
		}
	}
}

void stages_free(struct mount *mount)
{
	for (size_t i = 0; i < RINGS_PER_PROCESS; i++)
		free_ring(&mount->stages[i]);
}
