#include "core/setup/files.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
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

/* Writes `bytes` to `draft`, with the mode of `original` if there is one. */
static int write_draft(const char *draft, const char *original, const char *bytes, size_t size)
{
	struct stat status;

	unlink(draft);
	AUTO_CLOSE int file = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	if (file < 0 || (!stat(original, &status) && fchmod(file, status.st_mode & ACCESSPERMS)))
		return -errno;
	for (ssize_t written; size; bytes += written, size -= (size_t)written)
		if ((written = write(file, bytes, size)) < 0)
			return -errno;
	return fsync(file) ? -errno : 0;
}

static int replace(const char *path, const void *bytes, size_t size, struct problem *problem)
{
	struct path draft = path_format("%s.draft", path);
	int error = write_draft(draft.text, path, bytes, size);

	if (!error && rename(draft.text, path))
		error = -errno;
	if (!error)
		return 0;
	unlink(draft.text);
	return problem_set(problem, error, "cannot write %s: %s", path, strerror(-error));
}

int replace_file(const char *path, const char *text, struct problem *problem)
{
	return replace(path, text, strlen(text), problem);
}

int replace_file_durably(const char *path, const void *bytes, size_t size, struct problem *problem)
{
	struct path parent = path_format("%s", path);
	int error = replace(path, bytes, size, problem);
	AUTO_CLOSE int directory = open(dirname(parent.text), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (!error && (directory < 0 || fsync(directory)))
		return problem_set(problem, -errno, "cannot write %s: %m", path);
	return error;
}
