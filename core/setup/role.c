#include "core/setup/role.h"

#include <errno.h>
#include <sys/stat.h>

#include "core/setup/command.h"
#include "core/setup/daemon.h"
#include "core/setup/keyfile.h"
#include "core/setup/nearest.h"

static int print_help(const struct server_kind *kind)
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
	       kind->name, kind->summary, kind->section, kind->name, kind->served);
	return command_finish(EXIT_SUCCESS);
}

int role_read_arguments(struct server_role *role, int argc, char **argv)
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
	const char *name = role->kind.name;
	char *end;

	role->index = -1;
	for (int option; (option = getopt_long(argc, argv, ":c:h", options, NULL)) != -1;) {
		switch (option) {
		case 'c':
			role->config_path = optarg;
			break;
		case 'i':
			role->index = strtol(optarg, &end, 10);
			if (end == optarg || *end || role->index < 0)
				return command_bad_usage(name, "--index takes a number, not \"%s\"",
							 optarg);
			break;
		case 'p':
			role->pid_file = optarg;
			break;
		case 'k':
			role->check_only = true;
			break;
		case 'h':
			return print_help(&role->kind);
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

static int find_own_index(struct server_role *role, const struct hostlist *servers,
			  struct problem *problem)
{
	const char *section = role->kind.section;
	size_t matches = 0;

	if (role->index >= (long)servers->count)
		return problem_set(problem, -EINVAL,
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
	return problem_set(problem, -EINVAL,
			   "%s: %s of [%s] servers has this host's name; give --index",
			   role->config.path, matches ? "more than one" : "none", section);
}

int role_settle(struct server_role *role, const struct hostlist *servers, struct problem *problem)
{
	return find_own_index(role, servers, problem)
		       ?: keyfile_load(role->config.cluster.key, &role->key, problem);
}

/* As DIRECTORY/lwfsd-0.SUFFIX. */
static struct path role_path(const struct server_role *role, const char *directory,
			     const char *suffix)
{
	return path_format("%s/%s-%ld.%s", directory, role->kind.name, role->index, suffix);
}

struct path role_socket_path(const struct server_role *role)
{
	return server_socket_path(&role->config, role->kind.name, (size_t)role->index);
}

int role_make_state_dir(const struct server_role *role, struct path *path, struct problem *problem)
{
	const char *state_dir = role->config.cluster.state_dir;

	*path = path_format("%s/%s-%ld", state_dir, role->kind.name, role->index);
	mkdir(state_dir, 0755);
	if (mkdir(path->text, 0700) < 0 && errno != EEXIST)
		return problem_set(problem, -errno, "can't create %s: %m; check state_dir in %s",
				   path->text, role->config.path);
	return 0;
}

int role_hold_pid_file(const struct server_role *role, struct problem *problem)
{
	const char *run_dir = role->config.cluster.run_dir;
	struct path usual = role_path(role, run_dir, "pid");

	mkdir(run_dir, 0755);
	return daemon_hold_pid_file(role->pid_file ?: usual.text, problem);
}

int role_open_log(const struct server_role *role, struct problem *problem)
{
	const char *directory = role->config.cluster.log_dir;

	return directory ? log_to_file(role_path(role, directory, "log").text, problem) : 0;
}

void role_print_approval(const struct server_role *role)
{
	printf("%s is good for %s-%ld\n", role->config.path, role->kind.name, role->index);
}
