#include "lwfs/server/silence.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#define KEEPALIVE_LONGEST 32767U /* seconds; the kernel takes no more */

/* The kernel gives up after nine probes, so the lease ends first. */
void link_probe_within(const struct link *link, unsigned lease)
{
	unsigned idle = min(max(lease / 2, 1U), KEEPALIVE_LONGEST);
	unsigned interval = max(lease / 8, 1U);

	setsockopt(link->fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle, sizeof(idle));
	setsockopt(link->fd, IPPROTO_TCP, TCP_KEEPINTVL, &interval, sizeof(interval));
}

/* A peer that only reads nothing still answers the probes of its window, however rare they are. */
bool link_is_silent(const struct link *link, uint64_t ns)
{
	struct tcp_info info;
	socklen_t size = sizeof(info);

	return getsockopt(link->fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
	       min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) >= ns / NS_PER_MS &&
	       (info.tcpi_probes >= 2 || info.tcpi_retransmits >= 2);
}
