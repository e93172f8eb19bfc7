#include "core/neighbour.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include "core/util.h"

union end {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static void describe(const union end *end, __be32 address[4], __be16 *port)
{
	if (end->any.sa_family == AF_INET) {
		memcpy(address, &end->v4.sin_addr, sizeof(end->v4.sin_addr));
		*port = end->v4.sin_port;
	} else {
		memcpy(address, &end->v6.sin6_addr, sizeof(end->v6.sin6_addr));
		*port = end->v6.sin6_port;
	}
}

int neighbour_uid(int connected, uid_t *uid)
{
	union end ours = {0}, theirs = {0};
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = {
		{sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
		{.sdiag_protocol = IPPROTO_TCP,
		 .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
	};
	struct {
		struct nlmsghdr header;
		struct inet_diag_msg body;
	} reply;

	if (getsockname(connected, &ours.any, &(socklen_t){sizeof(ours)}) < 0 ||
	    getpeername(connected, &theirs.any, &(socklen_t){sizeof(theirs)}) < 0)
		return -errno;
	request.body.sdiag_family = (uint8_t)ours.any.sa_family;
	describe(&theirs, request.body.id.idiag_src, &request.body.id.idiag_sport);
	describe(&ours, request.body.id.idiag_dst, &request.body.id.idiag_dport);

	AUTO_CLOSE int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);

	if (kernel < 0 || send(kernel, &request, sizeof(request), 0) < 0)
		return -errno;

	/* A socket that its owner has closed shows as root's, and with none a listener is found. */
	if (recv(kernel, &reply, sizeof(reply), MSG_DONTWAIT) != sizeof(reply) ||
	    reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY ||
	    reply.body.idiag_state != TCP_ESTABLISHED || !reply.body.idiag_inode)
		return -ENOENT;
	*uid = reply.body.idiag_uid;
	return 0;
}
