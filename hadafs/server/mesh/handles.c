#include "hadafs/server/mesh/handles.h"

#include <stdio.h>

#include "hadafs/server/mesh/calls.h"

#define KNOCK_PERIOD (2 * NS_PER_SECOND)

static int call_own(struct group *group, const struct request *request, struct reply *reply,
		    struct holder **own, struct patience *patience)
{
	int error;

	while ((error = member_call_self(group, request, reply, own)) == -EBUSY)
		if (patience_pause(patience))
			return -EIO;
	return error == -ENOTCONN ? -EREMCHG : error;
}

int handle_open(struct group *group, struct handle *handle, struct file_id id, uint32_t flags,
		uint64_t quota, struct patience *patience)
{
	char number[24];
	struct request request = {
		.op = OP_OPEN, .flags = flags, .file = {id, quota ? number : NULL}};
	struct reply reply = {0};
	struct holder *own = NULL;

	if (quota)
		snprintf(number, sizeof(number), "%ju", (uintmax_t)quota);

	int error = handle->member == group->self
			    ? call_own(group, &request, &reply, &own, patience)
			    : member_call(group, handle->member, &request, &reply, patience);

	if (error)
		return error;
	group->members[handle->member].has_our_opens = !own;
	handle->own = own;
	handle->token = reply.token;
	return 0;
}

int handle_call(struct group *group, struct handle *handle, struct request *request,
		struct reply *reply, struct patience *patience)
{
	struct holder *own = handle->own;
	uint64_t token = request->token = handle->token;

	if (own)
		return call_own(group, request, reply, &own, patience);

	/* It may have been redirected since the caller saw it open. */
	unsigned member = handle->member;
	int error = token && member != group->self
			    ? member_call(group, member, request, reply, patience)
			    : -ENOTOKEN;

	if (error == -ENOTOKEN)
		atomic_compare_exchange_strong(&handle->token, &token, 0);
	return error;
}

/* A member that was only out of reach keeps the token, with its locks, until it is told. */
static void close_token(struct group *group, unsigned number, uint64_t token,
			struct patience *patience)
{
	struct member *member = &group->members[number];
	struct request request = {.op = OP_CLOSE, .token = token};

	if (member_call_once(group, number, &request, &(struct reply){0}, patience) != -ENOTCONN)
		return;

	struct unclosed *unclosed = must_realloc(NULL, sizeof(*unclosed));

	*unclosed = (struct unclosed){token, member->unclosed};
	while (!atomic_compare_exchange_weak(&member->unclosed, &unclosed->next, unclosed))
		;
}

void handle_redirect(struct group *group, struct handle *handle, unsigned member)
{
	uint64_t token = atomic_exchange(&handle->token, 0);
	struct holder *own = atomic_exchange(&handle->own, NULL);
	unsigned former = atomic_exchange(&handle->member, member);

	if (own) {
		own->retired = handle->retired;
		handle->retired = own;
	} else if (token) {
		struct patience brief = patience_for(group, HURRY_LIMIT);

		close_token(group, former, token, &brief);
	}
}

void handle_close(struct group *group, struct handle *handle)
{
	handle_redirect(group, handle, handle->member);
	for (struct holder *own; (own = handle->retired);) {
		handle->retired = own->retired;
		group->answers.close(&group->answers, own);
	}
}

static void close_missed(struct group *group, struct member *member)
{
	struct unclosed *each =
		member_is_away(member) ? NULL : atomic_exchange(&member->unclosed, NULL);

	for (struct unclosed *next; each; each = next) {
		next = each->next;
		close_token(group, (unsigned)(member - group->members), each->token, NULL);
		free(each);
	}
}

void group_keep_alive(struct group *group)
{
	for (struct member *member = group->members; member < group->members + group->count;
	     member++) {
		struct patience hurry = patience_for(group, HURRY_LIMIT);

		if (member->has_our_opens && !member_is_away(member)) {
			member_heard(member, client_keep_alive(&member->client, &hurry.waiter));
		} else if (member->has_our_opens && clock_now() >= member->next_knock) {
			/* It may only have stalled, and its lease on our holds runs meanwhile. */
			client_keep_alive(&member->client, &hurry.waiter);
			member->next_knock = clock_now() + KNOCK_PERIOD;
		}
		close_missed(group, member);
	}
}
