#include "hadash/location.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LINKS_MAX 40

/* What is mounted on a directory. */
struct mounted {
	bool is_group;
	bool is_part; /* a bind mount of a directory below the root of a group or an export */
};

/* The table gives spaces, tabs, newlines and backslashes in octal. */
static bool is_spelling_of(const char *field, const char *path)
{
	for (; *path; path++) {
		char spelt[5] = {*path};

		if (strchr(" \t\n\\", *path))
			snprintf(spelt, sizeof(spelt), "\\%03hho", *path);
		if (strncmp(field, spelt, strlen(spelt)) != 0)
			return false;
		field += strlen(spelt);
	}
	return !*field;
}

static struct mounted find_mounted(struct location *location)
{
	FILE *table = fopen("/proc/self/mountinfo", "re");
	struct mounted mounted = {0};
	char *line = NULL;
	size_t room = 0;

	while (table && getline(&line, &room, table) > 0) {
		char *fields[5], *rest = line, *tail = strstr(line, " - ");

		for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
			fields[i] = strsep(&rest, " ");
		if (!tail || !rest || !is_spelling_of(fields[4], location->path.text))
			continue;
		tail += strlen(" - ");

		const char *type = strsep(&tail, " ");

		mounted.is_group = tail && !strcmp(type, "fuse.hadafs");
		mounted.is_part = (mounted.is_group || !strcmp(type, "fuse.lwfs")) &&
				  strcmp(fields[3], "/") != 0;
		if (mounted.is_group)
			snprintf(location->group, sizeof(location->group), "%s",
				 strsep(&tail, " "));
	}
	free(line);
	if (table)
		fclose(table);
	return mounted;
}

static bool is_same(const char *mount, const char *path)
{
	return mount && !strcmp(mount, path);
}

static int take_realm(const struct config *config, struct location *location)
{
	struct mounted mounted = find_mounted(location);

	if (mounted.is_group || is_same(hadafs_service(config)->mount, location->path.text))
		location->realm = REALM_HADAFS;
	else if (is_same(lwfs_service(config)->mount, location->path.text))
		location->realm = REALM_LWFS;
	return location->realm && mounted.is_part ? -EXDEV : 0;
}

/* Whether `rest` goes straight back out of the mount. */
static bool turns_back(const char *rest)
{
	rest += strspn(rest, "/");
	return !strncmp(rest, "..", 2) && (!rest[2] || rest[2] == '/');
}

/* A mount path in the config may itself lead through a link, and its directory need not exist. */
static bool starts_at(const char *mount, const struct path *whole, struct location *location)
{
	if (!mount || !path_is_within(whole->text, mount) ||
	    turns_back(whole->text + strlen(mount)))
		return false;
	location->path = path_format("%s", mount);
	return true;
}

/* Moves one part from `rest` to `done`, or puts a link's target in its place. */
static int take_part(struct location *location, struct path *rest, unsigned *links)
{
	struct path *done = &location->path;
	const char *part = rest->text + strspn(rest->text, "/");
	int length = (int)strcspn(part, "/");
	struct path next = path_format("%s/%.*s", done->text, length, part);
	char target[PATH_MAX];
	ssize_t size = 0;

	if (length == 2 && !strncmp(part, "..", 2))
		*(strrchr(done->text, '/') ?: done->text) = '\0';
	else if (length > 1 || *part != '.')
		size = readlink(next.text, target, sizeof(target));
	if (size < 0)
		*done = next;
	if (size > 0 && *target == '/')
		done->text[0] = '\0';
	location->ends_in_link |= size > 0 && !part[length + strspn(part + length, "/")];
	*rest = path_format("%.*s%s", (int)max(size, (ssize_t)0), target, part + length);
	*links += size > 0;
	return *links > LINKS_MAX ? -ELOOP : strlen(rest->text) < PATH_MAX ? 0 : -ENAMETOOLONG;
}

int location_find(const struct config *config, const char *typed, struct location *location)
{
	char here[PATH_MAX] = "";
	unsigned links = 0;

	if (!*typed || (*typed != '/' && !getcwd(here, sizeof(here))))
		return *typed ? -errno : -ENOENT;

	struct path rest = path_format("%s%s%s", here, *here ? "/" : "", typed);
	int error = strlen(rest.text) < PATH_MAX ? 0 : -ENAMETOOLONG;

	*location = (struct location){0};
	snprintf(location->group, sizeof(location->group), "%s", config->hadafs.group);
	while (!error && !location->realm && rest.text[strspn(rest.text, "/")]) {
		struct path whole = path_format("%s%s%s", location->path.text,
						*rest.text == '/' ? "" : "/", rest.text);

		if (starts_at(hadafs_service(config)->mount, &whole, location) ||
		    starts_at(lwfs_service(config)->mount, &whole, location))
			rest = path_format("%s", whole.text + strlen(location->path.text));
		else
			error = take_part(location, &rest, &links);
		if (!error && !turns_back(rest.text))
			error = take_realm(config, location);
	}
	location->mount_length = location->realm ? strlen(location->path.text) : 0;
	location->path = path_format("%s%s", location->path.text, rest.text);
	if (!*location->path.text)
		location->path = path_format("/");
	return error;
}
