#include "lwfs/server/program.h"

#include <errno.h>
#include <sodium.h>
#include <sys/stat.h>

#include "core/setup/command.h"
#include "core/setup/daemon.h"
#include "core/setup/resolve.h"
#include "core/verbs/verbs.h"
#include "lwfs/server/monitor/monitor.h"
#include "lwfs/server/peers.h"
#include "lwfs/server/server.h"
#include "lwfs/server/sharing/sharing.h"

struct daemon {
	const struct server_program *program;
	struct server_role role;
	struct config reloaded; /* for a server that starts anew; it has no path before a reload */
	struct server_settings settings;
	struct host listen;
	struct address address;
	struct backend *backend;
	struct server *server;
	struct problem problem;
};

static void apply(struct daemon *self, const struct config *config)
{
	const struct service_config *service = self->program->service(config);

	self->settings.root_squash = service->root_squash;
	self->settings.lease = config->cluster.lease;
	self->settings.threads = service->threads;
	log_set_level(config->cluster.log_level);
	spin_set_limit(config->cluster.spin_us * NS_PER_US);
}

/* What needs a server to apply to. */
static int restrict_by(struct daemon *self, const struct config *config)
{
	struct limit_settings limits;
	int error = limit_settings_load(self->program->service(config), &limits, &self->problem);

	if (error)
		return error;
	server_limit(self->server, &limits);
	if (self->program->configure)
		self->program->configure(self->backend, config);
	return 0;
}

/* What both a check and a start need. It leaves the back end alone. */
static int prepare(struct daemon *self)
{
	const struct server_program *program = self->program;
	const struct config *config = &self->role.config;
	const struct service_config *service = program->service(config);

	self->settings.export = program->export(config);
	if (!self->settings.export || !service->servers.count)
		return problem_set(&self->problem, -EINVAL, "%s: [%s] has no \"%s\"; add it",
				   config->path, program->section,
				   self->settings.export ? "servers" : program->served);
	if (role_settle(&self->role, &service->servers, &self->problem))
		return -EINVAL;
	self->settings.key = self->role.key;
	self->settings.has_munge = config->cluster.munge;
	self->settings.munge_socket = config->cluster.munge_socket;
	self->listen = service->server[self->role.index].listen;
	apply(self, config);
	return host_resolve(&self->listen, &self->address, &self->problem);
}

/* Local users get tickets here. The server is of use without it. */
static void listen_locally(struct daemon *self)
{
	struct path path = role_socket_path(&self->role);
	struct address address;
	int error = address_of_path(path.text, &address);

	unlink(path.text);
	if (!error)
		error = server_listen(self->server, &address);
	if (!error && chmod(path.text, 0666) < 0)
		error = -errno;
	if (error)
		log_warning("can't listen on %s: %s", path.text, strerror(-error));
}

static int explain_verbs(struct daemon *self, int error)
{
	return problem_set(&self->problem, error, "can't listen on %s by verbs: %s",
			   host_label(&self->listen).text, verbs_explain(error));
}

static int start(struct daemon *self)
{
	struct host_label label = host_label(&self->listen);
	int error = self->program->open(&self->role, &self->backend, &self->problem);

	if (error)
		return error;
	if (self->program->export_of)
		self->settings.export = self->program->export_of(self->backend);
	error = sharing_open(&self->role, self->program->service(&self->role.config), self->backend,
			     &self->settings.sharing, &self->problem);
	if (error)
		return error;
	error = server_start(&self->settings, self->backend, &self->server);
	if (error)
		return problem_set(&self->problem, error, "can't start: %s", strerror(-error));
	error = monitor_start(self->server, &self->role, &self->problem);
	error = error
			?: restrict_by(self,
				       self->reloaded.path ? &self->reloaded : &self->role.config);
	if (error)
		return error;
	error = server_listen(self->server, &self->address);
	if (verbs_explain(error))
		return explain_verbs(self, error);
	if (error)
		return problem_set(&self->problem, error,
				   "can't listen on %s: %s; check [%s] servers in %s", label.text,
				   strerror(-error), self->program->section,
				   self->role.config.path);
	error = role_open_log(&self->role, &self->problem)
			?: sharing_start(self->settings.sharing, &self->problem);
	if (error)
		return error;
	monitor_export(self->server, &self->role, self->program->service(&self->role.config));
	listen_locally(self);
	log_info("serving %s on %s", self->settings.export, label.text);
	daemon_notify("READY=1");
	return 0;
}

static void reload(struct daemon *self)
{
	struct config fresh;

	if (role_open_log(&self->role, &self->problem) ||
	    config_load(self->role.config.path, false, &fresh, &self->problem)) {
		log_error("%s; the settings stay as they were", self->problem.text);
		return;
	}
	apply(self, &fresh);
	server_reconfigure(self->server, &self->settings);
	config_free(&self->reloaded);
	self->reloaded = fresh;
	if (restrict_by(self, &fresh))
		log_error("%s; the rules of access stay as they were", self->problem.text);
	else
		log_info("reloaded root_squash, allow, read_only, the limits per user, lease, "
			 "log_level and spin_us; other keys need a restart");
}

static void stop(struct daemon *self)
{
	if (self->settings.sharing)
		sharing_stop(self->settings.sharing);
	if (self->program->interrupt)
		self->program->interrupt(self->backend);
	if (self->server && server_stop(self->server)) {
		log_error("stopping, though a request is stuck in %s", self->settings.export);
		_exit(EXIT_FAILURE);
	}
	if (self->settings.sharing)
		sharing_close(self->settings.sharing);
	self->settings.sharing = NULL;
	self->program->close(self->backend);
	self->backend = NULL;
	self->server = NULL;
}

static int serve(struct daemon *self)
{
	const struct timespec period = {.tv_nsec = SERVER_TIDY_PERIOD};
	sigset_t awaited = daemon_block_signals();

	daemon_raise_file_limit();
	self->settings.number = (unsigned)self->role.index;
	self->settings.peers =
		peers_create(&self->role.config, self->program->service(&self->role.config),
			     self->settings.number);
	if (!self->settings.peers)
		return problem_set(&self->problem, -ENOMEM, "out of memory");

	int error = role_hold_pid_file(&self->role, &self->problem) ?: start(self);

	for (int got = 0; !error && got != SIGINT && got != SIGTERM;) {
		got = sigtimedwait(&awaited, NULL, &period);
		if (got == SIGHUP)
			reload(self);
		server_tidy(self->server);
		if (self->program->is_outdated && self->program->is_outdated(self->backend)) {
			stop(self);
			error = start(self);
		}
	}
	if (!error) {
		daemon_notify("STOPPING=1");
		unlink(role_socket_path(&self->role).text);
	}
	if (self->backend)
		stop(self);
	peers_free(self->settings.peers);
	return error;
}

static int check(struct daemon *self)
{
	int lack = self->address.transport == TRANSPORT_VERBS ? verbs_prepare(false) : 0;

	if (lack)
		return explain_verbs(self, lack);

	int error = self->program->check(&self->role, &self->problem)
			    ?: sharing_check(&self->role, &self->problem);

	if (!error)
		role_print_approval(&self->role);
	return error;
}

int server_program_run(const struct server_program *program, int argc, char **argv)
{
	struct daemon self = {
		.program = program,
		.role.kind = {program->name, program->section, program->summary, program->served},
	};

	log_start(program->name);

	int status = role_read_arguments(&self.role, argc, argv);

	if (status >= 0)
		return status;
	if (sodium_init() < 0 ||
	    config_load(self.role.config_path, false, &self.role.config, &self.problem))
		return command_fail(&self.problem);

	int error = prepare(&self) ?: self.role.check_only ? check(&self) : serve(&self);

	config_free(&self.reloaded);
	config_free(&self.role.config);
	return error ? command_fail(&self.problem) : command_finish(EXIT_SUCCESS);
}
