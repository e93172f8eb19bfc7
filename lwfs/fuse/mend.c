#include "lwfs/fuse/mend.h"

#include <semaphore.h>
#include <utlist.h>

#include "lwfs/fuse/grants.h"
#include "lwfs/fuse/loop.h"

#define READS_KEPT 64
#define PURGE_PATIENCE (50 * NS_PER_MS)

/* Since the last cached write: the kernel makes only one at a time. */
struct recent_reads {
	unsigned count;
	struct recent_read {
		uint64_t start, end;
		uint64_t fill;
		pid_t thread;
	} reads[READS_KEPT];
};

void mend_note_read(struct node *node, pid_t thread, uint64_t offset, size_t length)
{
	if (!cache_may_be_dirty(node))
		return;

	struct recent_reads *recent = node->recent_reads ?: calloc(1, sizeof(*recent));

	node->recent_reads = recent;
	if (recent)
		recent->reads[recent->count++ % READS_KEPT] =
			(struct recent_read){offset, offset + length, node->fills, thread};
}

void mend_forget(struct node *node)
{
	free(node->recent_reads);
	node->recent_reads = NULL;
}

void mend_writeback(const struct node *node, char *data, uint64_t offset, size_t length)
{
	for (const struct patch *patch = node->patches; patch; patch = patch->next) {
		uint64_t start = max(offset, patch->offset);
		uint64_t end = min(offset + length, patch->offset + patch->length);

		if (start < end)
			memcpy(data + (start - offset), patch->data + (start - patch->offset),
			       end - start);
	}
}

bool mend_may_be_needed(const struct node *node, bool is_cached)
{
	return is_cached ? node->recent_reads != NULL : node->fills != node->purged;
}

void mend_direct_write(struct mount *mount, struct node *node, struct patch *patch)
{
	LL_APPEND(node->patches, patch);
	cache_purge_range(mount, node, patch->offset, patch->length);
	LL_DELETE(node->patches, patch);
}

static bool may_be_overtaken(const struct node *node, pid_t thread, const struct patch *patch)
{
	const struct recent_reads *recent = node->recent_reads;

	for (unsigned i = 0; i < min(recent->count, (unsigned)READS_KEPT); i++) {
		const struct recent_read *read = &recent->reads[i];

		if ((!thread || read->thread != thread) && read->fill > node->purged &&
		    read->start < patch->offset + patch->length && patch->offset < read->end)
			return true;
	}
	return false;
}

struct purge {
	struct mount *mount;
	struct node *node;
	uint64_t offset, length;
	sem_t done;
	atomic_int users;
};

static void purge_put(struct purge *purge)
{
	if (--purge->users)
		return;
	node_put(purge->mount, purge->node, 1);
	free(purge);
}

static void *run_purge(void *argument)
{
	struct purge *purge = argument;

	fuse_lowlevel_notify_inval_inode(purge->mount->session,
					 node_number(purge->mount, purge->node),
					 (off_t)purge->offset, (off_t)purge->length);
	sem_post(&purge->done);
	purge_put(purge);
	return NULL;
}

/* The write's last page may be locked until its reply. Then it was not read, and is not stale. */
static void purge_with_patience(struct mount *mount, struct node *node, const struct patch *patch)
{
	struct purge *purge = malloc(sizeof(*purge));
	struct timespec until = clock_timespec(clock_now() + PURGE_PATIENCE);

	if (!purge)
		return;
	*purge = (struct purge){mount, node, patch->offset, patch->length, .users = 2};
	sem_init(&purge->done, 0, 0);
	node_get(mount, node);
	node_unlock(node);
	if (thread_start(run_purge, purge))
		purge->users--;
	else
		sem_clockwait(&purge->done, CLOCK_MONOTONIC, &until);
	purge_put(purge);
	pthread_mutex_lock(&node->mutex);
}

void mend_cached_write(struct mount *mount, struct node *node, pid_t thread, struct patch *patch)
{
	bool is_suspect = may_be_overtaken(node, thread, patch);

	node->recent_reads->count = 0;
	if (!is_suspect)
		return;
	LL_APPEND(node->patches, patch);
	purge_with_patience(mount, node, patch);
	LL_DELETE(node->patches, patch);
}
