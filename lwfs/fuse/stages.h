/*
 * Writes that are accepted and not yet confirmed. A file has at most one stage at a time: a ring of
 * a LIBIO process's, or one of the mount's own for writes that came through the kernel. Whatever
 * else is about to touch the file settles it first.
 *
 * Where a function takes a node or an open, its caller holds the node's mutex.
 */
#pragma once

#include "lwfs/client/ring.h"
#include "lwfs/fuse/opens.h"

int stages_create(struct mount *mount);

/* Maps a process's ring, and returns its id or 0. It goes when retired and no longer attached. */
uint64_t stages_register(struct mount *mount, int memfd);
void stages_retire(struct mount *mount, uint64_t id);

/* The node has no stage. Gives -ENOENT for an unknown ring, and -EBUSY for one in use. */
int stage_attach(struct mount *mount, struct open *open, uint64_t id);

/* Stops LIBIO from adding to the open's ring, if it has one. Its epoch has ended. */
void stage_seal(struct open *open);

/* For a write of the kernel's. Gives -EAGAIN if it should be made at once instead. */
int stage_make_room(struct caller *caller, struct open *open, size_t length);

/* Copies that write into its room. The node's mutex has been held since. */
void stage_keep(struct node *node, const struct request *request);

/* Whether enough of those have gathered to be sent. stage_send() does nothing otherwise. */
bool stage_is_ripe(const struct node *node);
void stage_send(struct caller *caller, struct node *node);

/*
 * Gets the staged writes to the server, and ends the stage. It fails by the waiter's decision, and
 * for a waiter with a deadline with -EUSERS, since a connection may be free at its next try. An
 * error of the writes themselves becomes their open's late error.
 */
int stage_settle(struct caller *caller, struct node *node);

/* The same, but only if the stage is this open's, or holds anything. */
int stage_settle_open(struct caller *caller, struct open *open);
int stage_settle_pending(struct caller *caller, struct node *node);

/* Settles the stages on which nothing was confirmed for a while. */
void stages_tidy(struct mount *mount);
