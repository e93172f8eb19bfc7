/*
 * A server's job records on disk: STATE_DIR/lwfsd-0/jobs/UID/HASH.json, where HASH is of the job's
 * name. One thread uses it at a time, with the server's own rights.
 */
#pragma once

#include "core/setup/role.h"
#include "lwfs/record/record.h"

#define RECORDS_PER_USER 4096

/* No process has this uid, and the overflow account has the one after. */
#define ANY_USER ((uid_t)-2)

struct archive {
	const struct server_role *role;
	struct path directory;
	uint64_t swept_at;
	unsigned newcomers; /* since then */
	bool is_failing;    /* which has been logged */
};

/* It makes no directory before there is something to keep. */
void archive_open(struct archive *archive, const struct server_role *role);

/* Merges `record` into the stored one. */
int archive_add(struct archive *archive, const struct job_record *record);

/* Removes what has expired, and each user's oldest beyond the limit, if that is due. */
void archive_tidy(struct archive *archive);

/* Takes a record over. Returns whether it wants more. */
typedef bool record_taker(struct job_record *record, void *context);

/* Goes through the records of a user, or ANY_USER, and a job, or NULL. The newest come first. */
void archive_read(struct archive *archive, uid_t uid, const char *job, record_taker *take,
		  void *context);
