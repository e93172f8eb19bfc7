/* lwfsd: the command line, the config, and the signals. */
#include <errno.h>
#include <sodium.h>
#include <sys/stat.h>

#include "core/setup/command.h"
#include "core/setup/config.h"
#include "core/setup/daemon.h"
#include "core/setup/keyfile.h"
#include "core/setup/resolve.h"
#include "lwfs/server/posix/posix.h"
#include "lwfs/server/server.h"

static const char help[] =
	"Usage: lwfsd [OPTION]...\n"
	"Serve a directory of the global file system to LWFS mounts and to LIBIO.\n"
	"\n"
	"  -c, --config FILE    the config; else $SPILLWAY_CONF, else /etc/spillway.conf\n"
	"      --index N        be server N of [lwfs] servers; else the one with this host's name\n"
	"      --pid-file FILE  instead of lwfsd-N.pid in run_dir\n"
	"      --check          test the config, the key and the export, and exit\n"
	"      --help           print this\n"
	"      --version        print the version\n"
	"\n"
	"It stays in the foreground. SIGHUP reloads the config; SIGTERM stops it.\n";

struct lwfsd {
	const char *config_path;
	const char *pid_file;
	long index;
	bool check_only;

	struct config config;
	struct server_settings settings;
	struct address address;
	struct backend *backend;
	struct server *server;
	struct problem problem;
};

/* Returns an exit status, or -1 to go on. */
static int read_arguments(int argc, char **argv, struct lwfsd *self)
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
	char *end;

	for (int option; (option = getopt_long(argc, argv, ":c:h", options, NULL)) != -1;) {
		switch (option) {
		case 'c':
			self->config_path = optarg;
			break;
		case 'i':
			self->index = strtol(optarg, &end, 10);
			if (end == optarg || *end || self->index < 0)
				return command_bad_usage(
					"lwfsd", "--index takes a number, not \"%s\"", optarg);
			break;
		case 'p':
			self->pid_file = optarg;
			break;
		case 'k':
			self->check_only = true;
			break;
		case 'h':
			return command_help(help);
		case 'V':
			return command_version("lwfsd");
		default:
			return command_bad_option("lwfsd", option, argv, options);
		}
	}
	if (optind < argc)
		return command_bad_usage("lwfsd", "unexpected argument \"%s\"", argv[optind]);
	return -1;
}

static bool names_this_host(const char *name)
{
	char own[HOST_NAME_SIZE] = "";

	gethostname(own, sizeof(own) - 1);

	size_t length = strcspn(own, ".");

	return strcspn(name, ".") == length && strncasecmp(name, own, length) == 0;
}

static int find_own_index(struct lwfsd *self)
{
	const struct hostlist *servers = &self->config.lwfs.servers;
	size_t matches = 0;

	if (self->index >= (long)servers->count)
		return problem_set(&self->problem, -EINVAL,
				   "%s lists %zu servers in [lwfs], counted from 0; there is no "
				   "--index %ld",
				   self->config.path, servers->count, self->index);
	if (self->index >= 0)
		return 0;
	for (size_t i = 0; i < servers->count; i++) {
		if (servers->count == 1 || names_this_host(servers->hosts[i].name)) {
			self->index = (long)i;
			matches++;
		}
	}
	if (matches == 1)
		return 0;
	return problem_set(&self->problem, -EINVAL,
			   "%s: %s of [lwfs] servers has this host's name; give --index",
			   self->config.path, matches ? "more than one" : "none");
}

static void apply(const struct config *config, struct server_settings *settings)
{
	settings->root_squash = config->lwfs.root_squash;
	settings->lease = config->cluster.lease;
	settings->threads = config->lwfs.threads;
	log_set_level(config->cluster.log_level);
	spin_set_limit(config->cluster.spin_us * NS_PER_US);
}

/* All that can be tested without listening. */
static int prepare(struct lwfsd *self)
{
	const struct config *config = &self->config;

	if (!config->lwfs.export || !config->lwfs.servers.count)
		return problem_set(&self->problem, -EINVAL, "%s: [lwfs] has no \"%s\"; add it",
				   config->path, config->lwfs.export ? "servers" : "export");
	if (config->cluster.transport == TRANSPORT_VERBS)
		return problem_set(&self->problem, -EINVAL,
				   "%s: this build has no verbs transport; set transport = tcp",
				   config->path);
	if (find_own_index(self) ||
	    keyfile_load(config->cluster.key, &self->settings.key, &self->problem))
		return -EINVAL;
	self->settings.export = config->lwfs.export;
	apply(config, &self->settings);

	const struct lwfs_server_config *own = &config->lwfs.server[self->index];
	int error = posix_backend_open(own->path, &self->settings.key, daemon_raise_file_limit(),
				       &self->backend);

	if (error)
		return problem_set(&self->problem, error,
				   "can't export %s: %s; check [lwfs] export in %s", own->path,
				   strerror(-error), config->path);
	return host_resolve(&own->listen, &self->address, &self->problem);
}

struct own_path {
	char text[PATH_MAX];
};

static struct own_path own_path(const struct lwfsd *self, const char *directory, const char *suffix)
{
	struct own_path path;

	snprintf(path.text, sizeof(path.text), "%s/lwfsd-%ld.%s", directory, self->index, suffix);
	return path;
}

static int open_log(struct lwfsd *self)
{
	const char *directory = self->config.cluster.log_dir;

	return directory ? log_to_file(own_path(self, directory, "log").text, &self->problem) : 0;
}

/* Local users get tickets here. The server is of use without it. */
static void listen_locally(struct lwfsd *self)
{
	struct own_path path = own_path(self, self->config.cluster.run_dir, "sock");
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

static int start(struct lwfsd *self)
{
	const char *run_dir = self->config.cluster.run_dir;
	struct host_label label = host_label(&self->config.lwfs.server[self->index].listen);
	struct own_path pid_file = own_path(self, run_dir, "pid");

	mkdir(run_dir, 0755);

	int error = daemon_hold_pid_file(self->pid_file ?: pid_file.text, &self->problem);

	if (error)
		return error;
	error = server_start(&self->settings, self->backend, &self->server);
	if (error)
		return problem_set(&self->problem, error, "can't start: %s", strerror(-error));
	error = server_listen(self->server, &self->address);
	if (error)
		return problem_set(&self->problem, error,
				   "can't listen on %s: %s; check [lwfs] servers in %s", label.text,
				   strerror(-error), self->config.path);
	error = open_log(self);
	if (error)
		return error;
	listen_locally(self);
	log_info("serving %s on %s", self->settings.export, label.text);
	daemon_notify("READY=1");
	return 0;
}

static void reload(struct lwfsd *self)
{
	struct config fresh;

	if (open_log(self) || config_load(self->config.path, false, &fresh, &self->problem)) {
		log_error("%s; the settings stay as they were", self->problem.text);
		return;
	}
	apply(&fresh, &self->settings);
	server_reconfigure(self->server, &self->settings);
	config_free(&fresh);
	log_info("reloaded root_squash, lease, log_level and spin_us; other keys need a restart");
}

static int serve(struct lwfsd *self)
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

	int error = start(self);

	for (int got = 0; !error && got != SIGINT && got != SIGTERM;) {
		got = sigtimedwait(&awaited, NULL, &period);
		if (got == SIGHUP)
			reload(self);
		server_tidy(self->server);
	}
	if (!error) {
		daemon_notify("STOPPING=1");
		unlink(own_path(self, self->config.cluster.run_dir, "sock").text);
	}
	if (self->server && server_stop(self->server)) {
		log_error("stopping, though a request is stuck in %s", self->settings.export);
		_exit(EXIT_FAILURE);
	}
	return error;
}

int main(int argc, char **argv)
{
	struct lwfsd self = {.index = -1};

	log_start("lwfsd");

	int status = read_arguments(argc, argv, &self);

	if (status >= 0)
		return status;
	if (sodium_init() < 0 || config_load(self.config_path, false, &self.config, &self.problem))
		return command_fail(&self.problem);

	int error = prepare(&self);

	if (!error && self.check_only)
		printf("%s is good for lwfsd-%ld\n", self.config.path, self.index);
	else if (!error)
		error = serve(&self);
	if (self.backend)
		posix_backend_close(self.backend);
	config_free(&self.config);
	return error ? command_fail(&self.problem) : command_finish(EXIT_SUCCESS);
}
