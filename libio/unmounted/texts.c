#include "libio/unmounted/texts.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

/* It ends in the version, and VOLUME.INODE.STAMP/PATH follows. */
#define LABEL "/spillway-cwd-1"
#define DELETED " (deleted)"

#define BLANKS " \t"

bool cwd_label_write(const struct cwd_label *label, char *text, size_t room)
{
	int length = snprintf(text, room, LABEL ".%" PRIx64 ".%" PRIx64 ".%" PRIx64 "%s%s",
			      label->volume, label->id.ino, label->id.stamp,
			      *label->path ? "/" : "", label->path);

	return (size_t)length + strlen(DELETED) < room;
}

bool cwd_label_read(char *target, struct cwd_label *label)
{
	uint64_t *numbers[] = {&label->volume, &label->id.ino, &label->id.stamp};
	char *at = strstr(target, LABEL ".");

	if (!at)
		return false;

	char *end = target + strlen(target) - strlen(DELETED);

	at += strlen(LABEL);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		if (*at != '.')
			return false;
		*numbers[i] = strtoull(at + 1, &at, 16);
	}
	if (at > end || strcmp(end, DELETED) != 0 || (at < end && *at != '/'))
		return false;
	*end = '\0';
	label->path = at + (at < end);
	return true;
}

int shebang_read(char *start, struct shebang *shebang)
{
	if (strncmp(start, "#!", 2) != 0)
		return strncmp(start, ELFMAG, SELFMAG) == 0 ? -EOPNOTSUPP : -ENOEXEC;

	char *end = strchrnul(start, '\n');

	while (strchr(BLANKS, end[-1]))
		end--;
	*end = '\0';
	shebang->interpreter = start + 2 + strspn(start + 2, BLANKS);

	char *gap = shebang->interpreter + strcspn(shebang->interpreter, BLANKS);

	shebang->option = *gap ? gap + strspn(gap, BLANKS) : NULL;
	*gap = '\0';
	return *shebang->interpreter ? 0 : -ENOEXEC;
}

struct stream_mode stream_mode_read(const char *text)
{
	struct stream_mode mode = {
		.flags = *text == 'r' ? O_RDONLY
				      : O_WRONLY | O_CREAT | (*text == 'a' ? O_APPEND : O_TRUNC)};
	bool has_charset = false;

	for (size_t used = 0; *text && used < sizeof(mode.text) - 1; text++) {
		has_charset |= *text == ',';
		if (has_charset || !strchr("xm", *text))
			mode.text[used++] = *text;
		if (!has_charset && *text == '+')
			mode.flags = (mode.flags & ~O_ACCMODE) | O_RDWR;
		if (!has_charset)
			mode.flags |= *text == 'x' ? O_EXCL : *text == 'e' ? O_CLOEXEC : 0;
	}
	return mode;
}
