#include "lwfs/bypass.h"

#include <errno.h>
#include <sys/stat.h>

union passed_fd {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};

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
	union passed_fd passed = {.room = {0}};
	struct iovec part = {(void *)message, size};
	struct msghdr packet = {.msg_iov = &part, .msg_iovlen = 1};

	if (fd >= 0) {
		passed.header.cmsg_len = CMSG_LEN(sizeof(fd));
		passed.header.cmsg_level = SOL_SOCKET;
		passed.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&passed.header), &fd, sizeof(fd));
		packet.msg_control = &passed;
		packet.msg_controllen = sizeof(passed);
	}
	return sendmsg(socket, &packet, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int control_receive(int socket, void *message, size_t size, int *fd)
{
	union passed_fd passed;
	struct iovec part = {message, size};
	struct msghdr packet = {
		.msg_iov = &part,
		.msg_iovlen = 1,
		.msg_control = &passed,
		.msg_controllen = CMSG_LEN(sizeof(*fd)), /* the kernel drops any further ones */
	};
	ssize_t got = recvmsg(socket, &packet, MSG_CMSG_CLOEXEC | MSG_TRUNC);

	*fd = -1;
	if (got < 0)
		return -errno;
	if (packet.msg_controllen >= CMSG_LEN(sizeof(*fd)) && passed.header.cmsg_type == SCM_RIGHTS)
		memcpy(fd, CMSG_DATA(&passed.header), sizeof(*fd));
	if (!got)
		return -ECONNRESET;
	return (size_t)got == size ? 0 : -EPROTO;
}
