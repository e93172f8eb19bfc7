/* The work that one member gives another, and what comes of it. */
#pragma once

#include "core/credential.h"
#include "hadafs/server/memory.h"
#include "hadafs/staging.h"
#include "lwfs/protocol.h"

#define BATCH_JOBS_MAX 1024

/* The bytes of a file that lie in one of its pieces. With `count` 1, they are all. */
struct part {
	uint64_t size; /* of the file */
	uint32_t stripe_size, count, index;
};

/* A batch is this, and then jobs. */
struct batch_head {
	uint64_t key, run;
	uint32_t kind, flags; /* the order's */

	/* Unless 0, how many bytes it may copy between two polls. */
	uint64_t window;
	struct credential user;
};

#define BATCH_HEAD_SIZE_MAX (64 + sizeof(struct credential))

enum job_kind {
	JOB_DIRECTORY = 1, /* the files that follow go from `from` to `to` */
	JOB_FILE,
	JOB_PART, /* of the file `from`, into the file `to` */
};

#define JOB_IS_NEW 1	/* the destination was not there */
#define JOB_HAS_LINKS 2 /* so --move leaves its name to the leader */

struct job {
	uint32_t kind;
	struct file_ref from, to;
	const char *name, *new_name;
	struct file_id id;
	uint32_t home, flags;
	struct part part;
};

#define JOB_SIZE_MAX (64 + 2 * PATH_MAX)

enum verdict {
	VERDICT_SAME,
	VERDICT_COPIED,
	VERDICT_SOURCE_FAILED,
	VERDICT_DESTINATION_FAILED,
};

/* One for each job but a directory. */
struct result {
	uint32_t verdict;
	uint32_t error;
	uint64_t digest;
};

#define RESULT_SIZE 16

void code_credential(struct codec codec, struct credential *user);
void code_batch_head(struct codec codec, struct batch_head *head);
void code_job(struct codec codec, struct job *job);
void code_result(struct codec codec, struct result *result);

/* Steps through files and parts. `job` starts zeroed, and keeps the directories. */
bool job_next(struct wire *jobs, struct job *job);
