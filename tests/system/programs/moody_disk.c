/*
 * Preloaded into servers. Each misbehaves while there is a file $MOODS/PID.MOOD:
 *   busy      writes take turns, and 1 ms each
 *   slow      writes take 20 ms
 *   stuck     writes wait
 *   failing   writes fail
 *   sluggish  asking for the free space takes 100 ms
 *   full      there is next to none; else there is plenty
 * It sees only writes under 32 KiB, which are not spliced. Each fsync adds its file's path to
 * $MOODS/PID.synced.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

static bool is(const char *mood)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%d.%s", getenv("MOODS"), getpid(), mood);
	return access(path, F_OK) == 0;
}

/* First come, first served, as at a disk. */
static void queue_up(void)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	static pthread_cond_t moved = PTHREAD_COND_INITIALIZER;
	static _Atomic unsigned long issued, serving;

	pthread_mutex_lock(&mutex);
	for (unsigned long ticket = issued++; ticket != atomic_load(&serving);)
		pthread_cond_wait(&moved, &mutex);
	pthread_mutex_unlock(&mutex);
	usleep(1000);
	pthread_mutex_lock(&mutex);
	serving++;
	pthread_cond_broadcast(&moved);
	pthread_mutex_unlock(&mutex);
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset)
{
	if (is("busy"))
		queue_up();
	if (is("slow"))
		usleep(20000);
	while (is("stuck"))
		usleep(10000);
	if (!is("failing"))
		return syscall(SYS_pwrite64, fd, data, size, offset);
	errno = EIO;
	return -1;
}

int fsync(int fd)
{
	char path[PATH_MAX], target[PATH_MAX];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

	int length = (int)readlink(path, target, sizeof(target));

	snprintf(path, sizeof(path), "%s/%d.synced", getenv("MOODS"), getpid());

	int journal = open(path, O_WRONLY | O_CREAT | O_APPEND, 0666);

	dprintf(journal, "%.*s\n", length, target);
	close(journal);
	return (int)syscall(SYS_fsync, fd);
}

int fstatvfs64(int fd, struct statvfs64 *status)
{
	struct statfs64 real;

	if (is("sluggish"))
		usleep(100000);
	if (fstatfs64(fd, &real) < 0)
		return -1;
	*status = (struct statvfs64){
		.f_bsize = real.f_bsize,
		.f_frsize = real.f_frsize,
		.f_blocks = real.f_bavail * (is("full") ? 100 : 2),
		.f_bfree = real.f_bavail,
		.f_bavail = real.f_bavail,
		.f_namemax = real.f_namelen,
	};
	return 0;
}
