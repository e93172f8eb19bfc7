/*
 * open-iscsi knows one address for a session, and goes back to it whenever the connection breaks.
 * So it is given a port of this process, which redirects each login to the first server that has
 * the image. That moves a session between servers with no multipath layer.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "core/setup/log.h"
#include "rofs/client.h"
#include "rofs/iscsi/target.h"
#include "rofs/node/initiator.h"
#include "rofs/node/tools.h"

#define PROBE_PATIENCE (2 * NS_PER_SECOND)
#define DISK_PATIENCE (30 * NS_PER_SECOND)
#define ISCSID_SOCKET "@ISCSIADM_ABSTRACT_NAMESPACE"

struct kernel_source {
	struct source source;
	struct plan *plan;
	int listener;
	unsigned port;
	pthread_t thread;
	bool has_thread, has_record;
	atomic_size_t server;

	/* The last to close a disk waits for its reads, which only the logout may end. */
	int disk;
};

static struct kernel_source *own(struct source *source)
{
	return container_of(source, struct kernel_source, source);
}

bool kernel_initiator_is_here(void)
{
	struct waiter waiter = waiter_for(PROBE_PATIENCE);
	struct address address;
	struct link *link;

	if (geteuid() != 0 || access("/sys/class/iscsi_transport/tcp", F_OK) ||
	    address_of_path(ISCSID_SOCKET, &address) ||
	    link_connect(&address, false, &waiter, &link))
		return false;
	link->ops->close(link);
	return true;
}

static bool choose_server(struct kernel_source *self, struct host_label *portal)
{
	const struct plan *plan = self->plan;
	const struct hostlist *servers = &plan->config->rofs.service.servers;

	for (size_t i = 0; i < servers->count; i++) {
		size_t server = (plan->home + i) % servers->count;
		json_t *probe = json_pack("{s:s, s:s}", "op", "probe", "id", plan->access.image.id);

		if (client_ask(&servers->hosts[server], probe, PROBE_PATIENCE, NULL, NULL) ||
		    portal_of(&servers->hosts[server], portal, NULL))
			continue;
		if (atomic_exchange(&self->server, server) != server)
			log_info("%s goes on with %s", plan->mount.point.text, portal->text);
		return true;
	}
	return false;
}

static void *redirect(void *context)
{
	struct kernel_source *self = context;
	struct host_label portal;

	for (;;) {
		AUTO_CLOSE int caller = accept4(self->listener, NULL, NULL, SOCK_CLOEXEC);

		if (caller >= 0)
			target_redirect(caller, choose_server(self, &portal) ? portal.text : NULL);
		else if (errno == EINVAL) /* it has been shut down */
			return NULL;
	}
}

static int start_redirecting(struct kernel_source *self, struct problem *problem)
{
	struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof(address);

	self->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (bind(self->listener, (struct sockaddr *)&address, size) || listen(self->listener, 8) ||
	    getsockname(self->listener, (struct sockaddr *)&address, &size))
		return problem_set(problem, -errno, "cannot listen on loopback: %m");
	self->port = ntohs(address.sin_port);
	self->has_thread = !pthread_create(&self->thread, NULL, redirect, self);
	return self->has_thread ? 0 : problem_set(problem, -EAGAIN, "cannot start a thread");
}

static bool find_one(const char *pattern, struct path *found)
{
	glob_t matches;
	bool is_found = !glob(pattern, GLOB_BRACE, NULL, &matches);

	if (is_found)
		*found = path_format("%s", matches.gl_pathv[0]);
	globfree(&matches);
	return is_found;
}

/* Later lines prevail. On iscsiadm's command line, any user could read the secret. */
static int amend_record(const struct kernel_source *self, struct problem *problem)
{
	const struct plan *plan = self->plan;
	struct path record = path_format("{/etc,/var/lib}/iscsi/nodes/%s/127.0.0.1,%u,1/default",
					 plan->mount.target.text, self->port);
	AUTO_CLOSE int file = find_one(record.text, &record)
				      ? open(record.text, O_WRONLY | O_APPEND | O_CLOEXEC)
				      : -1;

	if (file < 0 || fchmod(file, 0600) ||
	    dprintf(file,
		    "node.startup = manual\n"
		    "node.session.scan = auto\n"
		    "node.session.timeo.replacement_timeout = %u\n"
		    "node.session.initial_login_retry_max = 1\n"
		    "node.session.auth.authmethod = %s\n",
		    plan->config->rofs.patience, plan->access.user[0] ? "CHAP" : "None") < 0 ||
	    (plan->access.user[0] &&
	     dprintf(file, "node.session.auth.username = %s\nnode.session.auth.password = %s\n",
		     plan->access.user, plan->access.secret) < 0))
		return problem_set(problem, -EIO, "cannot write open-iscsi's record %s",
				   record.text);
	return 0;
}

static bool reads_as(const char *directory, const char *pattern, const char *value)
{
	struct path path;
	char text[256] = "";
	AUTO_CLOSE int file = find_one(path_format("%s/%s", directory, pattern).text, &path)
				      ? open(path.text, O_RDONLY | O_CLOEXEC)
				      : -1;

	return file >= 0 && read(file, text, sizeof(text) - 1) > 0 &&
	       !strcmp(text, path_format("%s\n", value).text);
}

static bool open_disk(struct kernel_source *self)
{
	struct path port = path_format("%u", self->port), disk;
	glob_t sessions;

	glob("/sys/class/iscsi_session/session*", 0, NULL, &sessions);
	for (size_t i = 0; self->disk < 0 && i < sessions.gl_pathc; i++) {
		const char *session = sessions.gl_pathv[i];

		if (!reads_as(session, "targetname", self->plan->mount.target.text) ||
		    !reads_as(session, "device/connection*/iscsi_connection/*/persistent_port",
			      port.text) ||
		    !find_one(path_format("%s/device/target*/*/block/*", session).text, &disk))
			continue;
		self->source.path = path_format("/dev%s", strrchr(disk.text, '/'));
		self->disk = open(self->source.path.text, O_RDONLY | O_CLOEXEC);
	}
	globfree(&sessions);
	return self->disk >= 0;
}

static struct path disk_setting(const struct source *source, const char *name)
{
	return path_format("/sys/class/block%s/%s", strrchr(source->path.text, '/'), name);
}

static int await_disk(struct kernel_source *self, struct problem *problem)
{
	for (uint64_t deadline = clock_now() + DISK_PATIENCE; !open_disk(self);
	     clock_sleep(10 * NS_PER_MS))
		if (clock_now() > deadline)
			return problem_set(problem, -ETIMEDOUT,
					   "no disk appeared for %s; see dmesg",
					   self->plan->mount.target.text);
	AUTO_CLOSE int file =
		open(disk_setting(&self->source, "queue/read_ahead_kb").text, O_WRONLY | O_CLOEXEC);

	if (file >= 0)
		dprintf(file, "%zu", (size_t)self->plan->config->rofs.service.read_ahead / KIB);
	return 0;
}

static void hide(struct source *source UNUSED)
{
}

static void report(struct source *source, json_t *into)
{
	const struct hostlist *servers = &own(source)->plan->config->rofs.service.servers;
	AUTO_CLOSE int file = open(disk_setting(source, "stat").text, O_RDONLY | O_CLOEXEC);
	json_int_t fields[3] = {0}; /* reads, merges, sectors */
	char text[256] = "", *at = text;

	if (file >= 0 && read(file, text, sizeof(text) - 1) > 0)
		for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
			fields[i] = strtoll(at, &at, 10);
	json_object_update_new(into,
			       json_pack("{s:s, s:s, s:I, s:I}", "initiator", "kernel", "server",
					 host_label(&servers->hosts[own(source)->server]).text,
					 "requests", fields[0], "read_bytes", fields[2] * 512));
}

static void close_source(struct source *source)
{
	struct kernel_source *self = own(source);
	struct mount *mount = &self->plan->mount;
	struct problem problem;

	if (self->has_record && iscsiadm_forget(mount->target.text, mount->portal, &problem))
		log_error("cannot log out of %s: %s", mount->target.text, problem.text);
	mount->target.text[0] = '\0';
	close_at_exit(&self->disk);
	shutdown(self->listener, SHUT_RDWR);
	if (self->has_thread)
		pthread_join(self->thread, NULL);
	close_at_exit(&self->listener);
	free(self);
}

int kernel_source_open(struct plan *plan, struct source **source, struct problem *problem)
{
	struct kernel_source *self = malloc(sizeof(*self));
	struct mount *mount = &plan->mount;

	if (!self)
		return problem_set(problem, -ENOMEM, "out of memory");
	*self = (struct kernel_source){
		.source = {.ended = -1, hide, report, close_source},
		.plan = plan,
		.server = plan->home,
		.disk = -1,
	};

	int error = start_redirecting(self, problem);

	mount->target = image_target_name(&plan->access.image);
	snprintf(mount->portal, sizeof(mount->portal), "127.0.0.1:%u,1", self->port);
	error = error ?: mount_write_note(mount, problem);
	error = error ?: iscsiadm(mount->target.text, mount->portal, "-o", "new", problem);
	self->has_record = !error;
	error = error ?: amend_record(self, problem);
	error = error ?: iscsiadm(mount->target.text, mount->portal, "--login", NULL, problem);
	error = error ?: await_disk(self, problem);
	if (error)
		close_source(&self->source);
	else
		*source = &self->source;
	return error;
}
