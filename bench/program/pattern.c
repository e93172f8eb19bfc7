#include "bench/program/pattern.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define WORDS_PER_PAGE (PATTERN_PAGE / PATTERN_WORD)

/* A stamp's low bits tell the page, and the rest the file. */
#define PAGE_NUMBER_BITS 40

/* SplitMix64, by Steele, Lea and Flood. */
uint64_t pattern_random(uint64_t *state)
{
	uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
	return bits ^ (bits >> 31);
}

static uint64_t stamp(const struct pattern *pattern, uint64_t offset)
{
	return pattern->key ^ (pattern->file << PAGE_NUMBER_BITS) ^ (offset / PATTERN_PAGE);
}

static size_t distance_to_next_page(uint64_t offset)
{
	return -offset % PATTERN_PAGE;
}

void *pattern_buffer(size_t length)
{
	void *buffer;

	if (posix_memalign(&buffer, PATTERN_PAGE, length))
		return NULL;
	return memset(buffer, 0, length);
}

int pattern_init(struct pattern *pattern, uint64_t key, uint64_t file, size_t largest)
{
	/* A transfer may start anywhere in the first page. */
	size_t length = largest + PATTERN_PAGE;
	uint64_t *pages = pattern_buffer(length);
	uint64_t state = key;

	if (!pages)
		return -ENOMEM;
	for (size_t i = 0; i < length / PATTERN_WORD; i++)
		pages[i] = i < WORDS_PER_PAGE ? pattern_random(&state) : pages[i - WORDS_PER_PAGE];
	*pattern = (struct pattern){.key = key, .file = file, .pages = pages};
	return 0;
}

void pattern_free(struct pattern *pattern)
{
	free(pattern->pages);
}

const void *pattern_at(struct pattern *pattern, uint64_t offset, size_t length)
{
	uint64_t *words = pattern->pages + offset % PATTERN_PAGE / PATTERN_WORD;

	for (size_t at = distance_to_next_page(offset); at < length; at += PATTERN_PAGE)
		words[at / PATTERN_WORD] = stamp(pattern, offset + at);
	return words;
}

size_t pattern_check_stamps(const struct pattern *pattern, uint64_t offset, const void *data,
			    size_t length)
{
	const uint64_t *words = data;

	for (size_t at = distance_to_next_page(offset); at < length; at += PATTERN_PAGE)
		if (words[at / PATTERN_WORD] != stamp(pattern, offset + at))
			return at;
	return length;
}

size_t pattern_check_all(struct pattern *pattern, uint64_t offset, const void *data, size_t length)
{
	const uint64_t *expected = pattern_at(pattern, offset, length);
	const uint64_t *words = data;
	size_t i = 0;

	if (memcmp(words, expected, length) == 0)
		return length;
	while (words[i] == expected[i])
		i++;
	return i * PATTERN_WORD;
}
