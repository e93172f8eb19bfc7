/*
 * The kernel will parse the image, so its user must have no way to shape the bytes. mksquashfs has
 * their rights but another real id, which keeps them from tracing it or taking its descriptors.
 */
#include "rofs/server/pack.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "core/setup/size.h"
#include "rofs/server/allowance.h"

#define EXIT_NO_RIGHTS 126
#define EXIT_NO_PROGRAM 127

/* In the order of the numbers that they get in the child. */
enum {
	INPUT,
	LISTING,
	COMPLAINTS,
	IMAGE,
	PRIORITIES,
	SOURCE,
	DESCRIPTORS
};

/* libc's calls would wait for threads that the fork has left behind. */
static bool become(const struct credential *as)
{
	uid_t real = as->uid == 0 ? 0 : as->uid == NOBODY ? NOBODY - 1 : NOBODY;

	return !syscall(SYS_setgroups, as->group_count, as->groups) &&
	       !syscall(SYS_setresgid, as->gid, as->gid, as->gid) &&
	       !syscall(SYS_setresuid, real, as->uid, as->uid);
}

/* As execvp, but a relative part of $PATH would find the user's own program in their directory. */
static void execute(const char *const argv[])
{
	char path[PATH_MAX + NAME_MAX];

	for (const char *at = getenv("PATH") ?: "/usr/bin:/bin"; *at; at += strspn(at, ":")) {
		size_t length = strcspn(at, ":");

		if (*at == '/' && length < PATH_MAX) {
			stpcpy(stpcpy(mempcpy(path, at, length), "/"), argv[0]);
			execve(path, (char **)argv, (char *[]){"LC_ALL=C", NULL});
		}
		at += length;
	}
}

static _Noreturn void run_child(const struct tree *tree, const struct credential *as, uint64_t room,
				int descriptors[DESCRIPTORS])
{
	const char *argv[20] = {"mksquashfs",
				".",
				"/proc/self/fd/3",
				"-noappend",
				"-no-recovery",
				"-no-exports",
				"-exit-on-error",
				"-quiet",
				"-info",
				"-no-progress",
				"-mem",
				"512M",
				"-comp",
				"lz4"};
	const char **more = argv;
	sigset_t none;

	while (*more)
		more++;
	if (!tree->is_quick)
		*more++ = "-Xhc";
	if (tree->order) {
		more[0] = "-sort";
		more[1] = "/proc/self/fd/4";
	}
	for (int i = 0; i < DESCRIPTORS; i++)
		descriptors[i] = fcntl(descriptors[i], F_DUPFD_CLOEXEC, DESCRIPTORS);
	for (int i = 0; i < DESCRIPTORS; i++)
		dup2(descriptors[i], i);
	closefrom(DESCRIPTORS);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL); /* it ends when we do */
	if (room != UINT64_MAX)
		setrlimit(RLIMIT_FSIZE, &(struct rlimit){room, room});
	if ((geteuid() == 0 && !become(as)) || fchdir(SOURCE))
		_exit(EXIT_NO_RIGHTS);
	execute(argv);
	_exit(EXIT_NO_PROGRAM);
}

/* It prints a line for each file. */
static int follow(struct visit *visit, const struct tree *tree, int listing, int image)
{
	struct pollfd watch = {listing, POLLIN, 0};
	uint64_t lines = 0;
	struct stat status;
	char text[4096];

	for (;;) {
		ssize_t length = poll(&watch, 1, 200) > 0 ? read(listing, text, sizeof(text)) : -1;

		if (!length)
			return 0;
		for (ssize_t i = 0; i < length; i++)
			lines += text[i] == '\n';
		if (!fstat(image, &status) &&
		    visit_progress(visit, "packing: %" PRIu64 " of %" PRIu64 " files, %s",
				   min(lines, tree->entries), tree->entries,
				   size_label((uint64_t)status.st_size).text))
			return -ECANCELED;
	}
}

static int explain(struct visit *visit, const struct tree *tree, int status, int complaints)
{
	long index = visit->server->role->index;
	off_t end = lseek(complaints, 0, SEEK_END);
	char words[400] = "";
	ssize_t length =
		pread(complaints, words, sizeof(words) - 1, max(end - (off_t)sizeof(words) + 1, 0));

	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_NO_PROGRAM)
		return problem_set(&visit->problem, -ENOENT,
				   "rofsd-%ld cannot run mksquashfs; install squashfs-tools there",
				   index);
	for (; length > 0 && words[length - 1] == '\n'; length--)
		words[length - 1] = '\0';
	for (char *at = words; (at = strchr(at, '\n'));)
		*at = ' ';
	return problem_set(&visit->problem, -EIO, "rofsd-%ld cannot pack %s: %s", index, tree->top,
			   WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
					       : words + strspn(words, " "));
}

int pack(struct visit *visit, const struct tree *tree, const struct credential *as, uint64_t room,
	 const struct draft *draft)
{
	AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
	AUTO_CLOSE int complaints = memfd_create("complaints", MFD_CLOEXEC);
	int ends[2], status = 0;

	/* It opens the image again, as the user. The store's own mode keeps everyone else out. */
	if (nothing < 0 || complaints < 0 || fchmod(draft->file, 0666) || pipe2(ends, O_CLOEXEC))
		return problem_set(&visit->problem, -errno, "cannot start mksquashfs: %m");
	AUTO_CLOSE int listing = ends[0];
	pid_t child = _Fork();

	if (child == 0)
		run_child(tree, as, room,
			  (int[]){nothing, ends[1], complaints, draft->file,
				  fileno(tree->priorities), tree->directory});
	int error =
		child < 0 ? problem_set(&visit->problem, -errno, "cannot start mksquashfs: %m") : 0;

	close(ends[1]);
	if (error)
		return error;
	error = follow(visit, tree, listing, draft->file);
	if (error)
		kill(child, SIGKILL);
	waitpid(child, &status, 0);
	if (!error && status && (uint64_t)lseek(draft->file, 0, SEEK_END) >= room)
		return allowance_exceeded(visit);
	return error || !status ? error : explain(visit, tree, status, complaints);
}
