/*
 * Which forwarder a job uses on this node. The servers say which ones it may use, and which of
 * those are ailing. Until they do, it goes where the node goes.
 */
#pragma once

#include "core/setup/hostlist.h"
#include "lwfs/client/client.h"

/* Starts zeroed. Any thread may use it at any time. */
struct placing {
	_Atomic uint64_t due; /* to ask again */
	atomic_bool restricts;
	atomic_uint first;
	_Atomic uint64_t allowed[SERVERS_MAX / 64];
};

/* As servers_pick(), but it keeps to the job's forwarders while any of them takes work. */
unsigned placing_pick(const struct placing *placing, const struct servers *servers, unsigned home);

/*
 * Asks the servers, unless it did in the last second. `hosts` are those of the client's servers. A
 * job that `is_settled` does not leave a forwarder for ailing. Returns whether anything changed.
 */
bool placing_renew(struct placing *placing, struct client *client, const struct hostlist *hosts,
		   unsigned home, bool is_settled);

/* The same with an answer at hand. One that makes no sense changes nothing. */
bool placing_take(struct placing *placing, struct wire answer, const struct servers *servers,
		  const struct hostlist *hosts, unsigned home, bool is_settled);
