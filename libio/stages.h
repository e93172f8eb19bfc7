/*
 * The rings in which this process stages its small writes. There are few, which bounds LIBIO's
 * memory; a file that gets none writes synchronously.
 */
#pragma once

#include "libio/call.h"
#include "lwfs/client/stager.h"

struct file;
struct mount;

struct stage {
	atomic_bool is_taken;
	struct file *_Atomic owner; /* its mutex guards the rest */
	struct ring *ring;
	uint64_t id;
	struct stager stager;
};

/* Returns a stage whose ring the mount knows and is done with, or NULL. */
struct stage *stage_take(struct call *call, struct mount *mount);

/* Whether stage_take() is worth trying. */
bool stage_is_available(struct mount *mount);

/* For one that no file got. A ring that the mount no longer knows is freed. */
void stage_give(struct stage *stage, bool is_known);

/* For these, the caller holds the file's mutex. The last leaves what is staged to the mount. */
void stage_assign(struct stage *stage, struct file *file, uint64_t base);
int stage_flush(struct call *call, struct file *file);
int stage_pass(struct call *call,
	       struct file *file); /* flushes, before a write that is not staged */
void stage_release(struct file *file);

/* Spares the mount the work, before something that would make it drain them. */
void stages_flush_all(struct call *call);

void stages_free(struct mount *mount);
