/* mount.lwfs: from the command line and the config to a mount that runs in the background. */
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <sys/wait.h>

#include "core/setup/command.h"
#include "core/setup/config.h"
#include "core/setup/daemon.h"
#include "core/setup/keyfile.h"
#include "lwfs/fuse/options.h"
#include "lwfs/fuse/probe.h"

#define COMMAND "mount.lwfs"

static const char help[] =
	"Usage: mount.lwfs [OPTION]... [SERVERS:/EXPORT DIRECTORY]\n"
	"Mount an LWFS export. With no operands, they come from [lwfs] in the config.\n"
	"\n"
	"  -c, --config FILE    the config; else $SPILLWAY_CONF, else /etc/spillway.conf\n"
	"  -o, --options LIST   consistency=close|strict, key=FILE, config=FILE, log_file=FILE,\n"
	"                       pid_file=FILE, and fstab's usual ro, nosuid, noexec, _netdev...\n"
	"      --pid-file FILE  write the mount's process id there\n"
	"      --log-file FILE  instead of mount-lwfs.log in log_dir, or syslog\n"
	"      --foreground     do not go into the background\n"
	"  -f                   check the server, the key and the export, and mount nothing\n"
	"  -s                   ignore unknown options\n"
	"      --help           print this\n"
	"      --version        print the version\n"
	"\n"
	"It returns when the mount is usable. End it with umount, or fusermount3 -u.\n";

struct mounter {
	struct mount_options options;
	struct config config;
	struct hostlist given_servers;
	char *source;
	char *point;
	char log_file[PATH_MAX];
	struct problem problem;
	struct mount mount;
};

static int take_source_from_config(struct mounter *self)
{
	const struct lwfs_config *lwfs = &self->config.lwfs;
	const char *missing = !lwfs->servers.count ? "servers"
			      : !lwfs->export	   ? "export"
			      : !lwfs->mount	   ? "mount"
						   : NULL;

	if (missing)
		return problem_set(
			&self->problem, -EINVAL,
			"%s: [lwfs] has no \"%s\"; add it, or give SERVERS:/EXPORT and a "
			"directory",
			self->config.path ?: CONFIG_DEFAULT_PATH, missing);
	self->mount.settings.export = lwfs->export;
	self->options.point = lwfs->mount;
	return 0;
}

static int take_source_from_operand(struct mounter *self)
{
	char *source = self->options.source;
	char *export = strstr(source, ":/");

	if (!export)
		return problem_set(&self->problem, -EINVAL,
				   "\"%s\" names no export; write it as SERVERS:/EXPORT", source);
	self->source = strdup(source);
	*export ++ = '\0';
	for (char *end = export + strlen(export) - 1; end > export && *end == '/'; end--)
		*end = '\0';
	self->mount.settings.export = export;
	return hostlist_parse(source, LWFS_DEFAULT_PORT, &self->given_servers, &self->problem);
}

static int choose_consistency(struct mounter *self)
{
	enum consistency consistency = self->config.lwfs.consistency;
	const char *given = self->options.consistency;

	if (given && (consistency_parse(given, &consistency) || consistency == CONSISTENCY_ASYNC))
		return problem_set(&self->problem, -EINVAL,
				   "LWFS has no consistency \"%s\"; use close or strict", given);
	self->mount.settings.strict = consistency == CONSISTENCY_STRICT;
	return 0;
}

static int find_point(struct mounter *self)
{
	struct stat status;

	self->point = realpath(self->options.point, NULL);
	if (!self->point || stat(self->point, &status) < 0)
		return problem_set(&self->problem, -errno, "can't mount on %s: %m; %s",
				   self->options.point,
				   errno == ENOTCONN ? "unmount the dead mount there"
						     : "give a directory that exists");
	if (!S_ISDIR(status.st_mode))
		return problem_set(&self->problem, -ENOTDIR,
				   "can't mount on %s: it is no directory", self->point);
	return 0;
}

static int prepare(struct mounter *self)
{
	struct mount_settings *settings = &self->mount.settings;
	const struct config *config = &self->config;
	const char *key = self->options.key ?: config->cluster.key;
	int error = self->options.source ? take_source_from_operand(self)
					 : take_source_from_config(self);

	error = error ?: choose_consistency(self) ?: find_point(self);
	if (!error && config->cluster.transport == TRANSPORT_VERBS)
		error = problem_set(&self->problem, -EINVAL,
				    "%s: this build has no verbs transport; set transport = tcp",
				    config->path);
	error = error ?: keyfile_load(key, &settings->key, &self->problem);
	error = error
			?: probe_servers(self->options.source ? &self->given_servers
							      : &config->lwfs.servers,
					 config->cluster.node, key, settings, &self->problem);
	if (error)
		return error;
	if (!self->source && asprintf(&self->source, "%s:%s", host_label(&settings->server).text,
				      settings->export) < 0)
		return problem_set(&self->problem, -ENOMEM, "out of memory");
	settings->type = "lwfs";
	settings->source = self->source;
	settings->point = self->point;
	settings->kernel_options = self->options.kernel;
	settings->read_ahead = config->lwfs.read_ahead;
	log_set_level(config->cluster.log_level);
	spin_set_limit(config->cluster.spin_us * NS_PER_US);
	return 0;
}

/* The name is made absolute, to be opened again after the log was rotated. */
static int choose_log(struct mounter *self)
{
	char path[PATH_MAX];
	const char *directory = self->config.cluster.log_dir;

	if (self->options.log_file)
		snprintf(path, sizeof(path), "%s", self->options.log_file);
	else if (directory)
		snprintf(path, sizeof(path), "%s/mount-lwfs.log", directory);
	else
		return 0;

	AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0640);

	if (fd < 0 || !realpath(path, self->log_file))
		return problem_set(&self->problem, -errno, "can't open the log %s: %m", path);
	return 0;
}

static void open_log(void *context)
{
	struct mounter *self = context;

	if (self->log_file[0] && log_to_file(self->log_file, &self->problem))
		log_error("%s", self->problem.text);
	else if (!self->log_file[0] && !self->options.foreground)
		log_to_syslog();
}

/* In the parent, this returns an exit status once the child is ready or has failed; else -1. */
static int go_to_background(int *ready)
{
	int ends[2];
	char word;
	pid_t child = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();

	if (child < 0) {
		log_error("can't start: %m");
		return EXIT_FAILURE;
	}
	close(ends[!!child]);
	if (child)
		_exit(read(ends[0], &word, 1) == 1 ? EXIT_SUCCESS : EXIT_FAILURE);
	setsid();
	*ready = ends[1];
	return -1;
}

/* Whoever reads our output must see its end. A log file keeps what a crash prints. */
static void detach(const struct mounter *self, int ready)
{
	AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
	AUTO_CLOSE int log = open(self->log_file, O_WRONLY | O_APPEND | O_CLOEXEC);

	dup2(nothing, STDIN_FILENO);
	dup2(nothing, STDOUT_FILENO);
	dup2(log >= 0 ? log : nothing, STDERR_FILENO);
	if (chdir("/") < 0 || write(ready, "", 1) < 0)
		log_warning("can't leave the foreground: %m");
	close(ready);
}

static int run(struct mounter *self)
{
	const struct mount_settings *settings = &self->mount.settings;
	int ready = -1;
	int status = self->options.foreground ? -1 : go_to_background(&ready);
	sigset_t awaited;

	if (status >= 0)
		return status;
	sigemptyset(&awaited);
	sigaddset(&awaited, SIGHUP);
	sigaddset(&awaited, SIGINT);
	sigaddset(&awaited, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &awaited, NULL);
	signal(SIGPIPE, SIG_IGN);
	daemon_raise_file_limit();
	if (choose_log(self) ||
	    (self->options.pid_file &&
	     daemon_hold_pid_file(self->options.pid_file, &self->problem)) ||
	    mount_start(&self->mount, &self->problem))
		return command_fail(&self->problem);
	open_log(self);
	log_info("mounted %s:%s on %s", host_label(&settings->server).text, settings->export,
		 settings->point);
	daemon_notify("READY=1");
	if (ready >= 0)
		detach(self, ready);
	mount_serve(&self->mount, open_log, self);
	_exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
	static struct mounter self; /* it outlives main, as the threads do */

	log_start(COMMAND);

	int status = mount_options_read(argc, argv, COMMAND, help, &self.options);

	if (status >= 0)
		return status;
	if (sodium_init() < 0 ||
	    config_load(self.options.config, self.options.source, &self.config, &self.problem) ||
	    prepare(&self))
		return command_fail(&self.problem);
	return self.options.fake ? EXIT_SUCCESS : run(&self);
}
