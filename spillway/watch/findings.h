/* What a job's record says of its habits, and what might be done about them. */
#pragma once

#include "core/problem.h"
#include "lwfs/record/record.h"
#include "spillway/watch/words.h"

/* The size classes under 8 KiB. */
#define SMALL_CLASSES 4
#define ADVICE_MAX 12

enum layout {
	LAYOUT_NONE,
	LAYOUT_ONE_PROCESS,
	LAYOUT_FILE_PER_PROCESS,
	LAYOUT_SHARED_FILE,
};

/* Of reading, or of writing. */
struct pattern {
	enum layout layout;
	uint64_t calls;
	uint64_t processes;
	uint64_t files;
	uint64_t calls_by_size[SIZE_CLASSES];
	uint64_t calls_by_way[WAYS];
	uint64_t bytes_by_way[WAYS];
	uint64_t bytes;
	double sequential_share; /* of the calls */
	double small_share;
	double busiest_share; /* of the bytes, that one process moved */
};

struct findings {
	struct pattern patterns[DIRECTIONS];
	bool is_metadata_heavy;
	unsigned advice_count;
	struct advice {
		char seen[192]; /* "92% of writes were under 8 KiB and came by FUSE" */
		char step[256]; /* "use LIBIO." */
	} advice[ADVICE_MAX];
};

void findings_make(const struct job_record *record, struct findings *findings);

/* The second half of findings_make(). */
void advise(const struct job_record *record, struct findings *findings);

static inline bool pattern_is_sequential(const struct pattern *pattern)
{
	return pattern->sequential_share >= 0.75;
}

static inline bool pattern_is_small(const struct pattern *pattern)
{
	return pattern->small_share >= 0.5;
}

/* "file per process", "shared file", "one writer" or "one reader". */
const char *layout_name(enum layout layout, enum direction direction);

static inline const char *order_name(const struct pattern *pattern)
{
	return pattern_is_sequential(pattern) ? "sequential" : "not sequential";
}

extern const char *const way_keys[WAYS];
extern const char *const way_names[WAYS];

/* "<8K" */
struct word size_class_word(unsigned size_class);
