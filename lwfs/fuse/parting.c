#include "lwfs/fuse/parting.h"

#include <errno.h>
#include <utlist.h>

#include "core/setup/log.h"
#include "lwfs/fuse/grants.h"
#include "lwfs/fuse/loop.h"
#include "lwfs/fuse/stages.h"

#define RETRY_PAUSE (5 * NS_PER_MS)

/* A file that is busy or has writes to send has a thread, so that a slow one costs no other. */
struct errand {
	struct caller caller;
	struct node *node;
	sem_t *done;
	bool lacks_thread;
};

static void log_loss(const char *what, const struct node *node)
{
	log_error("%s writes to inode %ju: the mount ended before its server had confirmed them",
		  what, (uintmax_t)node->id.ino);
}

/* The caller holds the node's mutex. */
static void close_node(struct caller *caller, struct node *node)
{
	struct open *open;
	int error;

	grants_revoke(caller->mount, node, ANY_RIGHT);
	do
		error = stage_settle(caller, node);
	while (error == -EUSERS && wait_for_time(RETRY_PAUSE, &caller->waiter) == 0);
	if (error)
		log_loss("lost", node);
	DL_FOREACH(node->opens, open)
		open_close_token(open, &caller->waiter);
}

static void *run_errand(void *argument)
{
	struct errand *errand = argument;

	if (caller_lock(&errand->caller, errand->node) == 0)
		close_node(&errand->caller, errand->node);
	else
		log_loss("may have lost", errand->node);
	sem_post(errand->done);
	return NULL;
}

static bool lock_if_idle(struct node *node)
{
	if (pthread_mutex_trylock(&node->mutex) != 0)
		return false;
	if (!node->stage)
		return true;
	node_unlock(node);
	return false;
}

void parting_close_all(struct mount *mount)
{
	struct caller caller = caller_within(mount, PARTING_PATIENCE);
	AUTO_FREE struct node **nodes = nodes_list_open(mount);
	size_t count = 0, idle = 0, busy = 0;
	sem_t done;

	while (nodes && nodes[count])
		count++;

	AUTO_FREE struct errand *errands = calloc(count + 1, sizeof(*errands));

	if (!nodes || !errands) {
		log_error("may have lost writes to every open file: out of memory");
		return;
	}
	mount->is_parting = true;
	sem_init(&done, 0, 0);
	for (size_t i = 0; i < count; i++) {
		if (lock_if_idle(nodes[i])) {
			nodes[idle++] = nodes[i];
			continue;
		}
		errands[busy] = (struct errand){caller, nodes[i], .done = &done};
		errands[busy].lacks_thread = thread_start(run_errand, &errands[busy]);
		busy++;
	}
	for (size_t i = 0; i < busy; i++)
		if (errands[i].lacks_thread)
			run_errand(&errands[i]);
	for (size_t i = 0; i < idle; i++)
		close_node(&caller, nodes[i]);
	while (busy)
		busy -= sem_wait(&done) == 0;
}
