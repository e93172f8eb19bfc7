/*
 * every_call LOCAL_FILE
 *
 * Each form of each call that LIBIO takes over gives the right result, and moves its counter.
 */
#include <dlfcn.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "records.h"

static int64_t (*counter)(const char *name);

/* `call` must give `result`, and add `amount` to the counter. */
#define COUNTS(name, amount, call, result)                                                         \
	do {                                                                                       \
		int64_t before = counter(name);                                                    \
		MUST((call) == (result));                                                          \
		MUST(counter(name) - before == (amount));                                          \
	} while (0)
#define WRITES(size, call) COUNTS("write_bytes", size, call, size)
#define READS(size, call) COUNTS("read_bytes", size, call, size)
#define ASKS(call) COUNTS("metadata_ops", 1, call, 0)

static void holds(int fd, const char *text, off_t offset)
{
	char content[64] = "";

	MUST(syscall(SYS_pread64, fd, content, sizeof(content), 0) == (long)strlen(text));
	MUST(strcmp(content, text) == 0 && lseek(fd, 0, SEEK_CUR) == offset);
}

static void writes(int fd)
{
	struct iovec parts[] = {{"a", 1}, {NULL, 0}, {"bc", 2}};

	WRITES(2, write(fd, "01", 2));
	WRITES(3, writev(fd, parts, 3));
	WRITES(3, pwritev2(fd, parts, 3, -1, 0));
	WRITES(1, pwrite(fd, "P", 1, 8));
	WRITES(1, pwrite64(fd, "Q", 1, 9));
	WRITES(3, pwritev(fd, parts, 3, 10));
	WRITES(1, pwritev64(fd, parts, 1, 13));
	WRITES(1, pwritev64v2(fd, parts, 1, 14, 0));
	COUNTS("unsupported", 1, pwritev2(fd, parts, 1, 0, RWF_APPEND), 1);
	holds(fd, "01abcabcPQabcaaa", 8);
}

static void reads(int fd)
{
	ssize_t (*read_chk)(int, void *, size_t, size_t) = dlsym(RTLD_DEFAULT, "__read_chk");
	ssize_t (*pread_chk)(int, void *, size_t, off_t, size_t) =
		dlsym(RTLD_DEFAULT, "__pread64_chk");
	char got[8];
	struct iovec parts[] = {{got, 1}, {got + 1, 3}};

	MUST(read_chk && pread_chk);
	READS(4, preadv(fd, parts, 2, 1));
	MUST(memcmp(got, "1abc", 4) == 0);
	READS(2, pread_chk(fd, got, 2, 8, sizeof(got)));
	MUST(memcmp(got, "PQ", 2) == 0);
	READS(1, read_chk(fd, got, 1, sizeof(got)));
	READS(4, readv(fd, parts, 2));
	MUST(memcmp(got, "Qabc", 4) == 0);
	READS(3, preadv2(fd, parts, 2, -1, 0));
	READS(0, read(fd, got, sizeof(got)));
	holds(fd, "01abcabcPQabcaaa", 16);
}

static void appends(int fd)
{
	MUST(ftruncate(fd, 2) == 0 && lseek(fd, 0, SEEK_SET) == 0);
	WRITES(1, write(fd, "x", 1));
	MUST(fcntl(fd, F_SETFL, O_APPEND) == 0);
	WRITES(3, writev(fd, (struct iovec[]){{"a", 1}, {"bc", 2}}, 2));
	WRITES(1, pwrite(fd, "!", 1, 0));
	MUST(fcntl(fd, F_SETFL, 0) == 0);
	WRITES(1, pwrite(fd, "y", 1, 1));
	holds(fd, "xyabc!", 5);
}

static void copies(int fd, int local)
{
	off_t from = 2, to = 1;
	int other = create_file("other");

	READS(4, sendfile(local, fd, &from, 99));
	holds(local, "abc!", 4);
	from = 0;
	WRITES(3, copy_file_range(local, &from, fd, &to, 3, 0));
	MUST(from == 3 && to == 4 && lseek(local, 3, SEEK_SET) == 3);
	WRITES(1, sendfile(fd, local, NULL, 99));
	WRITES(2, write(fd, "..", 2));

	/* The kernel has not seen the file grow. */
	from = 0;
	MUST(copy_file_range(fd, &from, other, NULL, 99, 0) == 8);
	holds(other, "xabcc!..", 8);
}

static void stats(void)
{
	int (*old_stat)(int, const char *, struct stat *) = dlsym(RTLD_DEFAULT, "__xstat");
	struct stat ours = {0}, kernels = {0};
	struct statx extended;

	MUST(old_stat && close(create_file("still")) == 0);
	ASKS(stat("still", &ours));
	MUST(syscall(SYS_newfstatat, AT_FDCWD, "still", &kernels, 0) == 0);
	MUST(memcmp(&ours, &kernels, sizeof(ours)) == 0);
	ASKS(old_stat(1, "still", &ours));
	ASKS(fstatat(AT_FDCWD, "./still", &ours, AT_SYMLINK_NOFOLLOW));
	MUST(memcmp(&ours, &kernels, sizeof(ours)) == 0);
	ASKS(statx(AT_FDCWD, "still", 0, STATX_BASIC_STATS, &extended));
	MUST(extended.stx_ino == kernels.st_ino && extended.stx_mode == kernels.st_mode &&
	     extended.stx_mtime.tv_nsec == kernels.st_mtim.tv_nsec);
	ASKS(mkdirat(AT_FDCWD, "directory", 0777));
	ASKS(unlinkat(AT_FDCWD, "still", 0));
}

/* Runtimes probe the kernel with such calls. */
static void refusals(int fd)
{
	const char *volatile nothing = NULL;
	volatile int negative = -1;
	struct statx status;
	char byte;

	MUST(statx(AT_FDCWD, nothing, 0, 0, &status) == -1 && errno == EFAULT); /* NOLINT */
	MUST(write(fd, nothing, 1) == -1 && errno == EFAULT);
	MUST(pread(fd, &byte, 1, -1) == -1 && errno == EINVAL);
	MUST(writev(fd, &(struct iovec){&byte, 1}, negative) == -1 && errno == EINVAL);
	MUST(write(open("f", O_RDONLY), "x", 1) == -1 && errno == EBADF);
	MUST(read(open("f", O_WRONLY), &byte, 1) == -1 && errno == EBADF);
	errno = EDOM;
	MUST(write(fd, "x", 1) == 1 && errno == EDOM);
}

int main(int argc, char **argv)
{
	int fd = create_file("f");

	counter = dlsym(RTLD_DEFAULT, "libio_counter");
	MUST(argc == 2 && counter && counter("nothing") == -1);
	writes(fd);
	reads(fd);
	appends(fd);
	copies(fd, create_file(argv[1]));
	stats();
	refusals(fd);
	return 0;
}
