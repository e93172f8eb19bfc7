/*
 * Jobs' directories and records, under ORDER_JOB. docs/slurm.md has the layouts.
 *
 * JOBS_DIRECTORY/ID has the job's capacity and its record. In it, JOB_DATA is the user's, and
 * JOB_NODES has a name for each node that the job is on. A record is two texts that mean nothing to
 * a server: the *plan*, which only administrators write, and the *progress*, which the user may
 * too.
 */
#pragma once

#include <string.h>

#include "core/codec.h"
#include "core/util.h"

#define JOB_ORDER_VERSION 1

#define JOBS_DIRECTORY "spillway-jobs"
#define JOB_DATA "data"
#define JOB_NODES "nodes"

#define JOB_ID_MAX 127
#define JOB_TEXT_MAX (60 * KIB)
#define JOB_MESSAGE_MAX (2 * JOB_TEXT_MAX + KIB)

/* Each is answered with the facts. */
enum job_verb {
	JOB_READ = 1,
	JOB_MEASURE, /* also finds `used` and `nodes` */
	JOB_NOTE,    /* the text is the new progress */

	/* For administrators. */
	JOB_MAKE,  /* the text is the plan, unless it has one; -EEXIST if it is another user's */
	JOB_ENTER, /* the text is a node's name */
	JOB_LEAVE,
};

/* The data of ORDER_JOB, and of ORDER_END_JOB, which heeds only the version and the id. */
struct job_request {
	uint32_t version, verb;
	const char *id, *text;
	uint32_t uid, gid; /* these three are for JOB_MAKE */
	uint64_t capacity;
};

static inline void code_job_request(struct codec codec, struct job_request *request)
{
	code32(codec, &request->version);
	code32(codec, &request->verb);
	code_string(codec, &request->id);
	code_string(codec, &request->text);
	code32(codec, &request->uid);
	code32(codec, &request->gid);
	code64(codec, &request->capacity);
}

struct job_facts {
	uint32_t uid, gid;
	uint64_t capacity, used, nodes;
	struct timespec changed, now; /* by the servers' clocks */
	const char *plan, *progress;  /* empty if there is none yet */
};

static inline void code_job_facts(struct codec codec, struct job_facts *facts)
{
	code32(codec, &facts->uid);
	code32(codec, &facts->gid);
	code64(codec, &facts->capacity);
	code64(codec, &facts->used);
	code64(codec, &facts->nodes);
	code_time(codec, &facts->changed);
	code_time(codec, &facts->now);
	code_string(codec, &facts->plan);
	code_string(codec, &facts->progress);
}

/* For jobs and for nodes. Each is also a good name for a file. */
static inline bool job_name_is_valid(const char *name)
{
	static const char allowed[] =
		"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_.-+[]@";
	size_t length = name ? strspn(name, allowed) : 0;

	return length && length <= JOB_ID_MAX && !name[length] && name[0] != '.' && name[0] != '-';
}
