/*
 * The pattern is read once, and each of its parts moves a set of places in the path on. So no
 * pattern takes longer than its length times the path's.
 */
#include "hadafs/server/mover/excludes.h"

#include <fnmatch.h>
#include <limits.h>

struct match {
	const char *path;
	size_t length;
	bool reached[PATH_MAX + 1];
};

/* The length of the bracket expression at `at`, or 0 if it has no end. */
static size_t class_length(const char *at, const char *end)
{
	const char *next = at + 1;

	next += next < end && (*next == '!' || *next == '^');
	next += next < end && *next == ']';
	while (next < end && *next != ']') {
		const char *name_end =
			next[0] == '[' && next[1] == ':' ? strstr(next + 2, ":]") : NULL;

		next = name_end ? name_end + 2 : next + 1 + (*next == '\\');
	}
	return next < end ? (size_t)(next + 1 - at) : 0;
}

/* Takes one byte: `literal`, or else any but a slash that fits the pattern `wild`. */
static void take_byte(struct match *match, char literal, const char *wild)
{
	for (size_t i = match->length; i > 0; i--) {
		char byte[] = {match->path[i - 1], '\0'};

		match->reached[i] =
			match->reached[i - 1] &&
			(wild ? fnmatch(wild, byte, FNM_PATHNAME) == 0 : byte[0] == literal);
	}
	match->reached[0] = false;
}

static void take_any(struct match *match, bool crosses_slashes)
{
	for (size_t i = 0; i < match->length; i++)
		match->reached[i + 1] |=
			match->reached[i] && (crosses_slashes || match->path[i] != '/');
}

static bool matches(struct match *match, const char *at, const char *end, bool has_wildcards)
{
	for (size_t size; at < end; at += size) {
		char wild[PATH_MAX];

		if (*at == '*') {
			size = strspn(at, "*");
			take_any(match, size > 1);
		} else if (*at == '?' || *at == '[') {
			size = *at == '?' ? 1 : class_length(at, end);
			if (!size)
				return false;
			*(char *)mempcpy(wild, at, size) = '\0';
			take_byte(match, 0, wild);
		} else {
			size = has_wildcards && *at == '\\' && at + 1 < end ? 2 : 1;
			take_byte(match, at[size - 1], NULL);
		}
	}
	return match->reached[match->length];
}

bool pattern_excludes(const char *pattern, const char *path, bool is_directory)
{
	const char *end = pattern + strlen(pattern);
	bool is_anchored = *pattern == '/';
	bool has_wildcards = strpbrk(pattern, "*?[");
	struct match match;

	match.path = path;
	match.length = strlen(path);
	if (end - pattern >= PATH_MAX || match.length >= PATH_MAX)
		return false;

	if (strncmp(pattern, "**/", 3) == 0 && pattern[3])
		pattern += 3;

	/* What is in a directory is left out with it. */
	size_t ending = end - pattern > 4 && strcmp(end - 4, "/***") == 0 ? 4
			: end - pattern > 1 && end[-1] == '/'		  ? 1
									  : 0;

	if (ending && !is_directory)
		return false;
	for (size_t i = 0; i <= match.length; i++)
		match.reached[i] = !i || (!is_anchored && path[i - 1] == '/');
	return matches(&match, pattern + is_anchored, end - ending, has_wildcards);
}

bool excludes_match(const struct texts *patterns, const char *path, bool is_directory)
{
	for (uint32_t i = 0; i < patterns->count; i++)
		if (pattern_excludes(patterns->each[i], path, is_directory))
			return true;
	return false;
}
