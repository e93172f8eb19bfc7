#include "lwfs/bypass.h"

#include <errno.h>
#include <sys/stat.h>

#include "core/passing.h"

void door_address(uint64_t mount, struct address *address)
{
	char name[32] = "@spillway/";
	char *digit = name + strlen(name);

	for (int shift = 60; shift >= 0; shift -= 4)
		*digit++ = "0123456789abcdef"[mount >> shift & 15];
	address_of_path(name, address);
}

uint64_t own_user_namespace(void)
{
	struct stat status;

	return stat("/proc/self/ns/user", &status) == 0 ? status.st_ino : 0;
}

int control_send(int socket, const void *message, size_t size, int fd)
{
	return send_with_descriptor(socket, message, size, fd) < 0 ? -errno : 0;
}

int control_receive(int socket, void *message, size_t size, int *fd)
{
	ssize_t got = receive_with_descriptor(socket, message, size, MSG_TRUNC, fd);

	if (got <= 0)
		return got ? -errno : -ECONNRESET;
	return (size_t)got == size ? 0 : -EPROTO;
}
