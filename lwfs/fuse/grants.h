/*
 * Keeping LIBIO and the kernel's page cache in step. LIBIO does nothing with an open but what the
 * mount has granted, and a grant ends the moment its epoch leaves the board.
 *
 * - LIBIO writes only while the page cache is empty, and no foreign open might fill it.
 * - LIBIO reads only while no foreign open might hold changes in a mapping.
 * - It reads ahead only while nobody else writes, and stages only while the file is its own.
 *
 * Unless a comment says otherwise, the caller holds the node's mutex.
 */
#pragma once

#include "lwfs/fuse/opens.h"

#define ANY_RIGHT UINT32_MAX

/* A ring stays attached, sealed, until the node is settled. */
void grant_revoke(struct mount *mount, struct open *open);

/* Revokes the grants that have any of `rights`. */
void grants_revoke(struct mount *mount, struct node *node, uint32_t rights);

/* Revokes them all and settles the node, before the mount itself changes the content. */
int grants_exclude(struct caller *caller, struct node *node);

/* Takes note of a new open, which is foreign until it is claimed or known to be LIBIO's. */
void grants_admit(struct mount *mount, struct open *open);
void grants_naturalize(struct mount *mount, struct open *open);

/* Has the holders of reduced grants ask again, now that something is out of their way. */
void grants_review(struct mount *mount, struct node *node);

/* Comes before the kernel is given data for its page cache. */
void cache_will_fill(struct mount *mount, struct node *node);

/*
 * Has the kernel write back and drop the file's pages. Those may be locked for requests that need
 * the node's mutex, so it is let go meanwhile.
 */
void cache_purge(struct mount *mount, struct node *node);
void cache_purge_range(struct mount *mount, struct node *node, uint64_t offset, uint64_t length);

/* Whether a mapping might hold changes that the server has not seen. */
bool cache_may_be_dirty(const struct node *node);

/* Drops all that this node knows of the file's content and attributes. */
void cache_forget(struct mount *mount, struct node *node);
