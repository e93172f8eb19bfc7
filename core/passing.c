#include "core/passing.h"

#include <string.h>
#include <sys/socket.h>

union passed_fd {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};

ssize_t send_with_descriptor(int socket, const void *bytes, size_t size, int fd)
{
	union passed_fd passed = {.room = {0}};
	struct iovec part = {(void *)bytes, size};
	struct msghdr packet = {.msg_iov = &part, .msg_iovlen = 1};

	if (fd >= 0) {
		passed.header.cmsg_len = CMSG_LEN(sizeof(fd));
		passed.header.cmsg_level = SOL_SOCKET;
		passed.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&passed.header), &fd, sizeof(fd));
		packet.msg_control = &passed;
		packet.msg_controllen = sizeof(passed);
	}
	return sendmsg(socket, &packet, MSG_NOSIGNAL);
}

ssize_t receive_with_descriptor(int socket, void *bytes, size_t room, int flags, int *fd)
{
	union passed_fd passed;
	struct iovec part = {bytes, room};
	struct msghdr packet = {
		.msg_iov = &part,
		.msg_iovlen = 1,
		.msg_control = &passed,
		.msg_controllen = CMSG_LEN(sizeof(*fd)), /* the kernel drops any further ones */
	};
	ssize_t got = recvmsg(socket, &packet, flags | MSG_CMSG_CLOEXEC);

	*fd = -1;
	if (got >= 0 && packet.msg_controllen >= CMSG_LEN(sizeof(*fd)) &&
	    passed.header.cmsg_type == SCM_RIGHTS)
		memcpy(fd, CMSG_DATA(&passed.header), sizeof(*fd));
	return got;
}
