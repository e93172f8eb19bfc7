/* What a job asks for, in the #BB_LUA lines of its script. See spillway-job(1). */
#pragma once

#include "core/setup/config.h"
#include "rofs/image.h"

#define PLAN_CAPACITY_MIN (4 * KIB)
#define PLAN_CAPACITY_MAX (UINT64_C(1) << 60)
#define PLAN_COPIES_MAX 64
#define PLAN_IMAGES_MAX 16
#define PLAN_TEXT_MAX (56 * KIB) /* of a line, and of all that plan_format() gives */

/* Either path may end in a slash, which means what it does to rsync. */
struct copying {
	bool is_out;
	char *global; /* absolute */
	char *inner;  /* from the job's directory, which is "./" */
};

static inline const char *copy_source(const struct copying *copy)
{
	return copy->is_out ? copy->inner : copy->global;
}

static inline const char *copy_destination(const struct copying *copy)
{
	return copy->is_out ? copy->global : copy->inner;
}

struct plan {
	char pool[CONFIG_GROUP_MAX + 1];
	uint64_t capacity; /* 0: it has no directory */
	size_t copy_count, image_count;
	struct copying copies[PLAN_COPIES_MAX];
	struct label images[PLAN_IMAGES_MAX];
};

/* Slurm's: %j and so on. */
#define PLAN_SYMBOLS "judxAa"

/* What a script is read against. */
struct reading {
	const struct config *config; /* has the pool and the global paths; NULL to allow any */
	bool is_verbatim;	     /* Slurm is done with it, so % and the like are plain text */
	const char *symbols[sizeof(PLAN_SYMBOLS) - 1]; /* NULL for one that has no value */
};

/* `problem` starts with the line. The caller calls plan_free(), even after a failure. */
int plan_parse(const char *script, size_t size, const struct reading *reading, struct plan *plan,
	       struct problem *problem);
void plan_free(struct plan *plan);

#define AUTO_PLAN __attribute__((cleanup(plan_free)))

/* Directives that give the same plan when read verbatim. The caller frees them. */
char *plan_format(const struct plan *plan);

size_t plan_count_copies(const struct plan *plan, bool is_out);

/* The root of the global file system that `path` is spelt from, or NULL. */
const char *global_root_of(const struct config *config, const char *path);
