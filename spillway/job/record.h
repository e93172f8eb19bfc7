/* A job's record, which HADAFS's servers keep with its directory. docs/slurm.md has the format. */
#pragma once

#include "hadafs/client/bridge.h"
#include "hadafs/jobs.h"
#include "spillway/job/plan.h"

#define RECORD_FORMAT 1

enum job_state {
	JOB_SET_UP,
	JOB_STAGING_IN,
	JOB_READY,
	JOB_RUNNING,
	JOB_STAGING_OUT,
	JOB_STAGED_OUT,
	JOB_ENDING,
	JOB_STATES
};

extern const char *const job_state_names[JOB_STATES];

struct progress {
	enum job_state state;
	bool is_kept;	 /* it has output that could not be staged out */
	bool has_waited; /* for its nodes, in vain */

	/*
	 * What changed later is output. It is when stage-in ended, or the last good stage-out
	 * began: nanoseconds since 1970, by the servers' clocks.
	 */
	uint64_t ready;

	/* The latest copy. */
	uint64_t task; /* 0 once it has ended */
	uint64_t step, bytes, bytes_done;

	struct problem failure; /* of the latest staging; empty if it had none */
};

/* A session with HADAFS, as this user or another. */
struct agent {
	const struct config *config;
	struct config acting; /* a shallow copy that acts for `credential`, if it is another's */
	struct credential credential;
	struct bridge bridge;
	bool is_open;
};

/* Starts zeroed, but for `agent` and `id`. */
struct job {
	struct agent *agent;
	const char *id;
	struct job_facts facts; /* without the texts */
	bool has_plan;		/* a setup that was cut short leaves none */
	struct plan plan;
	struct progress progress;
};

/* With no `credential` it is this user. Only root and holders of the key can be another. */
int agent_open(struct agent *agent, const struct config *config,
	       const struct credential *credential, struct problem *problem);
void agent_close(struct agent *agent);

#define AUTO_AGENT __attribute__((cleanup(agent_close)))

/* The user with the groups that this machine knows them to have. */
void credential_of_user(uid_t uid, gid_t gid, struct credential *credential);

/* Whom this process must act as to be that user: NULL if it is the user. */
const struct credential *job_user(const struct job *job, struct credential *room);

/* Calls `visit` for each name in a directory, for as long as that returns 0. */
typedef int entry_visitor(void *context, const struct entry *entry);
int agent_list(struct agent *agent, struct file_id directory, entry_visitor *visit, void *context);

/* `path` is from the root. */
int agent_look_up(struct agent *agent, const char *path, struct attr *attr);

/* Gives an order about the job, and reads the record from the answer. -ENOENT: there is none. */
int job_ask(struct job *job, struct job_request request, struct problem *problem);

static inline int job_load(struct job *job, struct problem *problem)
{
	return job_ask(job, (struct job_request){.verb = JOB_READ}, problem);
}

/* Stores `job->progress`. Gives -ECANCELED if someone else is tearing the job down. */
int job_save(struct job *job, struct problem *problem);

/* Removes the directory, and so the record. */
int job_erase(struct job *job, struct problem *problem);
void job_free(struct job *job);

#define AUTO_JOB __attribute__((cleanup(job_free)))

/*
 * Calls `visit` with each job that this user may see, measured. It logs each failure and goes on.
 * -EMEDIUMTYPE says that the only trouble was records that it can't read.
 */
typedef int job_visitor(void *context, struct job *job, struct problem *problem);
int jobs_visit(struct agent *agent, job_visitor *visit, void *context, struct problem *problem);

/* The user's directory: from HADAFS's root, and under the mount path. */
struct path job_inner_path(const char *id);
struct path job_directory(const struct config *config, const char *id);
