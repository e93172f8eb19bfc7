/* Each process has a thread here, which mostly sleeps, and may wait for the kernel at a notice. */
#include "lwfs/fuse/control.h"

#include <errno.h>
#include <utlist.h>

#include "core/random.h"
#include "lwfs/fuse/board.h"
#include "lwfs/fuse/loop.h"
#include "lwfs/fuse/routing.h"
#include "lwfs/fuse/stages.h"

/* Any further process leaves its I/O to the kernel. */
#define VISITORS_MAX 4096

#define PROCESS_BUCKETS 256

struct control {
	int listener;
	uint64_t name;
	uint64_t secret;
	atomic_uint visitors;

	pthread_mutex_t mutex;
	struct visitor *known[PROCESS_BUCKETS]; /* those that have shown the secret */
};

struct visitor {
	struct mount *mount;
	int socket;
	struct credential credential;
	uint64_t rings[RINGS_PER_PROCESS];
	unsigned ring_count;
	pid_t process; /* 0 before its first request, or if it is in a namespace that we can't see
			*/
	struct visitor *prev, *next;
};

uint64_t control_name(const struct mount *mount)
{
	return mount->control->name;
}

struct door control_door(const struct mount *mount, struct file_id file)
{
	return (struct door){BYPASS_VERSION, mount->control->name, mount->control->secret, file};
}

bool control_knows(struct mount *mount, pid_t thread)
{
	struct visitor *visitor;

	LOCKED(&mount->control->mutex);
	DL_SEARCH_SCALAR(mount->control->known[thread % PROCESS_BUCKETS], visitor, process, thread);
	return visitor;
}

static void remember(struct visitor *visitor)
{
	struct control *control = visitor->mount->control;
	struct ucred peer = {0};

	getsockopt(visitor->socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});

	LOCKED(&control->mutex);
	visitor->process = peer.pid;
	if (visitor->process)
		DL_APPEND(control->known[visitor->process % PROCESS_BUCKETS], visitor);
}

static void forget(struct visitor *visitor)
{
	struct control *control = visitor->mount->control;

	LOCKED(&control->mutex);
	if (visitor->process)
		DL_DELETE(control->known[visitor->process % PROCESS_BUCKETS], visitor);
}

static unsigned home_of(const struct visitor *visitor, const char *job)
{
	struct mount *mount = visitor->mount;
	struct user *user = users_find_job(mount->users, &visitor->credential, job);

	if (!user)
		return mount->settings.home;

	unsigned server = user->placing.restricts ? routing_pick(mount, user) : NO_SERVER;

	user_put(user);
	return server == NO_SERVER ? mount->settings.home : server;
}

static int send_welcome(const struct visitor *visitor, const char *job)
{
	const struct mount *mount = visitor->mount;
	struct welcome welcome = {
		.device = mount->device,
		.read_ahead = mount->settings.read_ahead,
		.spin_ns = spin_limit(),
		.user_namespace = own_user_namespace(),
		.home = home_of(visitor, job),
		.knows_process = visitor->process != 0,
		.lender = mount->settings.lender,
	};

	memcpy(welcome.node, mount->settings.node, sizeof(welcome.node));
	strncpy(welcome.export, mount->settings.export, sizeof(welcome.export) - 1);
	return control_send(visitor->socket, &welcome, sizeof(welcome), board_descriptor(mount));
}

static int send_ticket(const struct visitor *visitor)
{
	struct ticket ticket = {0};

	return issuer_issue(&visitor->mount->settings.issuer, &visitor->credential, &ticket, NULL)
		       ?: control_send(visitor->socket, &ticket, sizeof(ticket), -1);
}

static uint64_t take_ring(struct visitor *visitor, int memfd)
{
	if (visitor->ring_count == RINGS_PER_PROCESS)
		return 0;
	return visitor->rings[visitor->ring_count++] = stages_register(visitor->mount, memfd);
}

static int answer(struct visitor *visitor)
{
	struct control_request request;
	AUTO_CLOSE int passed = -1;
	uint64_t result = 0;
	int error = control_receive(visitor->socket, &request, sizeof(request), &passed);

	if (error || request.secret != visitor->mount->control->secret)
		return error ?: -EACCES;
	if (!visitor->process)
		remember(visitor);
	request.name[sizeof(request.name) - 1] = '\0';
	switch (request.kind) {
	case CONTROL_HELLO:
		request.name[JOB_NAME_SIZE - 1] = '\0';
		return send_welcome(visitor, request.name);
	case CONTROL_TICKET:
		return send_ticket(visitor);
	case CONTROL_RING:
		result = take_ring(visitor, passed);
		break;
	case CONTROL_NOTICE:
		nodes_hear_notice(visitor->mount, request.directory, request.name, request.removed);
		break;
	default:
		return -EPROTO;
	}
	return control_send(visitor->socket, &result, sizeof(result), -1);
}

static void *attend(void *argument)
{
	AUTO_FREE struct visitor *visitor = argument;

	while (answer(visitor) == 0)
		;
	forget(visitor);
	for (unsigned i = 0; i < visitor->ring_count; i++)
		stages_retire(visitor->mount, visitor->rings[i]);
	close(visitor->socket);
	visitor->mount->control->visitors--;
	return NULL;
}

/* A user's own mount is theirs alone. */
static bool admit(struct mount *mount, int socket)
{
	struct visitor *visitor = calloc(1, sizeof(*visitor));

	if (!visitor)
		return false;
	visitor->mount = mount;
	visitor->socket = socket;
	if (++mount->control->visitors <= VISITORS_MAX &&
	    credential_of_peer(socket, &visitor->credential) == 0 &&
	    (geteuid() == 0 || geteuid() == visitor->credential.uid) &&
	    thread_start(attend, visitor) == 0)
		return true;
	mount->control->visitors--;
	free(visitor);
	return false;
}

static void *keep_door(void *argument)
{
	struct mount *mount = argument;

	for (;;) {
		int socket = accept4(mount->control->listener, NULL, NULL, SOCK_CLOEXEC);

		if (socket < 0)
			clock_sleep(10 * NS_PER_MS); /* out of descriptors or memory */
		else if (!admit(mount, socket))
			close(socket);
	}
	return NULL;
}

int control_start(struct mount *mount)
{
	struct control *control = mount->control = calloc(1, sizeof(*control));
	struct address address;

	if (!control)
		return -ENOMEM;
	pthread_mutex_init(&control->mutex, NULL);
	control->name = random_id();
	control->secret = random_id();
	control->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	door_address(control->name, &address);
	if (control->listener < 0 ||
	    bind(control->listener, (struct sockaddr *)&address.socket, address.length) < 0 ||
	    listen(control->listener, SOMAXCONN) < 0)
		return -errno;
	return thread_start(keep_door, mount);
}
