/* The records of jobs, from every server. A server shows a user only their own. */
#pragma once

#include "lwfs/record/record.h"
#include "spillway/ask.h"

#define EVERY_USER ((int64_t)-1) /* that the asker may see */

/* One record for each user and job, the latest first. */
struct history {
	struct job_record **records;
	size_t count;
	bool is_cut; /* a server has older ones too */
};

/* `job` is NULL for the latest of any name. A server that fails has its error in the panel. */
void history_fetch(struct panel *panel, int64_t uid, const char *job, struct history *history);
void history_free(struct history *history);

/*
 * The totals of a record: job, uid, program, start and end in seconds since the epoch, read_bytes,
 * write_bytes, metadata_ops, nodes and peak_bytes_per_second.
 */
json_t *history_summary(const struct job_record *record);

/* An array of those for a user's latest jobs, the latest first. */
json_t *history_list(struct panel *panel, int64_t uid);

/* A question that sends its context, a JSON object, in a WATCH. */
question ask_watch;

/* Whether no server answered, and one refused to show another user. It then says so, once. */
bool watch_was_refused(const struct panel *panel);

/* That object. `job` may be NULL. */
json_t *watch_query(const char *ask, int64_t uid, const char *job);
