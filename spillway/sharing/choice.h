/* Choosing a job's forwarders from its earlier runs and the present load. */
#pragma once

#include "spillway/sharing/decree.h"

/* What is not given is taken from the job's own record, if it has one. */
struct applicant {
	const char *job;
	int64_t uid;	     /* may be EVERY_USER */
	const char *program; /* may be NULL */
};

/* Says why in `reason`, as it does for an error. An empty set says that the job needs none. */
int choose_forwarders(struct decree *decree, const struct applicant *applicant,
		      struct server_set *chosen, struct problem *reason);
