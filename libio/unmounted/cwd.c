#include "libio/unmounted/cwd.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/random.h"
#include "core/setup/path.h"
#include "libio/unmounted/texts.h"

/* It is odd while the working directory is known to be local, and grows at each change. */
static atomic_uint changes;

int unmounted_note_chdir(int result)
{
	for (unsigned known = changes;
	     !atomic_compare_exchange_weak(&changes, &known, (known | 1) + 1);)
		;
	return result;
}

static __attribute__((noinline)) bool is_local(void)
{
	char path[PATH_MAX];

	if (KERNEL(getcwd, path, sizeof(path)) < 0)
		return false;
	FOR_EACH_VOLUME(volume)
		if (path_is_within(path, volume->path))
			return false;
	return true;
}

bool cwd_may_be_on_volume(const struct visit *visit)
{
	unsigned known = changes;

	if (visit->is_at_home && (known & 1))
		return false;
	if (!is_local())
		return true;
	if (visit->is_at_home)
		atomic_compare_exchange_strong(&changes, &known, known | 1);
	return false;
}

bool cwd_decode(struct spot *spot)
{
	struct cwd_label label;

	spot->volume = cwd_label_read(spot->path, &label) ? volume_marked(label.volume) : NULL;
	if (!spot->volume)
		return false;
	spot->id = label.id;
	memmove(spot->path, label.path, strlen(label.path) + 1);
	return true;
}

int spot_read_link(const char *path, struct spot *spot)
{
	long length = KERNEL(readlinkat, AT_FDCWD, path, spot->path, PATH_MAX - 1);

	spot->volume = NULL;
	spot->path[max(length, 0L)] = '\0';
	return (int)min(length, 0L);
}

int cwd_find(struct spot *spot)
{
	if (spot_read_link("/proc/thread-self/cwd", spot))
		return TO_KERNEL;
	cwd_decode(spot);
	return 0;
}

/* Makes each part of `path` after the first `kept` bytes, opens the last, and removes them all. */
static int open_deleted(char *path, size_t kept)
{
	char *end = path + kept;
	long error = 0;

	while (!error && *end) {
		char *next = strchrnul(end + 1, '/');
		char following = *next;

		*next = '\0';
		error = KERNEL(mkdirat, AT_FDCWD, path, 0700);
		*next = following;
		end = error ? end : next;
	}

	int fd = (int)(error ?: KERNEL(openat, AT_FDCWD, path, O_PATH | O_CLOEXEC));

	for (*end = '\0'; end > path + kept; *end = '\0') {
		KERNEL(unlinkat, AT_FDCWD, path, AT_REMOVEDIR);
		end = strrchr(path, '/');
	}
	return fd;
}

int cwd_enter(const struct volume *volume, struct file_id id, const char *path)
{
	const char *const tops[] = {"/dev/shm", "/tmp", getenv("TMPDIR") ?: "/var/tmp"};
	char text[PATH_MAX];
	int fd = -1;

	for (size_t i = 0; fd < 0 && i < ARRAY_SIZE(tops); i++) {
		size_t length =
			(size_t)snprintf(text, sizeof(text), "%s/.%" PRIx64, tops[i], random_id());

		if (length >= sizeof(text) ||
		    !cwd_label_write(&(struct cwd_label){volume->mark, id, path}, text + length,
				     sizeof(text) - length))
			return -ENAMETOOLONG;
		fd = open_deleted(text, strlen(tops[i]));
	}
	if (fd < 0)
		return fd;

	int error = (int)KERNEL(fchdir, fd);

	KERNEL(close, fd);
	return unmounted_note_chdir(error);
}
