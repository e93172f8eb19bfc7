#include "libio/mounts.h"

#include <poll.h>
#include <sys/uio.h>

#include "core/guest.h"
#include "core/pages.h"
#include "core/verbs/verbs.h"
#include "libio/loans.h"
#include "libio/report.h"
#include "lwfs/client/dial.h"

#define STRANGERS 32
#define LOOKAHEADS_SIZE (READERS_PER_MOUNT * sizeof(struct lookahead))
#define UNREACHABLE_PAUSE NS_PER_SECOND

/* How root shows from inside a user namespace. */
#define OVERFLOW_UID 65534

static pthread_mutex_t meeting = PTHREAD_MUTEX_INITIALIZER;
static struct mount *_Atomic mounts[MOUNTS_MAX];
static _Atomic dev_t devices[MOUNTS_MAX]; /* of each mount; 0 once it is gone */

/* The devices that were last found to be something else. */
static _Atomic dev_t strangers[STRANGERS];

static char job[JOB_NAME_SIZE];
static bool declines_loans;

void mounts_start(void)
{
	const char *name = getenv("SPILLWAY_JOB");

	if (!name || !*name)
		name = getenv("SLURM_JOB_ID") ?: "";
	memcpy(job, name, strnlen(name, sizeof(job) - 1));
	declines_loans = loans_are_declined();
}

struct mount *mount_numbered(unsigned number)
{
	return number < MOUNTS_MAX ? mounts[number] : NULL;
}

static void hang_up(struct mount *mount)
{
	if (guest_still_owns(mount->control, mount->control_cookie))
		close(mount->control);
	mount->control_cookie = 0;
}

/* Anyone can mount something with a door, and must not be sent another user's data. */
static bool is_trusted(int control)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return getsockopt(control, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
	       (peer.uid == 0 || peer.uid == geteuid() || peer.uid == OVERFLOW_UID);
}

static int connect_control(struct mount *mount)
{
	struct address address;

	if (guest_still_owns(mount->control, mount->control_cookie))
		return 0;
	if (!credential_is_own(&mount->credential, geteuid(), getegid()))
		return -ENOTCONN;

	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	mount->control = fd < 0 ? -1 : guest_adopt(fd, &mount->control_cookie);
	door_address(mount->door.mount, &address);
	if (connect(mount->control, (struct sockaddr *)&address.socket, address.length) < 0 ||
	    !is_trusted(mount->control))
		return -ENOTCONN;
	return 0;
}

/* `*fd` goes along unless it is -1, and is replaced by the descriptor that comes back, or -1. */
static int converse_with(struct mount *mount, struct control_request *request, int *fd,
			 void *answer, size_t size, struct waiter *waiter)
{
	int passed = take_fd(fd);
	int error = wait_for_mutex(&mount->control_mutex, waiter);

	if (error)
		return error;
	request->secret = mount->door.secret;
	error = connect_control(mount)
			?: control_send(mount->control, request, sizeof(*request), passed);
	error = error ?: wait_for_fd(mount->control, POLLIN, waiter);
	if (!error && !guest_still_owns(mount->control, mount->control_cookie))
		error = -ECONNABORTED;
	error = error ?: control_receive(mount->control, answer, size, fd);
	if (error)
		hang_up(mount);
	pthread_mutex_unlock(&mount->control_mutex);
	return error;
}

int mount_ask(struct mount *mount, struct control_request *request, int fd, uint64_t *answer,
	      struct waiter *waiter)
{
	return converse_with(mount, request, &fd, answer, sizeof(*answer), waiter);
}

static int ask_for_ticket(struct mount *mount, struct ticket *ticket, struct waiter *waiter)
{
	struct control_request request = {.kind = CONTROL_TICKET};
	AUTO_CLOSE int none = -1;

	return converse_with(mount, &request, &none, ticket, sizeof(*ticket), waiter);
}

static int fetch_ticket(struct client *client, struct ticket *ticket, struct waiter *waiter)
{
	return ask_for_ticket(container_of(client, struct mount, client), ticket, waiter);
}

static int fetch_lender_ticket(struct client *client, struct ticket *ticket, struct waiter *waiter)
{
	return ask_for_ticket(container_of(client, struct mount, lender), ticket, waiter);
}

static void meet_lender(struct mount *mount)
{
	if (!mount->welcome.lender.length || declines_loans)
		return;
	mount->lender_settings = (struct client_settings){
		.address = mount->welcome.lender,
		.export = mount->welcome.export,
		.guest = true,
		.get_ticket = fetch_lender_ticket,
	};
	memcpy(mount->lender_settings.node, mount->welcome.node, NODE_NAME_SIZE - 1);
	client_init(&mount->lender, &mount->lender_settings, job);
}

/* The mount does the work then, but what keeps this process from verbs is for its user to mend. */
static void complain(const char *cause)
{
	static atomic_bool has_complained;
	static const char start[] = "libio: going through the mount, since ";
	struct iovec parts[] = {
		{(void *)start, strlen(start)}, {(void *)cause, strlen(cause)}, {"\n", 1}};

	if (!atomic_exchange(&has_complained, true))
		KERNEL(writev, STDERR_FILENO, parts, ARRAY_SIZE(parts));
}

static void note_connection(const struct channel *channel, int error)
{
	struct mount *mount = container_of(channel->client, struct mount, client);
	unsigned server = client_pick(channel->client);
	const struct server_view *view =
		server == NO_SERVER ? NULL : &mount->board->servers.views[server];
	bool is_up = view && view->state == SERVER_UP;

	/* A server that drops only our packets is dear to try. */
	bool is_dear = error == -ETIMEDOUT && is_up;

	/* Verbs are not to blame for a server that is down, or a mount that is gone. */
	bool lacks_verbs = is_up ? view->address.transport == TRANSPORT_VERBS && error != -ENOTCONN
				 : error != VERBS_NO_ANSWER && verbs_explain(error);

	if (lacks_verbs && why_not_verbs(error))
		complain(why_not_verbs(error));
	if (error)
		mount->unreachable_until = clock_now() + UNREACHABLE_PAUSE * (is_dear ? 60 : 1);
}

bool mount_reaches_server(struct mount *mount)
{
	if (mount->unreachable_until && mount->unreachable_until < clock_now())
		mount->unreachable_until = 0;
	return !mount->unreachable_until;
}

int after_failure(int error)
{
	if (error == -EINTR)
		return error;
	if (error == -ECANCELED)
		return fall_back(FALLBACK_CONTENDED);
	return fall_back(error == -ENOTCONN ? FALLBACK_SERVER_UNREACHABLE : FALLBACK_SERVER_ERROR);
}

static void mount_free(struct mount *mount)
{
	hang_up(mount);
	client_destroy(&mount->client);
	stages_free(mount);
	loans_forget(mount);
	for (size_t i = 0; i < ARRAY_SIZE(mount->files); i++)
		pages_free(mount->files[i], FILES_PER_CHUNK * sizeof(struct file));
	pages_free(mount->lookaheads, LOOKAHEADS_SIZE);
	pages_free((void *)mount->board, sizeof(*mount->board));
	pages_free(mount, sizeof(*mount));
}

void mounts_forget(void)
{
	meeting = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	for (size_t i = 0; i < MOUNTS_MAX && mounts[i]; i++) {
		mount_free(mounts[i]);
		mounts[i] = NULL;
		devices[i] = 0;
	}
}

static int greet(struct mount *mount, dev_t device, struct waiter *waiter)
{
	struct control_request request = {.kind = CONTROL_HELLO};
	struct welcome *welcome = &mount->welcome;
	AUTO_CLOSE int board = -1;
	int error = credential_of_self(&mount->credential);

	memcpy(request.name, job, strnlen(job, JOB_NAME_SIZE - 1));
	error = error ?: converse_with(mount, &request, &board, welcome, sizeof(*welcome), waiter);
	if (error || welcome->device != device) /* as under an overlay */
		return error ?: -EXDEV;

	void *mapped = mmap(NULL, sizeof(struct board), PROT_READ, MAP_SHARED, board, 0);

	mount->board = mapped == MAP_FAILED ? NULL : mapped;
	mount->lookaheads = pages_alloc(LOOKAHEADS_SIZE);
	mount->shares_our_users = welcome->user_namespace == own_user_namespace();
	mount->settings = (struct client_settings){
		.servers = mount->board ? (struct servers *)&mount->board->servers : NULL,
		.export = welcome->export,
		.guest = true,
		.get_ticket = fetch_ticket,
		.on_connect = note_connection,
	};
	memcpy(mount->settings.node, welcome->node, NODE_NAME_SIZE - 1);
	client_init(&mount->client, &mount->settings, job);
	mount->client.home = welcome->home;
	meet_lender(mount);
	spin_set_limit(welcome->spin_ns);
	return mount->board && mount->lookaheads ? 0 : -ENOMEM;
}

static int read_door(int fd, struct door *door)
{
	long size = KERNEL(fgetxattr, fd, DOOR_XATTR, door, sizeof(*door));

	if (size == -EBADF) /* O_PATH */
		size = KERNEL(getxattr, fd_link(fd).text, DOOR_XATTR, door, sizeof(*door));
	return size == sizeof(*door) && door->version == BYPASS_VERSION ? 0 : -ENOTTY;
}

int mount_identify(struct mount *mount, int fd, struct file_id *id)
{
	struct door door;

	if (read_door(fd, &door) || door.mount != mount->door.mount) {
		mount_disown(mount);
		return -ESTALE;
	}
	*id = door.file;
	return 0;
}

void mount_disown(struct mount *mount)
{
	devices[mount->number] = 0;
}

static struct mount *find_known(dev_t device)
{
	for (size_t i = 0; i < MOUNTS_MAX && mounts[i]; i++)
		if (devices[i] == device)
			return mounts[i];
	return NULL;
}

/* The caller holds `meeting`. */
static struct mount *add_mount(const struct door *door, dev_t device, struct waiter *waiter)
{
	unsigned number = 0;

	while (mount_numbered(number) && mounts[number]->door.mount != door->mount)
		number++;
	if (number == MOUNTS_MAX)
		return NULL;
	if (!mounts[number]) {
		struct mount *mount = pages_alloc(sizeof(*mount));

		if (!mount)
			return NULL;
		mount->number = number;
		mount->door = *door;
		if (greet(mount, device, waiter)) {
			mount_free(mount);
			return NULL;
		}
		mounts[number] = mount;
	}
	devices[number] = mounts[number]->welcome.device;
	return find_known(device);
}

/* FUSE has no block device, so most local files are told apart at once. */
bool mount_may_hold(const struct statx *status)
{
	return status->stx_dev_major == 0 &&
	       strangers[status->stx_dev_minor % STRANGERS] != device_of(status);
}

bool mount_knows_us(const struct statx *status)
{
	const struct mount *mount = find_known(device_of(status));

	return mount && mount->welcome.knows_process;
}

struct mount *mount_of(struct call *call, int fd, const struct statx *status)
{
	struct mount *mount = find_known(device_of(status));
	struct door door;

	if (mount || !mount_may_hold(status))
		return mount;
	if (read_door(fd, &door)) {
		strangers[status->stx_dev_minor % STRANGERS] = device_of(status);
		return NULL;
	}
	if (wait_for_mutex(&meeting, &call->waiter))
		return NULL;
	mount = add_mount(&door, device_of(status), &call->waiter);
	pthread_mutex_unlock(&meeting);
	if (!mount)
		fall_back(FALLBACK_SERVER_UNREACHABLE);
	return mount;
}
