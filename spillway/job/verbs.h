/* What `spillway job` does. Each can be run again, also after it was killed. */
#pragma once

#include "spillway/job/record.h"

/* Seconds that a job's nodes get to detach. Slurm by default kills a job 30 s after it asks. */
#define NODES_WAIT_DEFAULT 120

/* The command line. */
struct wishes {
	const struct config *config;
	const char *id;
	const char *script, *user, *group, *node, *alive, *only;
	uint64_t capacity;	    /* 0: the script's */
	uint64_t wait, grace, keep; /* seconds; a `keep` of UINT64_MAX has no end */
	bool is_verbatim, hurries, forces, may_keep, is_local, json;
};

/* These return 0, or a negative errno with `problem` set. */
typedef int job_verb(const struct wishes *wishes, struct problem *problem);

/* setup.c */
job_verb job_check, job_env, job_setup;

/* life.c */
job_verb job_stage_in, job_start, job_stage_out, job_teardown, job_sweep;

/* Whether the sweep must leave the job alone, by --alive and --only. */
bool sweep_spares(const struct wishes *wishes, const char *id);

/* node.c */
job_verb job_attach, job_detach, node_sweep;

/* listing.c */
job_verb job_list, job_show, job_pool;
