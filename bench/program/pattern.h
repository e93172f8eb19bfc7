/*
 * The bytes that the benchmarks write. Every 4 KiB page of a file is the same pseudo-random body
 * behind an 8-byte stamp, and the stamp depends on the run's key, the file and the page's offset.
 * So a page that is lost, misplaced or left from another run shows in its stamp, and making or
 * checking a megabyte touches only 256 words. The content does not depend on the transfer size.
 *
 * Offsets, and the lengths that are checked, are multiples of PATTERN_WORD.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define PATTERN_WORD sizeof(uint64_t)
#define PATTERN_PAGE ((size_t)4096)

/* The first word of file 0 is the key itself, so a reader can learn it from there. */
struct pattern {
	uint64_t key;
	uint64_t file;
	uint64_t *pages;
};

/* The next number of the pseudo-random sequence that `state` stands for. */
uint64_t pattern_random(uint64_t *state);

/* Prepares for transfers of up to `largest` bytes. Gives -ENOMEM. */
int pattern_init(struct pattern *pattern, uint64_t key, uint64_t file, size_t largest);
void pattern_free(struct pattern *pattern);

/* The bytes that belong at `offset`. They are valid until the next call on `pattern`. */
const void *pattern_at(struct pattern *pattern, uint64_t offset, size_t length);

/* Both give the position in `data` of the first wrong word, or `length` if there is none. */
size_t pattern_check_stamps(const struct pattern *pattern, uint64_t offset, const void *data,
			    size_t length);
size_t pattern_check_all(struct pattern *pattern, uint64_t offset, const void *data, size_t length);

/* A zeroed, page-aligned buffer whose memory is already present, or NULL. The caller frees it. */
void *pattern_buffer(size_t length);
