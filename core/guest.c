#include "core/guest.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unwind.h>

#include "core/util.h"

static uint64_t cookie_of(int fd)
{
	uint64_t cookie = 0;
	socklen_t size = sizeof(cookie);

	return getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &size) == 0 ? cookie : 0;
}

static int first_number(void)
{
	struct rlimit limit = {.rlim_cur = RLIM_INFINITY};

	getrlimit(RLIMIT_NOFILE, &limit);
	return (int)min((rlim_t)GUEST_HIGH_FD, limit.rlim_cur / 4 * 3);
}

void guest_make_room(void)
{
	grow_descriptor_table(first_number());
}

int guest_move_aside(int fd)
{
	AUTO_CLOSE int low = fd;
	int high = fcntl(low, F_DUPFD_CLOEXEC, first_number());

	return high < 0 ? -errno : high;
}

int guest_adopt(int fd, uint64_t *cookie)
{
	*cookie = cookie_of(fd);
	return guest_move_aside(fd);
}

bool guest_still_owns(int fd, uint64_t cookie)
{
	return cookie && cookie_of(fd) == cookie;
}

#define LODGING_MARK 59 /* a real-time signal */

static _Atomic uint32_t serials[1 << 16]; /* by descriptor */

int lodging_begin(struct lodging *lodging, int *fd, bool guest)
{
	static _Atomic uint32_t last_serial;

	*lodging = (struct lodging){.fd = *fd};
	if (!guest)
		return 0;

	long high = syscall(SYS_fcntl, *fd, F_DUPFD_CLOEXEC, first_number());

	if (high < 0 || syscall(SYS_fcntl, high, F_SETSIG, LODGING_MARK) < 0)
		return -errno;
	syscall(SYS_close, *fd);
	*fd = (int)high;
	*lodging = (struct lodging){*fd, ++last_serial ?: ++last_serial};
	serials[(size_t)*fd % ARRAY_SIZE(serials)] = lodging->serial;
	return 0;
}

bool lodging_holds(const struct lodging *lodging)
{
	if (lodging->fd < 0 || !lodging->serial)
		return lodging->fd >= 0;
	return serials[(size_t)lodging->fd % ARRAY_SIZE(serials)] == lodging->serial &&
	       syscall(SYS_fcntl, lodging->fd, F_GETSIG) == LODGING_MARK;
}

void lodging_end(struct lodging *lodging)
{
	if (lodging_holds(lodging))
		syscall(SYS_close, lodging->fd);
	lodging->fd = -1;
}

static atomic_bool is_early;

void guest_set_early(bool early)
{
	is_early = early;
}

static _Unwind_Reason_Code look_for_signal(struct _Unwind_Context *frame, void *found)
{
	_Unwind_GetIPInfo(frame, found);
	return *(int *)found ? _URC_END_OF_STACK : _URC_NO_REASON;
}

/*
 * A handler runs with its signal blocked, unless it has asked not to. Many threads block signals
 * too, so then the stack is searched for a frame that was interrupted.
 */
bool guest_may_allocate(void)
{
	sigset_t blocked = {0};
	stack_t stack;
	int found = 0;

	if (is_early || (sigaltstack(NULL, &stack) == 0 && (stack.ss_flags & SS_ONSTACK)))
		return false;
	pthread_sigmask(SIG_BLOCK, NULL, &blocked);
	for (int signal = 1; signal < NSIG; signal++) {
		if (sigismember(&blocked, signal) == 1) {
			_Unwind_Backtrace(look_for_signal, &found);
			break;
		}
	}
	return !found;
}
