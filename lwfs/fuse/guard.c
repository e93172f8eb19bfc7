#include "lwfs/fuse/guard.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "core/util.h"

/* SIGTERM may come to a whole control group, while the mount has yet to close its files. */
#define MOUNT_ENDED SIGUSR1

/* A mount that is attached nowhere, and goes with its last descriptor. */
static int mount_fusectl(void)
{
	AUTO_CLOSE int context = (int)syscall(SYS_fsopen, "fusectl", FSOPEN_CLOEXEC);

	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -1;
	return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
}

/* Once it is open, it can't come to mean a later mount with the same device number. */
static int open_switch(dev_t device)
{
	AUTO_CLOSE int connections = mount_fusectl();
	char name[32];

	if (connections < 0)
		connections = open("/sys/fs/fuse/connections", O_PATH | O_CLOEXEC);
	snprintf(name, sizeof(name), "%u/abort", major(device) << 20 | minor(device));

	int fd = openat(connections, name, O_WRONLY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

/* It was forked from among threads. Its signal comes when the main thread alone has ended. */
static _Noreturn void keep_guard(pid_t mount, int abort_switch)
{
	sigset_t signals;

	sigfillset(&signals);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	prctl(PR_SET_PDEATHSIG, MOUNT_ENDED);
	prctl(PR_SET_NAME, "spillway-guard");
	setsid();
	dup2(abort_switch, 0);
	syscall(SYS_close_range, 1, ~0U, 0);
	sigemptyset(&signals);
	sigaddset(&signals, MOUNT_ENDED);
	if (chdir("/") == 0 && getppid() == mount)
		while (sigwaitinfo(&signals, NULL) < 0)
			;
	_exit(write(0, "1", 1) < 0);
}

pid_t guard_start(dev_t device)
{
	AUTO_CLOSE int abort_switch = open_switch(device);
	pid_t mount = getpid();

	if (abort_switch < 0)
		return abort_switch;

	pid_t guard = fork();

	if (!guard)
		keep_guard(mount, abort_switch);
	return guard < 0 ? -errno : guard;
}

void guard_stop(pid_t guard)
{
	if (guard > 0 && kill(guard, MOUNT_ENDED) == 0)
		waitpid(guard, NULL, 0);
}
