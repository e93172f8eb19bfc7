#include "rofs/node/initiator.h"

#include <errno.h>
#include <iscsi/iscsi.h>
#include <iscsi/scsi-lowlevel.h>
#include <netdb.h>
#include <string.h>

#include "core/setup/resolve.h"

#define LOGIN_PATIENCE (5 * NS_PER_SECOND)
#define LOGOUT_PATIENCE NS_PER_SECOND
#define STALL_MOST (10 * NS_PER_SECOND)
#define UNANSWERED (-1)

int portal_of(const struct host *host, struct host_label *portal, struct problem *problem)
{
	struct host numeric = {.port = host->port};
	struct address address;
	int error = host_resolve(host, &address, problem);

	if (error)
		return error;
	getnameinfo((struct sockaddr *)&address.socket, address.length, numeric.name,
		    sizeof(numeric.name), NULL, 0, NI_NUMERICHOST);
	*portal = host_label(&numeric);
	return 0;
}

struct pollfd initiator_watch(const struct initiator *initiator)
{
	if (!initiator->iscsi)
		return (struct pollfd){.fd = -1};
	return (struct pollfd){iscsi_get_fd(initiator->iscsi),
			       (short)(iscsi_which_events(initiator->iscsi) | POLLRDHUP), 0};
}

/* With its own reconnecting off, libiscsi does not say that a connection has closed. */
static bool service(struct initiator *initiator, short events)
{
	return !iscsi_service(initiator->iscsi, events) &&
	       !(events & (POLLRDHUP | POLLHUP | POLLERR));
}

static void on_answer(struct iscsi_context *iscsi UNUSED, int status, void *data UNUSED,
		      void *context)
{
	((struct initiator *)context)->answer = status;
}

static bool await_answer(struct initiator *initiator, uint64_t deadline, int stop)
{
	bool is_open = true;

	while (is_open && initiator->answer == UNANSWERED && clock_now() < deadline) {
		struct pollfd watches[] = {initiator_watch(initiator), {stop, POLLIN, 0}};

		poll(watches, ARRAY_SIZE(watches), 100);
		is_open = !watches[1].revents && service(initiator, watches[0].revents);
	}
	return initiator->answer == SCSI_STATUS_GOOD;
}

static struct iscsi_context *new_context(const struct access *access)
{
	char name[224] = "iqn.2026-01.io.spillway.node:";

	gethostname(name + strlen(name), sizeof(name) - strlen(name) - 1);

	struct iscsi_context *iscsi = iscsi_create_context(name);

	if (!iscsi)
		return NULL;
	iscsi_set_noautoreconnect(iscsi, 1);
	iscsi_set_session_type(iscsi, ISCSI_SESSION_NORMAL);
	iscsi_set_targetname(iscsi, image_target_name(&access->image).text);
	if (access->user[0])
		iscsi_set_initiator_username_pwd(iscsi, access->user, access->secret);
	return iscsi;
}

static int log_in(struct initiator *initiator, const struct host *host, struct problem *problem)
{
	uint64_t deadline = clock_now() + LOGIN_PATIENCE;
	struct host_label portal;
	int error = portal_of(host, &portal, problem);

	if (error)
		return error;
	struct iscsi_context *iscsi = initiator->iscsi = new_context(&initiator->plan->access);

	if (!iscsi)
		return problem_set(problem, -ENOMEM, "out of memory");
	initiator->answer = UNANSWERED;
	if (!iscsi_connect_async(iscsi, portal.text, on_answer, initiator) &&
	    await_answer(initiator, deadline, initiator->stop)) {
		initiator->answer = UNANSWERED;
		if (!iscsi_login_async(iscsi, on_answer, initiator) &&
		    await_answer(initiator, deadline, initiator->stop))
			return 0;
	}
	const char *cause = iscsi_get_error(iscsi);

	return problem_set(
		problem, -ECONNREFUSED, "cannot log in to %s at %s (%.*s); see 'spillway status'",
		label_text(&initiator->plan->access.image.label).text, portal.text,
		(int)strcspn(*cause ? cause : "no answer", "\n"), *cause ? cause : "no answer");
}

int initiator_connect(struct initiator *initiator, struct problem *problem)
{
	const struct hostlist *servers = &initiator->plan->config->rofs.service.servers;
	int error = 0;

	for (size_t i = 0; i < servers->count; i++) {
		error = log_in(initiator, &servers->hosts[initiator->server], i ? NULL : problem);
		if (!error)
			break;
		initiator_disconnect(initiator, false);
	}
	return error;
}

void initiator_disconnect(struct initiator *initiator, bool politely)
{
	initiator->answer = UNANSWERED;
	if (politely && initiator->iscsi &&
	    !iscsi_logout_async(initiator->iscsi, on_answer, initiator))
		await_answer(initiator, clock_now() + LOGOUT_PATIENCE, -1);
	iscsi_destroy_context(initiator->iscsi);
	initiator->iscsi = NULL;
	initiator->is_broken = false;
	if (!politely)
		initiator->server = (initiator->server + 1) %
				    initiator->plan->config->rofs.service.servers.count;
}

struct fetch {
	struct initiator *initiator;
	struct scsi_task *task;
	uint64_t offset;
	uint32_t length;
	int count;
	struct scsi_iovec parts[CACHE_RUN];
};

static void on_fetched(struct iscsi_context *iscsi UNUSED, int status, void *data UNUSED,
		       void *context)
{
	struct fetch *fetch = context;
	struct initiator *initiator = fetch->initiator;

	initiator->in_flight--;
	if (status == SCSI_STATUS_GOOD &&
	    fetch->task->residual_status == SCSI_RESIDUAL_NO_RESIDUAL) {
		cache_arrived(initiator->cache, fetch->offset, fetch->count);
		initiator->requests++;
		initiator->bytes += fetch->length;
	} else {
		initiator->is_broken = true;
	}
	scsi_free_scsi_task(fetch->task);
	free(fetch);
}

void initiator_fetch(void *context, uint64_t offset, const struct iovec *parts, int count)
{
	struct initiator *initiator = context;
	struct fetch *fetch = initiator->is_broken ? NULL : malloc(sizeof(*fetch));

	if (fetch) {
		*fetch = (struct fetch){initiator, .offset = offset, .count = count};
		for (int i = 0; i < count; i++) {
			fetch->parts[i] = (struct scsi_iovec){parts[i].iov_base, parts[i].iov_len};
			fetch->length += (uint32_t)parts[i].iov_len;
		}
		fetch->task = iscsi_read16_iov_task(initiator->iscsi, 0, offset / IMAGE_BLOCK_SIZE,
						    fetch->length, IMAGE_BLOCK_SIZE, 0, 0, 0, 0, 0,
						    on_fetched, fetch, fetch->parts, count);
	}
	if (!fetch || !fetch->task) {
		initiator->is_broken = true;
		free(fetch);
	} else if (!initiator->in_flight++) {
		initiator->heard = clock_now();
	}
}

bool initiator_serve(struct initiator *initiator, short events)
{
	uint64_t stall =
		min(STALL_MOST, initiator->plan->config->rofs.patience * NS_PER_SECOND / 2);
	uint64_t now = clock_now();

	if (events & POLLIN)
		initiator->heard = now;
	if (events && !service(initiator, events))
		return false;
	return !initiator->is_broken && !(initiator->in_flight && now > initiator->heard + stall);
}
