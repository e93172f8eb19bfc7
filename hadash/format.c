#include "hadash/format.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>

#include "core/setup/text.h"

#define DIRECTIVES "pfhPHsbkdmMniugUGylactACT"
#define TIME_FIELDS "@+aAbBcdDeFhHIjklmMprsSTUwWxXyYzZ"
#define WIDTH_MAX 65535

/* A byte to print, or a directive. */
struct part {
	char byte;
	bool ends; /* \c */
	char directive, field;
	bool is_left, is_zeroed, is_alternate;
	int width, precision;
};

struct label mode_label(uint32_t mode)
{
	struct label label = {{TYPE_LETTERS[mode >> 12 & 15]}};

	if (S_ISREG(mode))
		label.text[0] = '-';
	for (int i = 0; i < 9; i++)
		label.text[i + 1] = mode & 0400 >> i ? "rwx"[i % 3] : '-';
	for (int i = 0; i < 3; i++)
		if (mode & S_ISUID >> i)
			label.text[3 * i + 3] = (mode & 0100 >> 3 * i ? "sst" : "SST")[i];
	return label;
}

/* A directory service may be slow, and a tree has few owners. */
static struct label owner_label(uint32_t id, bool is_group)
{
	static struct known {
		uint32_t id;
		struct label label;
	} known[2][61];
	struct known *slot = &known[is_group][id % ARRAY_SIZE(known[0])];

	if (*slot->label.text && slot->id == id)
		return slot->label;

	const struct passwd *user = is_group ? NULL : getpwuid(id);
	const struct group *group = is_group ? getgrgid(id) : NULL;

	slot->id = id;
	if (user || group)
		snprintf(slot->label.text, sizeof(slot->label.text), "%s",
			 user ? user->pw_name : group->gr_name);
	else
		snprintf(slot->label.text, sizeof(slot->label.text), "%u", id);
	return slot->label;
}

struct label user_label(uint32_t uid)
{
	return owner_label(uid, false);
}

struct label group_label(uint32_t gid)
{
	return owner_label(gid, true);
}

static const char *read_escape(const char *at, struct part *part)
{
	static const char letters[] = "abfnrtv\\c";
	const char *letter = *at ? strchr(letters, *at) : NULL;
	size_t digits = min(strspn(at, "01234567"), (size_t)3);

	if (letter) {
		part->byte = "\a\b\f\n\r\t\v\\"[letter - letters];
		part->ends = *at == 'c';
		return at + 1;
	}
	for (size_t i = 0; i < digits; i++)
		part->byte = (char)(8 * (unsigned char)part->byte + (at[i] - '0'));
	return digits ? at + digits : NULL;
}

static const char *read_width(const char *at, int *width)
{
	for (*width = 0; *at >= '0' && *at <= '9' && *width <= WIDTH_MAX; at++)
		*width = 10 * *width + (*at - '0');
	return at;
}

static const char *read_directive(const char *at, struct part *part)
{
	for (; *at && strchr("-0#", *at); at++)
		*(*at == '-'   ? &part->is_left
		  : *at == '0' ? &part->is_zeroed
			       : &part->is_alternate) = true;
	at = read_width(at, &part->width);
	if (*at == '.')
		at = read_width(at + 1, &part->precision);
	if (!*at || !strchr(DIRECTIVES, *at) || max(part->width, part->precision) > WIDTH_MAX)
		return NULL;
	part->directive = *at++;
	if (!strchr("ACT", part->directive))
		return at;
	part->field = *at;
	return *at && strchr(TIME_FIELDS, *at) ? at + 1 : NULL;
}

/* Returns what follows the part, or NULL if it is none. */
static const char *read_part(const char *at, struct part *part)
{
	*part = (struct part){.precision = -1};
	if (*at == '\\')
		return read_escape(at + 1, part);
	if (*at == '%' && at[1] != '%')
		return read_directive(at + 1, part);
	part->byte = *at;
	return at + 1 + (*at == '%');
}

int format_check(const char *format, struct problem *problem)
{
	struct part part;

	for (const char *next; *format; format = next)
		if (!(next = read_part(format, &part)))
			return problem_set(problem, -EINVAL,
					   "-printf does not know what starts \"%s\"; hadash(1) "
					   "lists what it knows",
					   text_brief(format).text);
	return 0;
}

/* Seconds have ten decimals, as in find. */
static void write_time(char text[PATH_MAX], struct timespec time, char field)
{
	char simple[] = {'%', field, '\0'};
	const char *format = field == '+'	     ? "%Y-%m-%d+%H:%M:%S"
			     : field && field != 'c' ? simple
						     : "%a %b %e %H:%M:%S";
	struct tm parts;

	if (field == '@' || !localtime_r(&time.tv_sec, &parts)) {
		sprintf(text, "%jd.%09ld0", (intmax_t)time.tv_sec, time.tv_nsec);
		return;
	}
	text += strftime(text, 128, format, &parts);
	if (!field || strchr("+STX", field))
		text += sprintf(text, ".%09ld0", time.tv_nsec);
	if (!field || field == 'c')
		strftime(text, 32, " %Y", &parts);
}

static size_t length_without_slashes(const char *path)
{
	size_t length = strlen(path);

	while (length > 1 && path[length - 1] == '/')
		length--;
	return length;
}

/* Gives the text of a directive about the name, and cuts `*length` to its part of that. */
static const char *name_text(char directive, struct formatted *subject, size_t *length)
{
	const char *path = subject->file->path;
	const char *slash = memrchr(path, '/', length_without_slashes(path));
	const char *below = path + min(strlen(subject->top), strlen(path));

	switch (directive) {
	case 'f':
		return slash && slash[1] ? slash + 1 : path;
	case 'h':
		*length = min(*length, slash ? (size_t)(slash - path) : 1);
		return slash ? path : ".";
	case 'P':
		return below + (*below == '/');
	case 'H':
		return subject->top;
	case 'l':
		return S_ISLNK(subject->file->summary.attr.mode) ? subject->target_of(subject) : "";
	default:
		return path;
	}
}

static void write_attribute(char text[PATH_MAX], const struct part *part, const struct attr *attr)
{
	static const char numbered[] = "sbkniUG";
	const uint64_t numbers[] = {attr->size,	 attr->blocks, (attr->blocks + 1) / 2,
				    attr->nlink, attr->id.ino, attr->uid,
				    attr->gid};
	const char *place = strchr(numbered, part->directive);
	char letter = part->directive;

	if (place)
		sprintf(text, "%ju", (uintmax_t)numbers[place - numbered]);
	else if (letter == 'y')
		sprintf(text, "%c", TYPE_LETTERS[attr->mode >> 12 & 15]);
	else if (letter == 'M')
		stpcpy(text, mode_label(attr->mode).text);
	else if (letter == 'u' || letter == 'g')
		stpcpy(text,
		       owner_label(letter == 'u' ? attr->uid : attr->gid, letter == 'g').text);
	else
		write_time(text,
			   strchr("aA", letter)	  ? attr->atime
			   : strchr("cC", letter) ? attr->ctime
						  : attr->mtime,
			   part->field);
}

/* As in find, only the depth and the mode are numbers, and all else is text. */
static void print_directive(FILE *out, const struct part *part, struct formatted *subject)
{
	const struct attr *attr = &subject->file->summary.attr;
	int width = part->is_left ? -part->width : part->width;
	int digits = part->is_zeroed && !part->is_left && part->precision < 0 ? part->width
									      : part->precision;
	size_t length = part->precision < 0 ? INT_MAX : (size_t)part->precision;
	char room[PATH_MAX];
	const char *text = room;

	if (part->directive == 'd') {
		fprintf(out, "%*.*u", width, digits ?: part->precision, subject->file->depth);
		return;
	}
	if (part->directive == 'm') {
		fprintf(out, part->is_alternate ? "%#*.*o" : "%*.*o", width,
			digits ?: part->precision, attr->mode & ALLPERMS);
		return;
	}
	if (strchr("pfhPHl", part->directive))
		text = name_text(part->directive, subject, &length);
	else
		write_attribute(room, part, attr);
	fprintf(out, "%*.*s", width, (int)length, text);
}

void format_print(FILE *out, const char *format, struct formatted *subject)
{
	struct part part;

	while (*format && (format = read_part(format, &part)) && !part.ends) {
		if (part.directive)
			print_directive(out, &part, subject);
		else
			putc_unlocked(part.byte, out);
	}
}
