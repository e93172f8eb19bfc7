/* Some of the servers of one kind, by their places in the config's list. */
#pragma once

#include "core/codec.h"
#include "core/util.h"

#define SERVER_SET_MAX 1024

struct server_set {
	uint64_t words[SERVER_SET_MAX / 64];
};

static inline bool server_set_has(const struct server_set *set, size_t index)
{
	return index < SERVER_SET_MAX && (set->words[index / 64] >> index % 64 & 1);
}

static inline void server_set_add(struct server_set *set, size_t index)
{
	if (index < SERVER_SET_MAX)
		set->words[index / 64] |= UINT64_C(1) << index % 64;
}

static inline unsigned server_set_count(const struct server_set *set)
{
	unsigned count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(set->words); i++)
		count += (unsigned)__builtin_popcountll(set->words[i]);
	return count;
}

static inline void server_set_join(struct server_set *set, const struct server_set *more)
{
	for (size_t i = 0; i < ARRAY_SIZE(set->words); i++)
		set->words[i] |= more->words[i];
}

/* Takes `unwanted` out of `set`, unless that would leave nothing. */
static inline void server_set_shun(struct server_set *set, const struct server_set *unwanted)
{
	struct server_set rest;

	for (size_t i = 0; i < ARRAY_SIZE(set->words); i++)
		rest.words[i] = set->words[i] & ~unwanted->words[i];
	if (server_set_count(&rest))
		*set = rest;
}

static inline void code_server_set(struct codec codec, struct server_set *set)
{
	for (size_t i = 0; i < ARRAY_SIZE(set->words); i++)
		code64(codec, &set->words[i]);
}
