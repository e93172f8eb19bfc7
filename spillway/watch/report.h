/* One job's report, and its three forms. */
#pragma once

#include "core/setup/config.h"
#include "spillway/watch/findings.h"

#define REPORT_VERSION 1
#define REPORT_FILES 10 /* in the text and on the page */

struct report {
	const struct job_record *record; /* its rankings are sorted */
	struct findings findings;
	const struct config *config;
	json_t *users;	 /* the names of those who used the job's name */
	json_t *missing; /* the names of the servers that did not answer */
};

/* A ranked file, under this node's mount path. */
struct path report_path(const struct report *report, const struct ranked *file);

/* The strings of an array, with commas between. */
struct path report_names(const json_t *names);

/* How many processes used it: "one", "two" or "several". */
const char *report_sharers(const struct ranked *file);

/* "file per process, sequential, small". */
struct word report_habit(const struct report *report, enum direction direction);

static inline uint64_t report_span(const struct report *report)
{
	return report->record->timeline.count * report->record->timeline.step * NS_PER_MS;
}

static inline uint64_t times_mean(const struct times *times)
{
	return times->total_ns / (times_count(times) ?: 1);
}

json_t *report_as_json(const struct report *report);
void report_as_text(const struct report *report);
void report_as_html(const struct report *report, FILE *out);
