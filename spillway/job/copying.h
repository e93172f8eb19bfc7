/* A job's copies. Each is a detached task of its user's, so it outlives whoever waits for it. */
#pragma once

#include "spillway/job/record.h"

/*
 * Makes the plan's copies in or out, and keeps the record's progress up to date. A failure stops
 * copies in, but not those out. `problem` has the first.
 */
int copy_all(struct job *job, bool is_out, struct problem *problem);

/* Ends the task in the record, if there is one. */
void copy_cancel(struct job *job);

/* Whether any file has changed since it was staged. It says yes when it can't tell. */
bool job_has_output(const struct job *job);

/* Whether it has such output, and a stage_out that may be meant to take it. */
bool job_needs_stage_out(const struct job *job);
