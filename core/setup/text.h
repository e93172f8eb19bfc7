/* Showing and matching text that a user wrote. */
#pragma once

#include <string.h>

/* The most bytes that text_escape() makes of one. */
#define TEXT_ESCAPE_GROWTH 4

/*
 * Copies `text` to `out`, with \n, \t or \xNN in place of whatever could break a line or drive a
 * terminal: control characters, direction overrides and invalid UTF-8. Stops at the last whole
 * character that fits in `size`, which counts the NUL and is at least 1. Returns the length.
 */
size_t text_escape(char *out, size_t size, const char *text);

/* The start of `text`, short enough to quote in a message and still leave room for the advice. */
struct text_excerpt {
	char text[64];
};

struct text_excerpt text_excerpt(const char *text, size_t length);

static inline struct text_excerpt text_brief(const char *text)
{
	return text_excerpt(text, strlen(text));
}

/* Finds the word that was meant by `typed`: set that field, then offer each known word in turn. */
struct text_guess {
	const char *typed;
	const char *best; /* NULL while no word has come close */
	size_t distance;
	char offered[192]; /* all the words, as a list */
};

void text_guess_offer(struct text_guess *guess, const char *word);

/* How a message ends: 'did you mean "export"?', or else 'use one of: servers, export, mount'. */
struct text_advice {
	char text[224];
};

struct text_advice text_guess_advice(const struct text_guess *guess);
