#include "lwfs/client/status.h"

#include <errno.h>

#include "core/setup/resolve.h"
#include "core/verbs/verbs.h"
#include "lwfs/client/dial.h"

int explain_dial_failure(const struct host *host, int error, uint32_t version,
			 struct problem *problem)
{
	struct host_label label = host_label(host);

	if (verbs_explain(error))
		return problem_set(problem, error, "can't reach %s by verbs: %s", label.text,
				   verbs_explain(error));
	switch (error) {
	case -ECONNREFUSED:
		return problem_set(
			problem, error,
			"nothing listens on %s; check the port, and that the server runs",
			label.text);
	case -ETIMEDOUT:
		return problem_set(problem, error,
				   "%s does not answer; check the host, the port and any firewall",
				   label.text);
	case -EPROTO:
	case -EMSGSIZE:
	case -ECONNRESET:
		return problem_set(problem, error,
				   "%s does not speak Spillway's protocol; check the port",
				   label.text);
	case -EPROTONOSUPPORT:
		return problem_set(
			problem, error,
			"%s speaks protocol version %u and this node version %u; upgrade "
			"the older one",
			label.text, version, PROTOCOL_VERSION);
	case -EKEYEXPIRED:
		return problem_set(problem, error,
				   "the clock of %s is over %d minutes ahead of this node's; "
				   "synchronise them",
				   label.text, TICKET_LIFETIME / 60);
	case -ENXIO:
		return problem_set(
			problem, error,
			"%s does not admit this node; add it to \"allow\" in that server's config",
			label.text);
	case -EUSERS:
		return problem_set(problem, error,
				   "%s has as many connections of this user as it allows; end "
				   "some, or raise connections_per_user",
				   label.text);
	case -ENOKEY:
		return problem_set(problem, error,
				   "munged does not answer, on this node or on %s; start it",
				   label.text);
	case -EACCES:
		return problem_set(problem, error,
				   "%s serves only the user who started it; start it as root",
				   label.text);
	default:
		return problem_set(problem, error,
				   "can't reach %s: %s; check the host and the network", label.text,
				   strerror(-error));
	}
}

int server_status_fetch(const struct host *host, uint64_t timeout_ns, struct server_status *status,
			struct problem *problem)
{
	if (host->transport == TRANSPORT_VERBS) /* the server is not to blame for this time */
		verbs_prepare(false);

	struct waiter waiter = waiter_for(timeout_ns);
	struct frame frame = {.type = OP_STATUS};
	struct hello hello = {0};
	struct address address;
	struct link *link;
	int error = host_resolve(host, &address, problem);

	if (error)
		return error;
	error = dial(&address, false, &waiter, &link, &hello);
	if (error)
		return explain_dial_failure(host, error, hello.version, problem);
	error = converse(link, &frame, &waiter);
	if (!error) {
		struct wire wire = wire_over(frame.body, frame.body_length);

		error = status_get(&wire, status);
	}
	status->transport = transport_of(link);
	link->ops->close(link);
	return error ? explain_dial_failure(host, error, hello.version, problem) : 0;
}
