#include "lwfs/fuse/caller.h"

#include <errno.h>

#include "lwfs/client/commitment.h"
#include "lwfs/fuse/loop.h"
#include "lwfs/fuse/process.h"
#include "lwfs/fuse/usage.h"

#define LOOK_PERIOD (500 * NS_PER_MS)

/*
 * The kernel's own notice of an interruption doesn't say which signal came, and none comes for a
 * process that was killed and now closes its files. Most fatal signals show as SIGKILL.
 */
static bool is_interrupted(struct waiter *waiter)
{
	struct caller *caller = container_of(waiter, struct caller, waiter);
	pid_t thread = fuse_req_ctx(caller->request)->pid;

	if (caller->mount->is_ending)
		return true;
	if (!thread) /* it is in a namespace that we can't see into */
		return fuse_req_interrupted(caller->request);
	if (clock_now() < caller->next_look && !fuse_req_interrupted(caller->request))
		return false;

	/* A throttled job may have hundreds of requests waiting. */
	caller->next_look = clock_now() + LOOK_PERIOD;

	uint64_t pending = process_signals(thread);

	if (waiter_is_committed(waiter))
		return pending && process_would_die(thread, pending);
	for (int signal = 1; pending; signal++, pending >>= 1)
		if ((pending & 1) &&
		    (caller->is_paging ? signal == SIGKILL : signal_is_stopping(signal)))
			return true;
	return false;
}

struct caller caller_begin(fuse_req_t request)
{
	struct mount *mount = fuse_req_userdata(request);

	counter_add(&mount->counters, COUNT_REQUESTS, 1);
	return (struct caller){
		.mount = mount,
		.request = request,
		.tick = mount->board->tick,
		.waiter.interrupted = is_interrupted,
	};
}

static bool hand_over(struct waiter *waiter)
{
	loop_hand_over(container_of(waiter, struct caller, waiter)->mount);
	return false;
}

/* A waiter whose patience is already spent is asked before every sleep. */
struct caller caller_after_reply(struct mount *mount)
{
	return (struct caller){
		.mount = mount,
		.waiter = {.interrupted = hand_over, .since = clock_now() - WAIT_PATIENCE},
	};
}

static bool is_parting(struct waiter *waiter)
{
	return container_of(waiter, struct caller, waiter)->mount->is_parting;
}

struct caller caller_until_parting(struct mount *mount)
{
	return (struct caller){.mount = mount, .waiter.interrupted = is_parting};
}

void caller_end(struct caller *caller)
{
	if (caller->user)
		user_put(caller->user);
	caller->user = NULL;
}

/* Returns whether it is another user than before. */
static bool identify(struct caller *caller, enum user_lookup lookup)
{
	struct user *found = users_find(caller->mount->users, caller->request, lookup);

	if (!found)
		return false;

	bool is_other = found != caller->user;

	caller_end(caller);
	caller->user = found;
	usage_announce(found, fuse_req_ctx(caller->request)->pid);
	return is_other;
}

static enum user_lookup lookup_for(const struct request *request)
{
	if (request->op == OP_GETATTR || request->op == OP_GETXATTR)
		return USER_ANY_JOB;

	/* For one who is not in the file's group, this bit is dropped with no error. */
	if (request->op == OP_SETATTR && (request->attr.mode & S_ISGID))
		return USER_AFRESH;
	return USER_EXACT;
}

int caller_ask(struct caller *caller, const struct node *node, struct request *request,
	       struct reply *reply)
{
	enum user_lookup lookup = lookup_for(request);
	char path[PATH_MAX];

	if (!caller->user && !identify(caller, lookup))
		return -ENOMEM;
	request->file = node_ref(caller->mount, node, path);
	request->site = node->type == S_IFREG ? node->site : 0;

	int error = client_call(&caller->user->client, request, reply, &caller->waiter);

	if ((error == -EACCES || error == -EPERM) && lookup == USER_EXACT &&
	    identify(caller, USER_AFRESH))
		error = client_call(&caller->user->client, request, reply, &caller->waiter);
	request->file.path = NULL;
	return error;
}
