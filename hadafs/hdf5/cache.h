/*
 * Gathers small transfers. HDF5 reads and writes its metadata, and small datasets, a few hundred
 * bytes at a time and in no order; here they meet in blocks, and each block travels in one piece.
 * Large transfers go straight to the store.
 *
 * A write may fail long after it was accepted, so the first failure is kept, and every later write
 * and flush gives it.
 */
#pragma once

#include "hadafs/hdf5/store.h"

#define CACHE_SLOTS 64

struct cache {
	struct store *store;
	uint64_t size;	 /* of the file, with what is gathered */
	uint64_t stored; /* and without */
	bool is_bypassed;
	int failure;
	struct block *slots[CACHE_SLOTS]; /* a block's number picks its slot */
};

void cache_init(struct cache *cache, struct store *store, uint64_t size);

/* Drops what was not written out. */
void cache_free(struct cache *cache);

/* Past the end of the file it gives zeros, as HDF5 expects. */
int cache_read(struct cache *cache, void *buffer, size_t length, uint64_t offset);
int cache_write(struct cache *cache, const void *data, size_t length, uint64_t offset);
int cache_resize(struct cache *cache, uint64_t size);

/* Writes out what is gathered, and then does as store_flush(). */
int cache_flush(struct cache *cache, bool durably);

/* For a file that others use meanwhile: from now on, each transfer is complete when it returns. */
void cache_bypass(struct cache *cache);

/* Keeps `error` if it is the first, and gives the first. */
int cache_fail(struct cache *cache, int error);
