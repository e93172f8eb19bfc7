/* Reading and changing the rules that all servers keep. */
#pragma once

#include "lwfs/rules.h"
#include "spillway/ask.h"

struct decree {
	struct panel panel;
	struct rules rules;   /* of all the servers that answered */
	struct rules changes; /* not yet issued */
};

/* Fails only if no server answers. */
int decree_open(struct decree *decree, const struct config *config, struct problem *problem);
void decree_close(struct decree *decree);

/* Notes a change, and dates it. The value 0 clears a rule. */
int decree_add(struct decree *decree, struct rule rule, struct problem *problem);

/* Succeeds if any server has stored the changes. It warns of the others, which will get them. */
int decree_issue(struct decree *decree, struct problem *problem);

/* Refuses a name that no job can have. */
int job_name_check(const char *job, struct problem *problem);
