#include "core/setup/text.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "core/util.h"

#define LONGEST_WORD 32

static bool is_continuation(char byte)
{
	return (byte & 0xc0) == 0x80;
}

/* Returns the length of the UTF-8 character at `text`, or 0. The host's locale has no say. */
static size_t decode(const char *text, uint32_t *code)
{
	static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
	uint8_t lead = (uint8_t)text[0];
	size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;

	*code = lead;
	if (lead < 0x80)
		return 1;
	if (lead < 0xc0 || lead >= 0xf8)
		return 0;
	*code = lead & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if (!is_continuation(text[i]))
			return 0;
		*code = *code << 6 | (text[i] & 0x3f);
	}
	if (*code < least[length] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
		return 0;
	return length;
}

static bool is_harmless(uint32_t code)
{
	bool control = code < 0x20 || (code >= 0x7f && code <= 0x9f);
	bool layout = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);

	return !control && !layout;
}

static size_t escape_byte(char *out, char byte)
{
	if (byte == '\n' || byte == '\t')
		return (size_t)sprintf(out, "\\%c", byte == '\n' ? 'n' : 't');
	return (size_t)sprintf(out, "\\x%02x", (uint8_t)byte);
}

size_t text_escape(char *out, size_t size, const char *text)
{
	size_t used = 0;

	while (*text) {
		char escaped[TEXT_ESCAPE_GROWTH + 1];
		uint32_t code;
		size_t length = decode(text, &code);
		bool as_is = length && is_harmless(code);

		if (!as_is)
			length = escape_byte(escaped, *text);
		if (used + length >= size)
			break;
		memcpy(out + used, as_is ? text : escaped, length);
		used += length;
		text += as_is ? length : 1;
	}
	out[used] = '\0';
	return used;
}

struct text_excerpt text_excerpt(const char *text, size_t length)
{
	struct text_excerpt excerpt;
	size_t kept = length;

	if (length >= sizeof(excerpt.text)) {
		kept = sizeof(excerpt.text) - sizeof("...");
		while (kept && is_continuation(text[kept]))
			kept--;
	}
	memcpy(excerpt.text, text, kept);
	snprintf(excerpt.text + kept, sizeof(excerpt.text) - kept, "%s",
		 kept < length ? "..." : "");
	return excerpt;
}

static bool same_letter(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* How many letters must be added, dropped, changed or swapped to turn `a` into `b`. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1];

	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			if (!i || !j) {
				cost[i][j] = i + j;
				continue;
			}
			size_t best = min(cost[i - 1][j], cost[i][j - 1]) + 1;

			best = min(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
			if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
			    same_letter(a[i - 2], b[j - 1]))
				best = min(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[a_length][b_length];
}

void text_guess_offer(struct text_guess *guess, const char *word)
{
	size_t typed_length = strlen(guess->typed);
	size_t word_length = strlen(word);
	size_t used = strlen(guess->offered);

	snprintf(guess->offered + used, sizeof(guess->offered) - used, "%s%s", used ? ", " : "",
		 word);
	if (typed_length > LONGEST_WORD || word_length > LONGEST_WORD)
		return;
	size_t distance = edit_distance(guess->typed, typed_length, word, word_length);
	bool close = distance <= (word_length + 1) / 3;

	if (close && (!guess->best || distance < guess->distance)) {
		guess->best = word;
		guess->distance = distance;
	}
}

struct text_advice text_guess_advice(const struct text_guess *guess)
{
	struct text_advice advice;

	if (guess->best)
		snprintf(advice.text, sizeof(advice.text), "did you mean \"%s\"?", guess->best);
	else
		snprintf(advice.text, sizeof(advice.text), "use one of: %s", guess->offered);
	return advice;
}
