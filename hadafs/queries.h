/* What hadash gives with the orders that query and check a group, and what it gets back. */
#pragma once

#include "hadafs/filter.h"
#include "hadafs/orders.h"

/* Files with one name and a settled size may be reported as sums, whatever the filter. */
#define QUERY_SUMS 1

#define QUERY_SIZE_MAX (FILTER_SIZE_MAX + 2 * PATH_MAX)

/* For ORDER_QUERY: a file, and those below it that the filter might act on. */
struct query {
	struct file_id top;
	const char *path; /* that the top is to be called by */
	uint32_t flags;
	uint32_t least_depth, greatest_depth;
	struct filter filter;
};

static inline void code_query(struct codec codec, struct query *query)
{
	code64(codec, &query->top.ino);
	code64(codec, &query->top.stamp);
	code_string(codec, &query->path);
	code32(codec, &query->flags);
	code32(codec, &query->least_depth);
	code32(codec, &query->greatest_depth);
	code_filter(codec, &query->filter);
	codec.wire->failed |= !query->path;
}

/* REPORT_FILE. Directories are numbered as they come, from 0, and each comes before its content. */
struct sighting {
	const char *path;
	uint32_t depth;
	uint32_t directory; /* the number of the one that it is in */
	uint32_t has_entries;
	uint32_t home;
	struct summary summary; /* up to date, and so never live */
};

static inline void code_sighting(struct codec codec, struct sighting *sighting)
{
	code_string(codec, &sighting->path);
	code32(codec, &sighting->depth);
	code32(codec, &sighting->directory);
	code32(codec, &sighting->has_entries);
	code32(codec, &sighting->home);
	code_summary(codec, &sighting->summary);
	codec.wire->failed |= !sighting->path;
}

/* REPORT_SUM: some of the files in a directory. */
struct sum {
	uint32_t directory;
	uint64_t blocks, bytes;
};

static inline void code_sum(struct codec codec, struct sum *sum)
{
	code32(codec, &sum->directory);
	code64(codec, &sum->blocks);
	code64(codec, &sum->bytes);
}

/* ORDER_CHECK gives one of these as a u32, and then a u32 that is 1 to repair. They go in order. */
enum check {
	CHECK_ROOT,
	CHECK_NAMES,
	CHECK_RECORDS,
	CHECK_SHARES,
	CHECK_PIECES,
	CHECK_LIMIT
};

enum finding_flags {
	FINDING_REPAIRED = 1,
	FINDING_HARMLESS = 2, /* it needs no repair */
	FINDING_LOSS = 4,
};

/* REPORT_FINDING. */
struct finding {
	uint32_t flags;
	const char *path; /* from the group's root; or NULL */
	const char *text;
};

static inline void code_finding(struct codec codec, struct finding *finding)
{
	code32(codec, &finding->flags);
	code_string(codec, &finding->path);
	code_string(codec, &finding->text);
	codec.wire->failed |= !finding->text;
}
