/* Asking about tasks, and showing how one goes. */
#pragma once

#include <jansson.h>

#include "hadafs/staging.h"
#include "hadash/site.h"

/* `answer` is good until the next call. Gives a negative errno. */
int stage_ask(struct site *site, struct stage_request request, struct staging *staging,
	      struct wire *answer);

/* Calls `visit` for each task that the user may see. Returns how many servers were down. */
typedef void task_visitor(void *context, const struct tally *task);
int stage_list(struct site *site, task_visitor *visit, void *context);

/* Says what such an error means, and returns EXIT_FAILURE. */
int stage_complain(uint64_t task, int error);

struct task_id {
	char text[TASK_ID_DIGITS + 1];
};

struct task_id task_id(uint64_t id);
const char *kind_name(const struct tally *tally);
const char *state_name(const struct tally *tally);
json_t *tally_json(const struct tally *tally);

enum following {
	FOLLOW_ATTENDING, /* to its end, which a signal brings about */
	FOLLOW_DETACHING, /* until it has found its source and its destination */
	FOLLOW_WAITING,	  /* to its end; a drain, until it has caught up */
	FOLLOW_CANCELLING,
};

/* Prints what there is to say, and returns an exit status. */
int task_follow(struct site *site, uint64_t id, enum following how);
