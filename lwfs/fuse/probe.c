#include "lwfs/fuse/probe.h"

#include <errno.h>

#include "core/random.h"
#include "core/setup/resolve.h"
#include "lwfs/client/dial.h"
#include "lwfs/client/status.h"

#define ONE_SERVER_LIMIT (4 * NS_PER_SECOND)
#define ALL_SERVERS_LIMIT (12 * NS_PER_SECOND)

static int find_root(struct link *link, struct waiter *waiter, struct file_id *root)
{
	struct request request = {.op = OP_GETATTR, .file.path = ""};
	struct reply reply = {0};
	struct frame frame;
	uint8_t body[64];
	int error = request_encode(&request, body, sizeof(body), &frame);

	error = error ?: converse(link, &frame, waiter) ?: reply_decode(&frame, &reply);
	*root = reply.attr.id;
	return error;
}

static int enter(struct link *link, const struct hello *hello, struct mount_settings *settings,
		 char *scratch, struct waiter *waiter)
{
	struct login login = {.job = "", .export = settings->export};
	struct credential credential;
	struct ticket ticket;
	uint64_t incarnation;
	int error = credential_of_self(&credential)
			    ?: issuer_issue(&settings->issuer, &credential, &ticket, NULL);

	if (error)
		return error;
	random_fill(&login.session, sizeof(login.session));
	return log_in(link, hello, login, &ticket, scratch, waiter, &incarnation)
		       ?: find_root(link, waiter, &settings->root);
}

static int probe(struct mount_settings *settings, struct problem *problem)
{
	struct host_label label = host_label(&settings->server);
	struct waiter waiter = waiter_for(ONE_SERVER_LIMIT);
	char scratch[FRAME_BODY_MAX] = "";
	struct hello hello = {0};
	struct link *link;
	int error = host_resolve(&settings->server, &settings->address, problem);

	if (error)
		return error;
	error = dial(&settings->address, false, &waiter, &link, &hello);
	if (!error) {
		error = enter(link, &hello, settings, scratch, &waiter);
		link->ops->close(link);
	}
	if (error == -EKEYREJECTED)
		return issuer_explain_refusal(&settings->issuer, label.text, problem);
	if (error == -ENOENT)
		return problem_set(problem, error, "%s does not export %s; its export is %.256s",
				   label.text, settings->export, scratch);
	return error ? explain_dial_failure(&settings->server, error, hello.version, problem) : 0;
}

int probe_servers(struct mount_settings *settings, struct problem *problem)
{
	uint64_t deadline = clock_now() + ALL_SERVERS_LIMIT;
	unsigned count = (unsigned)settings->servers->count;
	int first_error = 0;

	for (unsigned i = 0; i < count && clock_now() < deadline; i++) {
		settings->answered = choice_among(count, settings->spread, settings->home, i);
		settings->server = settings->servers->hosts[settings->answered];

		int error = probe(settings, i ? NULL : problem);

		if (!error)
			return 0;
		first_error = first_error ?: error;
	}
	return first_error;
}
