#include "spillway/watch/words.h"

#include <inttypes.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

#include "core/clock.h"
#include "core/setup/text.h"
#include "core/util.h"

static PRINTF_LIKE(1, 2) struct word word_of(const char *format, ...)
{
	struct word word;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(word.text, sizeof(word.text), format, arguments);
	va_end(arguments);
	return word;
}

struct word count_word(uint64_t count)
{
	struct word digits = word_of("%" PRIu64, count), word = {""};
	char *end = word.text;

	for (const char *digit = digits.text; *digit; digit++) {
		if (digit != digits.text && strlen(digit) % 3 == 0)
			*end++ = ',';
		*end++ = *digit;
	}
	return word;
}

struct word brief_word(uint64_t count)
{
	double value = (double)count;
	const char *unit = " kMGTPE";

	if (count < 10000)
		return word_of("%" PRIu64, count);
	for (; value >= 999.5; unit++)
		value /= 1000;
	return word_of("%.*f%c", value < 99.95, value, *unit);
}

struct word span_word(uint64_t ns)
{
	uint64_t seconds = ns / NS_PER_SECOND;

	if (seconds >= 7200)
		return word_of("%" PRIu64 " h %" PRIu64 " min", seconds / 3600, seconds / 60 % 60);
	if (seconds >= 120)
		return word_of("%" PRIu64 " min %" PRIu64 " s", seconds / 60, seconds % 60);

	uint64_t unit = seconds ? NS_PER_SECOND : ns >= NS_PER_MS ? NS_PER_MS : NS_PER_US;
	double value = (double)ns / (double)unit;

	return word_of("%.*f %s", value < 9.95 && ns % unit && unit != NS_PER_US, value,
		       seconds		   ? "s"
		       : unit == NS_PER_MS ? "ms"
					   : "us");
}

struct word share_word(double share)
{
	if (share > 0 && share < 0.005)
		return word_of("<1%%");
	return word_of("%.0f%%", share < 1 ? min(100 * share, 99.0) : 100);
}

struct word date_word(uint64_t ms)
{
	time_t seconds = (time_t)(ms / 1000);
	struct word word = {""};
	struct tm parts;

	if (localtime_r(&seconds, &parts))
		strftime(word.text, sizeof(word.text), "%Y-%m-%d %H:%M:%S", &parts);
	return word;
}

struct word user_word(uid_t uid)
{
	if (uid == (uid_t)-1)
		return word_of("(other users)");

	const struct passwd *entry = getpwuid(uid);

	return entry ? word_of("%s", entry->pw_name) : word_of("%u", uid);
}

/* Copies whole characters while they fit. Returns the columns used. */
static int copy_within(char *out, size_t size, const char *text, int columns, bool *is_whole)
{
	char escaped[2 * sizeof(struct fitted)];
	size_t left = text_escape(escaped, sizeof(escaped), text);
	const char *at = escaped;
	int used = 0;

	for (char *end = out; (*end = '\0', left);) {
		wchar_t character = 0;
		size_t length = mbrtowc(&character, at, left, &(mbstate_t){0});
		int width = length <= left ? wcwidth(character) : -1;
		bool is_shown = width >= 0;

		length = length <= left ? length : 1;
		width = is_shown ? width : 1;
		if (used + width > columns || end + length >= out + size)
			break;
		end = is_shown ? mempcpy(end, at, length) : stpcpy(end, "?");
		used += width;
		at += length;
		left -= length;
	}
	*is_whole = !left;
	return used;
}

struct fitted fit(const char *text, int columns)
{
	struct fitted fitted;
	size_t room = sizeof(fitted.text) / 2;
	bool is_whole;

	columns = min(max(columns, 1), (int)room - 2);

	int used = copy_within(fitted.text, room, text, columns, &is_whole);

	if (!is_whole) {
		used = copy_within(fitted.text, room, text, columns - 1, &is_whole) + 1;
		stpcpy(strchr(fitted.text, '\0'), "~");
	}
	sprintf(strchr(fitted.text, '\0'), "%*s", columns - used, "");
	return fitted;
}

int columns_of(const char *text, int most)
{
	struct fitted scratch;
	bool is_whole;

	return copy_within(scratch.text, sizeof(scratch.text), text, most, &is_whole);
}
