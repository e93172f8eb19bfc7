#include "lwfs/fuse/program.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <sys/wait.h>

#include "core/setup/command.h"
#include "core/setup/daemon.h"
#include "core/setup/nearest.h"
#include "lwfs/fuse/fstab.h"
#include "lwfs/fuse/options.h"

struct mounter {
	const struct mount_program *program;
	struct mount_options options;
	struct config config;
	char *source;
	char *point;
	char log_file[PATH_MAX];
	struct problem problem;
	struct mount mount;
};

struct help {
	char text[2 * KIB];
};

static struct help help_for(const struct mount_program *program)
{
	struct help help;

	snprintf(help.text, sizeof(help.text),
		 "Usage: %s [OPTION]... [%s DIRECTORY]\n"
		 "%s With no operands, they come from [%s] in the config.\n"
		 "\n"
		 "  -c, --config FILE    the config; else $SPILLWAY_CONF, else /etc/spillway.conf\n"
		 "  -o, --options LIST   consistency=close|strict%s, key=FILE, config=FILE,\n"
		 "                       hard, soft, soft=SECONDS, failover=SECONDS, "
		 "retry=MINUTES,\n"
		 "                       log_file=FILE, pid_file=FILE, and fstab's usual ro, "
		 "nosuid...\n"
		 "      --pid-file FILE  write the mount's process id there\n"
		 "      --log-file FILE  instead of mount-%s.log in log_dir, or syslog\n"
		 "      --foreground     do not go into the background\n"
		 "  -f                   check that it could be mounted, and mount nothing\n"
		 "  -s                   ignore unknown options\n"
		 "      --help           print this\n"
		 "      --version        print the version\n"
		 "\n"
		 "It returns when the mount is usable. End it with umount, or fusermount3 -u.\n",
		 program->name, program->operand, program->summary, program->type,
		 program->has_async ? "|async" : "", program->type);
	return help;
}

static int find_source(struct mounter *self, struct mount_source *source)
{
	const struct mount_program *program = self->program;
	char *operand = self->options.source;

	if (operand && !(self->source = strdup(operand))) {
		problem_set(&self->problem, -ENOMEM, "out of memory");
		return -ENOMEM;
	}

	int error = program->find_source(&self->config, operand, source, &self->problem);

	if (error || operand)
		return error;
	self->options.point = program->service(&self->config)->mount;
	if (self->options.point)
		return 0;
	return problem_set(&self->problem, -EINVAL,
			   "%s: [%s] has no \"mount\"; add it, or give %s and a directory",
			   self->config.path, program->type, program->operand);
}

static int choose_consistency(struct mounter *self)
{
	const struct mount_program *program = self->program;
	enum consistency consistency = program->service(&self->config)->consistency;
	const char *given = self->options.consistency;

	if (given && (consistency_parse(given, &consistency) ||
		      (consistency == CONSISTENCY_ASYNC && !program->has_async)))
		return problem_set(
			&self->problem, -EINVAL, "there is no consistency \"%s\" here; use %s",
			given, program->has_async ? "close, strict or async" : "close or strict");
	self->mount.settings.consistency = consistency_name(consistency);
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

/* What the mount table shows is the operand, or else what could have been given as one. */
static int name_source(struct mounter *self)
{
	struct mount_settings *settings = &self->mount.settings;

	if (!self->source && self->program->is_known_by_export)
		self->source = strdup(settings->export);
	else if (!self->source &&
		 asprintf(&self->source, "%s:%s", host_label(&settings->server).text,
			  settings->export) < 0)
		self->source = NULL;
	settings->source = self->source;
	return self->source ? 0 : problem_set(&self->problem, -ENOMEM, "out of memory");
}

/* Only a server on this node has its socket here. */
static void find_lender(struct mounter *self, const struct mount_source *source)
{
	struct mount_settings *settings = &self->mount.settings;

	for (size_t i = 0; source->lender && i < source->servers->count; i++) {
		const struct host *host = &source->servers->hosts[i];
		struct path path = server_socket_path(&self->config, source->lender, i);

		if (host->port == settings->server.port &&
		    strcmp(host->name, settings->server.name) == 0 && access(path.text, F_OK) == 0)
			address_of_path(path.text, &settings->lender);
	}
}

static int choose_servers(struct mounter *self, const struct mount_source *source)
{
	struct mount_settings *settings = &self->mount.settings;
	const struct config *config = &self->config;

	if (source->servers->count > SERVERS_MAX)
		return problem_set(&self->problem, -E2BIG,
				   "a mount can have at most %d servers, not %zu; list fewer",
				   SERVERS_MAX, source->servers->count);
	settings->servers = source->servers;
	settings->home = (unsigned)source->first;
	settings->spread = server_spread(source->servers->count, config->cluster.node);
	settings->failover = self->options.failover ?: config->cluster.failover;
	settings->patience = self->options.patience;
	settings->lease = config->cluster.lease;
	return 0;
}

/* One ticket is made at once, so that a munged that is missing is named. */
static int open_issuer(struct mounter *self)
{
	struct issuer *issuer = &self->mount.settings.issuer;
	struct credential anyone = {0};
	struct ticket ticket;

	return issuer_open(issuer, &self->config.cluster, self->options.key, &self->problem)
		       ?: issuer_issue(issuer, &anyone, &ticket, &self->problem);
}

static int prepare(struct mounter *self)
{
	struct mount_settings *settings = &self->mount.settings;
	const struct config *config = &self->config;
	struct mount_source source = {0};
	int error = find_source(self, &source) ?: choose_consistency(self) ?: find_point(self);

	settings->export = source.export;
	error = error ?: open_issuer(self) ?: choose_servers(self, &source);
	error = error ?: fstab_await_servers(settings, self->options.retry_minutes, &self->problem);
	if (error)
		return error;
	find_lender(self, &source);
	settings->type = self->program->type;
	settings->point = self->point;
	node_name(&config->cluster, settings->node, sizeof(settings->node));
	settings->kernel_options = self->options.kernel;
	settings->read_ahead = self->program->service(config)->read_ahead;
	log_set_level(config->cluster.log_level);
	spin_set_limit(config->cluster.spin_us * NS_PER_US);
	return name_source(self);
}

/* The name is made absolute, to be opened again after the log was rotated. */
static int choose_log(struct mounter *self)
{
	char path[PATH_MAX];
	const char *directory = self->config.cluster.log_dir;

	if (self->options.log_file)
		snprintf(path, sizeof(path), "%s", self->options.log_file);
	else if (directory)
		snprintf(path, sizeof(path), "%s/mount-%s.log", directory, self->program->type);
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
	*ready = ends[1];
	return -1;
}

/* Whoever reads our output must see its end. A log file keeps what a crash prints. */
static void detach(const struct mounter *self, int ready)
{
	AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
	AUTO_CLOSE int log = open(self->log_file, O_WRONLY | O_APPEND | O_CLOEXEC);

	setsid(); /* not sooner: autofs keeps all but its own process group off the directory */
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

	if (status >= 0)
		return status;
	daemon_block_signals();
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

int mount_program_run(const struct mount_program *program, int argc, char **argv)
{
	static struct mounter self; /* it outlives main, as the threads do */

	self.program = program;
	log_start(program->name);

	int status = mount_options_read(argc, argv, program->name, help_for(program).text,
					&self.options);

	if (status >= 0)
		return status;
	if (self.options.remount)
		return fstab_remount(program->type, &self.options, &self.problem)
			       ? command_fail(&self.problem)
			       : EXIT_SUCCESS;
	if (sodium_init() < 0 ||
	    config_load(self.options.config, self.options.source, &self.config, &self.problem) ||
	    prepare(&self))
		return command_fail(&self.problem);
	return self.options.fake ? EXIT_SUCCESS : run(&self);
}
