#include "hadash/location.h"

#include <errno.h>
#include <mntent.h>
#include <string.h>

#define LINKS_MAX 40

static bool is_mounted_group(struct location *location)
{
	FILE *table = setmntent("/proc/self/mounts", "re");
	bool found = false;

	for (struct mntent *mount; table && (mount = getmntent(table));) {
		if (strcmp(mount->mnt_dir, location->path.text) != 0)
			continue;
		found = !strcmp(mount->mnt_type, "fuse.hadafs");
		if (found)
			snprintf(location->group, sizeof(location->group), "%s", mount->mnt_fsname);
	}
	if (table)
		endmntent(table);
	return found;
}

static bool is_same(const char *mount, const char *path)
{
	return mount && !strcmp(mount, path);
}

static enum realm realm_at(const struct config *config, struct location *location)
{
	if (is_mounted_group(location) ||
	    is_same(hadafs_service(config)->mount, location->path.text))
		return REALM_HADAFS;
	return is_same(lwfs_service(config)->mount, location->path.text) ? REALM_LWFS : REALM_LOCAL;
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
		location->realm = turns_back(rest.text) ? REALM_LOCAL : realm_at(config, location);
	}
	location->mount_length = location->realm ? strlen(location->path.text) : 0;
	location->path = path_format("%s%s", location->path.text, rest.text);
	if (!*location->path.text)
		location->path = path_format("/");
	return error;
}
