#include "core/setup/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

bool same_file(const char *a, const char *b)
{
	struct stat first, second;

	return !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

int make_directories(const char *path, struct problem *problem)
{
	for (const char *end = path; *end;) {
		end = strchrnul(end + 1, '/');
		struct path step = path_format("%.*s", (int)(end - path), path);

		if (mkdir(step.text, 0777) && errno != EEXIST)
			return problem_set(
				problem, -errno,
				"cannot create the directory %s: %m; choose another place",
				step.text);
	}
	return 0;
}

/* Writes `text` to `draft`, with the mode of `original` if there is one. */
static int write_draft(const char *draft, const char *original, const char *text)
{
	struct stat status;

	unlink(draft);
	AUTO_CLOSE int file = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	if (file < 0 || (!stat(original, &status) && fchmod(file, status.st_mode & ACCESSPERMS)))
		return -errno;
	return dprintf(file, "%s", text) < 0 || fsync(file) ? -errno : 0;
}

int replace_file(const char *path, const char *text, struct problem *problem)
{
	struct path draft = path_format("%s.draft", path);
	int error = write_draft(draft.text, path, text);

	if (!error && rename(draft.text, path))
		error = -errno;
	if (!error)
		return 0;
	unlink(draft.text);
	return problem_set(problem, error, "cannot write %s: %s", path, strerror(-error));
}
