#include "tests/unit/rig.h"

#include <sodium.h>

#include "core/random.h"
#include "core/setup/log.h"
#include "lwfs/client/dial.h"
#include "lwfs/server/internal.h"
#include "lwfs/server/posix/posix.h"
#include "tests/unit/ends.h"

#define SOCKET "socket"
#define FILE_LIMIT 1024

static struct rig *rig_of(struct backend *spy)
{
	return container_of(spy, struct rig, spy);
}

static int spy_start_thread(struct backend *spy)
{
	return rig_of(spy)->posix->start_thread(rig_of(spy)->posix);
}

/* Its user is waiting for the reply, which ThreadSanitizer can't know. */
static __attribute__((no_sanitize_thread, noinline)) bool shut_socket(struct user *loser)
{
	return shutdown(loser->client.channels[0]->link->fd, SHUT_RDWR) == 0;
}

/* By verbs, a reply can outrun a cut at the client's end, so all the server's ends are cut. */
static void cut_off(struct rig *rig, struct user *loser)
{
	if (shut_socket(loser))
		return;

	LOCKED(&rig->server->mutex);
	for (struct connection *each = rig->server->connections; each; each = each->next)
		each->link->ops->sever(each->link);
}

static int spy_run(struct backend *spy, struct call *call)
{
	struct rig *rig = rig_of(spy);
	int error = atomic_exchange(&rig->forced_error, 0) ?: rig->posix->run(rig->posix, call);
	struct user *loser = atomic_exchange(&rig->loses_reply, NULL);

	rig->runs[call->request->op]++;
	if (loser)
		cut_off(rig, loser);
	return error;
}

static void spy_close(struct backend *spy, void *open)
{
	rig_of(spy)->posix->close(rig_of(spy)->posix, open);
}

static void spy_tidy(struct backend *spy)
{
	rig_of(spy)->posix->tidy(rig_of(spy)->posix);
}

static void start_server(struct rig *rig)
{
	assert_int_equal(posix_backend_open(EXPORT, &rig->settings.key, FILE_LIMIT, &rig->posix),
			 0);
	assert_int_equal(server_start(&rig->settings, &rig->spy, &rig->server), 0);

	int error;

	while ((error = server_listen(rig->server, &rig->client_settings.address)) == -EADDRINUSE &&
	       getenv("SPILLWAY_TEST_VERBS"))
		rig->client_settings.address = any_address();
	assert_int_equal(error, 0);
}

static void stop_server(struct rig *rig)
{
	assert_int_equal(server_stop(rig->server), 0);
	posix_backend_close(rig->posix);
	unlink(SOCKET);
}

void rig_restart(struct rig *rig)
{
	stop_server(rig);
	start_server(rig);
}

static int get_ticket(struct client *client, struct ticket *ticket, struct waiter *waiter UNUSED)
{
	struct user *user = container_of(client, struct user, client);
	struct rig *rig = user->rig;

	if (rig->restart_at_login)
		rig_restart(rig);
	rig->restart_at_login = false;
	ticket_issue(&rig->settings.key, &user->credential, time(NULL), ticket);
	return 0;
}

struct user *rig_add_user(struct rig *rig)
{
	size_t slot = 0;

	while (rig->users[slot])
		assert_true(++slot < RIG_USERS);

	struct user *user = rig->users[slot] = calloc(1, sizeof(*user));

	user->rig = rig;
	assert_int_equal(credential_of_self(&user->credential), 0);
	client_init(&user->client, &rig->client_settings, "job");
	return user;
}

struct user *rig_add_stranger(struct rig *rig, uid_t uid)
{
	if (geteuid() != 0)
		skip();

	struct user *user = rig_add_user(rig);

	user->credential = (struct credential){.uid = uid, .gid = uid};
	return user;
}

int rig_start(void **state)
{
	struct rig *rig = *state = calloc(1, sizeof(*rig));

	if (sodium_init() < 0 || scratch_enter(&rig->scratch) || mkdir(EXPORT, 0) ||
	    chmod(EXPORT, 0777))
		return -1;
	signal(SIGPIPE, SIG_IGN);
	umask(022);
	log_set_level(LOG_LEVEL_ERROR);
	rig->settings = (struct server_settings){.export = "/data", .lease = 3600, .threads = 4};
	random_fill(&rig->settings.key, sizeof(rig->settings.key));
	rig->client_settings = (struct client_settings){
		.export = rig->settings.export,
		.patient = true,
		.get_ticket = get_ticket,
	};
	address_of_path(SOCKET, &rig->client_settings.address);
	if (getenv("SPILLWAY_TEST_VERBS"))
		rig->client_settings.address = any_address();
	rig->spy = (struct backend){spy_start_thread, spy_run, spy_close, .tidy = spy_tidy};
	start_server(rig);
	rig->me = rig_add_user(rig);
	return 0;
}

int rig_stop(void **state)
{
	AUTO_FREE struct rig *rig = *state;

	for (size_t i = 0; i < RIG_USERS && rig->users[i]; i++) {
		client_destroy(&rig->users[i]->client);
		free(rig->users[i]);
	}
	stop_server(rig);
	return scratch_leave(&rig->scratch);
}

static struct server_status fetch_status(struct rig *rig, struct waiter *waiter)
{
	struct frame frame = {.type = OP_STATUS};
	struct server_status status;
	struct hello hello;
	struct link *link;

	assert_int_equal(dial(&rig->client_settings.address, false, waiter, &link, &hello), 0);
	assert_int_equal(converse(link, &frame, waiter), 0);

	struct wire wire = wire_over(frame.body, frame.body_length);

	assert_int_equal(status_get(&wire, &status), 0);
	link->ops->close(link);
	status.connections--; /* this one */
	return status;
}

struct server_status rig_await(struct rig *rig, uint64_t sessions, uint64_t connections)
{
	struct waiter waiter = waiter_for(RIG_PATIENCE);

	for (;;) {
		server_tidy(rig->server);

		struct server_status status = fetch_status(rig, &waiter);

		if (status.sessions == sessions && status.connections == connections)
			return status;
		assert_int_equal(wait_for_time(NS_PER_MS, &waiter), 0);
	}
}

int user_ask(struct user *user, const struct request *request)
{
	struct waiter waiter = waiter_for(RIG_PATIENCE);

	user->reply = (struct reply){.data = user->data};

	int error = client_call(&user->client, request, &user->reply, &waiter);

	user->data[error ? 0 : user->reply.data_length] = '\0';
	return error;
}

uint64_t user_create(struct user *user, const char *path)
{
	must(user, OP_CREATE, .flags = OPEN_READ | OPEN_WRITE, .file = ROOT, .name = path,
	     .attr.mode = 0644);
	return user->reply.token;
}

struct file_ref user_find(struct user *user, const char *path)
{
	must(user, OP_LOOKUP, .file = ROOT, .name = path);
	return (struct file_ref){user->reply.attr.id, path};
}
