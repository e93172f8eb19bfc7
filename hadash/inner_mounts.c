#include "hadash/inner_mounts.h"

#include <mntent.h>

#include "hadash/output.h"

enum relation {
	APART,
	ABOVE, /* the path is above the inner mount */
	INSIDE,
};

/* The closest relation of `name` to any inner mount, and that one's mount path. */
static enum relation find_closest(const struct location *location, const char *name,
				  struct path *point)
{
	struct path given = path_format("%.*s", (int)location->mount_length, location->path.text);
	AUTO_FREE char *real = realpath(given.text, NULL);
	const char *outer = real ?: given.text;
	AUTO_FREE char *path = must_have(path_absolute(outer, path_format("./%s", name).text));
	FILE *table = setmntent("/proc/self/mounts", "r");
	enum relation closest = APART;

	for (const struct mntent *each; table && (each = getmntent(table));) {
		enum relation relation = path_is_within(path, each->mnt_dir)   ? INSIDE
					 : path_is_within(each->mnt_dir, path) ? ABOVE
									       : APART;

		if (relation > closest && !path_is_within(outer, each->mnt_dir)) {
			closest = relation;
			*point = path_format("%s", each->mnt_dir);
		}
	}
	if (table)
		endmntent(table);
	return closest;
}

bool inner_mounts_exist(const struct location *location)
{
	struct path point;

	return find_closest(location, "", &point) != APART;
}

int inner_mounts_check(const char *typed, const struct location *location, const char *name,
		       enum reach reach)
{
	struct path point;
	enum relation relation = find_closest(location, name, &point);

	if (relation == INSIDE || (relation == ABOVE && reach == REACH_REMOVAL)) {
		log_error("%s: %s is another mount, which the servers can't see; unmount it, or "
			  "name paths beside it",
			  typed, point.text);
		return EXIT_FAILURE;
	}
	if (relation == ABOVE && reach == REACH_TREE)
		log_warning("%s: %s is another mount; the servers see only what it hides", typed,
			    point.text);
	return 0;
}
