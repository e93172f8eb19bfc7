/*
 * The busiest of any number of files, processes or nodes, in fixed room. A newcomer takes the place
 * of the lightest entry and starts from its weight, so whatever has over 1/RANKING_SIZE of all
 * bytes is sure to be here. An entry's bytes are those since it last came in.
 */
#pragma once

#include "lwfs/usage.h"

#define RANKING_SIZE 32
#define RANKED_NAME_MAX 1024

/* In the place of a process's key. */
#define SEVERAL_PROCESSES_KEY 1

struct ranked {
	uint64_t key;
	uint64_t head_start;
	uint64_t bytes[DIRECTIONS];
	uint64_t by[DIRECTIONS]; /* the process that moved them, or 0 */
	char *name;		 /* may be NULL */
};

struct ranking {
	unsigned count;
	struct ranked entries[RANKING_SIZE];
};

/* It copies the name. */
void ranking_add(struct ranking *ranking, const struct ranked *given);

/* For two that are both complete: a lighter newcomer displaces nothing. */
void ranking_merge(struct ranking *ranking, const struct ranking *other);

/* For one that more will follow: every newcomer gets its chance, as in ranking_add(). */
void ranking_extend(struct ranking *ranking, const struct ranking *later);

/* Puts the most bytes first. */
void ranking_sort(struct ranking *ranking);
void ranking_clear(struct ranking *ranking);

static inline uint64_t ranked_bytes(const struct ranked *entry)
{
	return entry->bytes[READING] + entry->bytes[WRITING];
}
