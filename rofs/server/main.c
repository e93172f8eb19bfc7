/* rofsd: its start, its signals and its end. */
#include <errno.h>
#include <poll.h>
#include <sodium.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include "core/setup/command.h"
#include "core/setup/daemon.h"
#include "core/setup/resolve.h"
#include "rofs/server/metrics.h"
#include "rofs/server/peers.h"

enum {
	SIGNALS,
	NETWORK,
	LOCAL,
	WATCHES
};

struct daemon {
	struct server_role role;
	struct server server;
	const struct server_config *own;
	struct address address;
	struct pollfd watches[WATCHES];
	struct exporter *exporter;
	struct problem problem;
};

static int apply(struct daemon *self, const struct config *config)
{
	const struct rofs_config *rofs = &config->rofs;
	struct policy policy = {
		.sources = path_format("%s", rofs->sources ?: config->lwfs.export ?: ""),
		.root_squash = rofs->service.root_squash,
		.builds = rofs->builds,
		.images_per_user = rofs->images_per_user,
		.space_per_user = rofs->space_per_user,
	};
	size_t room = sizeof(policy.allow_initiators);

	if ((size_t)snprintf(policy.allow_initiators, room, "%s", rofs->allow_initiators ?: "") >=
	    room)
		return problem_set(
			&self->problem, -EINVAL,
			"%s: allow_initiators in [rofs] has over %zu bytes; use patterns",
			config->path, room - 1);
	log_set_level(config->cluster.log_level);

	LOCKED(&self->server.lock);
	self->server.policy = policy;
	return 0;
}

static int restrict_by(struct daemon *self, const struct config *config)
{
	struct limit_settings limits;
	int error = limit_settings_load(rofs_service(config), &limits, &self->problem);

	if (!error)
		limits_configure(self->server.limits, &limits);
	return error;
}

static int prepare(struct daemon *self)
{
	const struct config *config = &self->role.config;
	const struct service_config *service = rofs_service(config);

	if (!service->servers.count) {
		problem_set(&self->problem, 0, "%s: [rofs] has no \"servers\"; add it",
			    config->path);
		return -EINVAL;
	}
	if (role_settle(&self->role, &service->servers, &self->problem))
		return -EINVAL;
	self->own = &service->server[self->role.index];
	if (!self->own->store)
		return problem_set(&self->problem, -EINVAL, "%s: [rofs] has no \"store\"; add it",
				   config->path);
	return apply(self, config)
		       ?: host_resolve(&self->own->listen, &self->address, &self->problem);
}

static int listen_at(const struct address *address, struct pollfd *watch)
{
	struct listener listener;
	int error = listener_open(address, &listener);

	if (!error)
		watch->fd = listener.fd;
	return error;
}

/* Local users get tickets here. The server is of use without it. */
static void listen_locally(struct daemon *self)
{
	struct path path = role_socket_path(&self->role);
	struct address address;

	unlink(path.text);

	int error =
		address_of_path(path.text, &address) ?: listen_at(&address, &self->watches[LOCAL]);

	if (error || chmod(path.text, 0666))
		log_warning("can't listen on %s: %s", path.text, strerror(-error ?: errno));
}

static int start(struct daemon *self)
{
	struct host_label label = host_label(&self->own->listen);
	struct server *server = &self->server;
	int error = role_hold_pid_file(&self->role, &self->problem)
			    ?: store_open(self->own->store, &server->store, &self->problem);

	if (error)
		return error;
	server->limits = limits_create();
	if (!server->limits)
		return problem_set(&self->problem, -ENOMEM, "out of memory");
	if (restrict_by(self, &self->role.config))
		return -EINVAL;
	error = listen_at(&self->address, &self->watches[NETWORK]);
	if (error)
		return problem_set(&self->problem, error,
				   "can't listen on %s: %s; check [rofs] servers in %s", label.text,
				   strerror(-error), self->role.config.path);
	if (role_open_log(&self->role, &self->problem))
		return -EINVAL;
	listen_locally(self);
	error = credential_of_self(&server->self) ?: server_spawn(server, peers_keep_up, NULL);
	if (error)
		return problem_set(&self->problem, error, "can't start: %s", strerror(-error));
	self->exporter = exporter_start(&self->role, rofs_service(&self->role.config),
					rofs_write_metrics, server);
	log_info("serving %s on %s", self->own->store, label.text);
	daemon_notify("READY=1");
	return 0;
}

static void reload(struct daemon *self)
{
	struct config fresh = {0};

	if (role_open_log(&self->role, &self->problem) ||
	    config_load(self->role.config.path, false, &fresh, &self->problem) ||
	    apply(self, &fresh) || restrict_by(self, &fresh))
		log_error("%s; the settings stay as they were", self->problem.text);
	else
		log_info("reloaded allow, allow_initiators, sources, root_squash, the limits and "
			 "log_level; other keys need a restart");
	config_free(&fresh);
}

static void serve_until_stopped(struct daemon *self)
{
	struct signalfd_siginfo got;
	uint64_t tidied_at = 0;

	for (;;) {
		if (poll(self->watches, WATCHES, -1) <= 0)
			continue;
		if (clock_now() > tidied_at + NS_PER_SECOND) {
			limits_tidy(self->server.limits);
			tidied_at = clock_now();
		}
		for (int i = NETWORK; i < WATCHES; i++)
			if (self->watches[i].revents)
				server_accept(&self->server, self->watches[i].fd);
		if (!self->watches[SIGNALS].revents ||
		    read(self->watches[SIGNALS].fd, &got, sizeof(got)) < 0)
			continue;
		if (got.ssi_signo != SIGHUP)
			return;
		reload(self);
	}
}

static int serve(struct daemon *self)
{
	sigset_t awaited = daemon_block_signals();

	daemon_raise_file_limit();
	spin_set_limit(0); /* the control protocol is in no such hurry */
	json_object_seed(0);
	for (int i = 0; i < WATCHES; i++)
		self->watches[i] = (struct pollfd){-1, POLLIN, 0};
	self->watches[SIGNALS].fd = signalfd(-1, &awaited, SFD_CLOEXEC);

	int error = start(self);

	if (!error) {
		serve_until_stopped(self);
		daemon_notify("STOPPING=1");
		unlink(role_socket_path(&self->role).text);
	}
	for (int i = 0; i < WATCHES; i++)
		close_at_exit(&self->watches[i].fd);
	exporter_stop(self->exporter);
	if (!server_stop(&self->server))
		_exit(EXIT_SUCCESS); /* the store is safe against an end at any moment */
	if (self->server.store)
		store_close(self->server.store);
	limits_free(self->server.limits);
	return error;
}

static int check(struct daemon *self)
{
	int error = store_check(self->own->store, &self->problem);

	if (!error)
		role_print_approval(&self->role);
	return error;
}

int main(int argc, char **argv)
{
	static struct daemon self = {
		.role.kind = {"rofsd", "rofs", "Keep ROFS images, and serve them by iSCSI.",
			      "store"},
		.server = {.role = &self.role,
			   .lock = PTHREAD_MUTEX_INITIALIZER,
			   .changed = PTHREAD_COND_INITIALIZER},
	};

	log_start(self.role.kind.name);

	int status = role_read_arguments(&self.role, argc, argv);

	if (status >= 0)
		return status;
	if (sodium_init() < 0 ||
	    config_load(self.role.config_path, false, &self.role.config, &self.problem))
		return command_fail(&self.problem);
	int error = prepare(&self);

	if (!error && self.own)
		error = self.role.check_only ? check(&self) : serve(&self);
	config_free(&self.role.config);
	return error ? command_fail(&self.problem) : command_finish(EXIT_SUCCESS);
}
