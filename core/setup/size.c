#include "core/setup/size.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char prefixes[] = "KMGTPE";

/* Reads the digits at `*text` and moves past them. */
static int take_digits(const char **text, uint64_t *number)
{
	char *end;

	if (!isdigit((unsigned char)**text))
		return -EINVAL;
	errno = 0;
	*number = strtoull(*text, &end, 10);
	*text = end;
	return -errno;
}

/* Returns the power of two that `unit` stands for. */
static int unit_shift(const char *unit)
{
	if (!*unit || !strcasecmp(unit, "B"))
		return 0;
	const char *prefix = strchr(prefixes, toupper((unsigned char)*unit++));

	if (!prefix || (*unit && strcasecmp(unit, "B") != 0 && strcasecmp(unit, "iB") != 0))
		return -EINVAL;
	return 10 * (int)(prefix - prefixes + 1);
}

int size_parse(const char *text, uint64_t *size)
{
	uint64_t count;
	int error = take_digits(&text, &count);

	if (error)
		return error;
	int shift = unit_shift(text + strspn(text, " \t"));

	if (shift < 0)
		return shift;
	if (count > UINT64_MAX >> shift)
		return -ERANGE;
	*size = count << shift;
	return 0;
}

int number_parse(const char *text, uint64_t least, uint64_t most, uint64_t *number)
{
	uint64_t value;
	int error = take_digits(&text, &value);

	if (error)
		return error;
	if (*text)
		return -EINVAL;
	if (value < least || value > most)
		return -ERANGE;
	*number = value;
	return 0;
}

struct size_label size_label(uint64_t size)
{
	struct size_label label;
	const char *prefix = prefixes;
	double scaled = (double)size / 1024;

	if (size < 1024) {
		snprintf(label.text, sizeof(label.text), "%u B", (unsigned)size);
		return label;
	}
	for (; scaled >= 1023.95; prefix++) /* or it would be rounded to 1024.0 */
		scaled /= 1024;
	snprintf(label.text, sizeof(label.text), "%.1f %ciB", scaled, *prefix);
	return label;
}
