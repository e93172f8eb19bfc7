#include "hadafs/server/store/identity.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>

#include "core/setup/path.h"
#include "hadafs/server/store/format.h"

#define FORMAT_LINE "HADAFS store, format "
#define IDENTITY_SIZE_MAX 256

static void describe(const struct hadafs_settings *settings, char text[IDENTITY_SIZE_MAX])
{
	snprintf(text, IDENTITY_SIZE_MAX, FORMAT_LINE "%d\nserver %u\n", STORE_FORMAT,
		 settings->number);
}

/* What an unfinished start may have left, and what a new file system has. */
static bool may_be_ours(const char *name)
{
	static const char *const names[] = {".", "..", "lost+found", "db", "data", "identity.new"};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcmp(name, names[i]) == 0)
			return true;
	return false;
}

static int check_unused(const char *store, struct problem *problem)
{
	DIR *listing = opendir(store);
	struct dirent *entry = NULL;
	int error = -ENOENT;

	while (listing && (entry = readdir(listing)) && may_be_ours(entry->d_name))
		;
	if (entry)
		error = problem_set(problem, -ENOTEMPTY,
				    "%s is no HADAFS store, and holds %s; give an empty directory",
				    store, entry->d_name);
	if (listing)
		closedir(listing);
	return error;
}

int identity_check(const struct hadafs_settings *settings, struct problem *problem)
{
	struct path path = path_format("%s/identity", settings->store);
	AUTO_CLOSE int fd = open(path.text, O_RDONLY | O_CLOEXEC);
	char found[IDENTITY_SIZE_MAX] = "", expected[IDENTITY_SIZE_MAX];

	if (fd < 0 && errno == ENOENT)
		return check_unused(settings->store, problem);
	if (fd < 0 || read(fd, found, sizeof(found) - 1) < 0)
		return problem_set(problem, -EIO, "can't read %s: %m; check [hadafs] store",
				   path.text);
	describe(settings, expected);
	if (strcmp(found, expected) == 0)
		return 0;

	bool is_store = strncmp(found, FORMAT_LINE, strlen(FORMAT_LINE)) == 0;
	char *owner = found;
	long format = is_store ? strtol(found + strlen(FORMAT_LINE), &owner, 10) : 0;

	if (format > STORE_FORMAT)
		return problem_set(problem, -EPROTONOSUPPORT,
				   "%s has format %ld, and this hadafsd knows up to %d; upgrade it",
				   settings->store, format, STORE_FORMAT);
	if (format != STORE_FORMAT || *owner++ != '\n')
		return problem_set(problem, -EINVAL,
				   "%s is damaged; it should say whose store it is", path.text);
	return problem_set(problem, -EINVAL,
			   "%s belongs to %.*s, not to server %u; check [hadafs] servers and store",
			   settings->store, (int)strcspn(owner, "\n"), owner, settings->number);
}

int identity_write(const struct hadafs_settings *settings, int directory)
{
	AUTO_CLOSE int fd =
		openat(directory, "identity.new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	char text[IDENTITY_SIZE_MAX];

	describe(settings, text);
	if (fd < 0 || dprintf(fd, "%s", text) < 0 || fsync(fd) < 0 ||
	    renameat(directory, "identity.new", directory, "identity") < 0 || fsync(directory) < 0)
		return -errno;
	return 0;
}
