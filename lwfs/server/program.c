#include "lwfs/server/program.h"

#include <errno.h>
#include <sodium.h>
#include <sys/stat.h>

#include "core/setup/command.h"
#include "core/setup/daemon.h"
#include "core/setup/keyfile.h"
#include "core/setup/nearest.h"
#include "core/setup/resolve.h"
#include "lwfs/server/server.h"

struct daemon {
	const struct server_program *program;
	const char *config_path;
	const char *pid_file;
	bool check_only;

	struct server_role role;
	struct server_settings settings;
	struct host listen;
	struct address address;
	struct backend *backend;
	struct server *server;
	struct problem problem;
};

static int print_help(const struct server_program *program)
{
	printf("Usage: %s [OPTION]...\n"
	       "%s\n"
	       "\n"
	       "  -c, --config FILE    the config; else $SPILLWAY_CONF, else /etc/spillway.conf\n"
	       "      --index N        be server N of [%s] servers; else the one with this host's "
	       "name\n"
	       "      --pid-file FILE  instead of %s-N.pid in run_dir\n"
	       "      --check          test the config, the key and the %s, and exit\n"
	       "      --help           print this\n"
	       "      --version        print the version\n"
	       "\n"
	       "It stays in the foreground. SIGHUP reloads the config; SIGTERM stops it.\n",
	       program->name, program->summary, program->section, program->name, program->served);
	return command_finish(EXIT_SUCCESS);
}

/* Returns an exit status, or -1 to go on. */
static int read_arguments(int argc, char **argv, struct daemon *self)
{
	static const struct option options[] = {
		{"config", required_argument, NULL, 'c'},
		{"index", required_argument, NULL, 'i'},
		{"pid-file", required_argument, NULL, 'p'},
		{"check", no_argument, NULL, 'k'},
		{"help", no_argument, NULL, 'h'},
		{"version", no_argument, NULL, 'V'},
		{0},
	};
	const char *name = self->program->name;
	char *end;

	for (int option; (option = getopt_long(argc, argv, ":c:h", options, NULL)) != -1;) {
		switch (option) {
		case 'c':
			self->config_path = optarg;
			break;
		case 'i':
			self->role.index = strtol(optarg, &end, 10);
			if (end == optarg || *end || self->role.index < 0)
				return command_bad_usage(name, "--index takes a number, not \"%s\"",
							 optarg);
			break;
		case 'p':
			self->pid_file = optarg;
			break;
		case 'k':
			self->check_only = true;
			break;
		case 'h':
			return print_help(self->program);
		case 'V':
			return command_version(name);
		default:
			return command_bad_option(name, option, argv, options);
		}
	}
	if (optind < argc)
		return command_bad_usage(name, "unexpected argument \"%s\"", argv[optind]);
	return -1;
}

static int find_own_index(struct daemon *self, const struct hostlist *servers)
{
	const char *section = self->program->section;
	struct server_role *role = &self->role;
	size_t matches = 0;

	if (role->index >= (long)servers->count)
		return problem_set(&self->problem, -EINVAL,
				   "%s lists %zu servers in [%s], counted from 0; there is no "
				   "--index %ld",
				   role->config.path, servers->count, section, role->index);
	if (role->index >= 0)
		return 0;
	for (size_t i = 0; i < servers->count; i++) {
		if (servers->count == 1 || host_has_own_name(&servers->hosts[i])) {
			role->index = (long)i;
			matches++;
		}
	}
	if (matches == 1)
		return 0;
	return problem_set(&self->problem, -EINVAL,
			   "%s: %s of [%s] servers has this host's name; give --index",
			   role->config.path, matches ? "more than one" : "none", section);
}

static void apply(struct daemon *self, const struct config *config)
{
	const struct service_config *service = self->program->service(config);

	self->settings.root_squash = service->root_squash;
	self->settings.lease = config->cluster.lease;
	self->settings.threads = service->threads;
	log_set_level(config->cluster.log_level);
	spin_set_limit(config->cluster.spin_us * NS_PER_US);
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
	if (config->cluster.transport == TRANSPORT_VERBS)
		return problem_set(&self->problem, -EINVAL,
				   "%s: this build has no verbs transport; set transport = tcp",
				   config->path);
	if (find_own_index(self, &service->servers) ||
	    keyfile_load(config->cluster.key, &self->role.key, &self->problem))
		return -EINVAL;
	self->settings.key = self->role.key;
	self->listen = service->server[self->role.index].listen;
	apply(self, config);
	return host_resolve(&self->listen, &self->address, &self->problem);
}

struct own_path {
	char text[PATH_MAX];
};

static struct own_path own_path(const struct daemon *self, const char *directory,
				const char *suffix)
{
	struct own_path path;

	snprintf(path.text, sizeof(path.text), "%s/%s-%ld.%s", directory, self->program->name,
		 self->role.index, suffix);
	return path;
}

static int open_log(struct daemon *self)
{
	const char *directory = self->role.config.cluster.log_dir;

	return directory ? log_to_file(own_path(self, directory, "log").text, &self->problem) : 0;
}

/* Local users get tickets here. The server is of use without it. */
static void listen_locally(struct daemon *self)
{
	struct own_path path = own_path(self, self->role.config.cluster.run_dir, "sock");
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

static int hold_pid_file(struct daemon *self)
{
	const char *run_dir = self->role.config.cluster.run_dir;
	struct own_path pid_file = own_path(self, run_dir, "pid");

	mkdir(run_dir, 0755);
	return daemon_hold_pid_file(self->pid_file ?: pid_file.text, &self->problem);
}

static int start(struct daemon *self)
{
	struct host_label label = host_label(&self->listen);
	int error = self->program->open(&self->role, &self->backend, &self->problem);

	if (error)
		return error;
	if (self->program->export_of)
		self->settings.export = self->program->export_of(self->backend);
	error = server_start(&self->settings, self->backend, &self->server);
	if (error)
		return problem_set(&self->problem, error, "can't start: %s", strerror(-error));
	error = server_listen(self->server, &self->address);
	if (error)
		return problem_set(&self->problem, error,
				   "can't listen on %s: %s; check [%s] servers in %s", label.text,
				   strerror(-error), self->program->section,
				   self->role.config.path);
	error = open_log(self);
	if (error)
		return error;
	listen_locally(self);
	log_info("serving %s on %s", self->settings.export, label.text);
	daemon_notify("READY=1");
	return 0;
}

static void reload(struct daemon *self)
{
	struct config fresh;

	if (open_log(self) || config_load(self->role.config.path, false, &fresh, &self->problem)) {
		log_error("%s; the settings stay as they were", self->problem.text);
		return;
	}
	apply(self, &fresh);
	server_reconfigure(self->server, &self->settings);
	config_free(&fresh);
	log_info("reloaded root_squash, lease, log_level and spin_us; other keys need a restart");
}

static void stop(struct daemon *self)
{
	if (self->program->interrupt)
		self->program->interrupt(self->backend);
	if (self->server && server_stop(self->server)) {
		log_error("stopping, though a request is stuck in %s", self->settings.export);
		_exit(EXIT_FAILURE);
	}
	self->program->close(self->backend);
	self->backend = NULL;
	self->server = NULL;
}

static int serve(struct daemon *self)
{
	const struct timespec period = {.tv_nsec = SERVER_TIDY_PERIOD};
	sigset_t awaited;

	sigemptyset(&awaited);
	sigaddset(&awaited, SIGHUP);
	sigaddset(&awaited, SIGINT);
	sigaddset(&awaited, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &awaited, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	daemon_raise_file_limit();

	int error = hold_pid_file(self) ?: start(self);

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
		unlink(own_path(self, self->role.config.cluster.run_dir, "sock").text);
	}
	if (self->backend)
		stop(self);
	return error;
}

static int check(struct daemon *self)
{
	int error = self->program->check(&self->role, &self->problem);

	if (!error)
		printf("%s is good for %s-%ld\n", self->role.config.path, self->program->name,
		       self->role.index);
	return error;
}

int server_program_run(const struct server_program *program, int argc, char **argv)
{
	struct daemon self = {.program = program, .role.index = -1};

	log_start(program->name);

	int status = read_arguments(argc, argv, &self);

	if (status >= 0)
		return status;
	if (sodium_init() < 0 ||
	    config_load(self.config_path, false, &self.role.config, &self.problem))
		return command_fail(&self.problem);

	int error = prepare(&self) ?: self.check_only ? check(&self) : serve(&self);

	config_free(&self.role.config);
	return error ? command_fail(&self.problem) : command_finish(EXIT_SUCCESS);
}
