#include "core/guest.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "core/util.h"

/* Above what shells and programs pick by hand, and low enough to keep the kernel's table small. */
#define HIGH_FD 768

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
	return (int)min((rlim_t)HIGH_FD, limit.rlim_cur / 4 * 3);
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
