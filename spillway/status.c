/* spillway status. */
#include <string.h>

#include "core/setup/output.h"
#include "core/setup/size.h"
#include "rofs/node/mounts.h"
#include "spillway/arguments.h"
#include "spillway/cluster.h"
#include "spillway/commands.h"
#include "spillway/survey.h"

#define MOST_NAMED 8 /* in the one line that says what is down */

static const struct syntax syntax = {
	.command = "spillway status",
	.help = "Usage: spillway status [-c FILE] [--json]\n"
		"Shows every server, and this node's mounts: on a cluster from 'spillway up', "
		"every\n"
		"node's. Exits with 1 and names what is down.\n"
		"\n"
		"  -c, --config FILE  the config; else $SPILLWAY_CONF, else /etc/spillway.conf\n"
		"      --json         print a JSON object with the lists \"servers\" and "
		"\"mounts\"\n",
	.options = (const struct option[]){{"json", no_argument, NULL, FIRST_LONG_OPTION},
					   COMMON_OPTIONS},
	.take = arguments_take_switch,
};

static json_t *metrics_url(const struct member *member)
{
	struct host host;

	if (!metrics_host(member->config, member->part->service(member->config), member->index,
			  &host))
		return json_null();
	return json_text(path_format("http://%s/metrics", host_label(&host).text).text);
}

static json_t *describe(const struct member *member)
{
	json_t *object =
		json_pack("{s:s, s:b, s:o}", "name", member->name, "up", !member->error,
			  member->host ? "address" : "path", json_text(member_place(member).text));

	if (member->host)
		json_object_set_new(object, "metrics_url", metrics_url(member));
	if (member->error)
		json_object_set_new(object, "error", json_text(member->problem.text));
	else
		json_object_update_missing(object, member->report);
	return object;
}

static int print_as_json(const struct roster *roster)
{
	json_t *servers = json_array();
	json_t *mounts = json_array();

	for (size_t i = 0; i < roster->count; i++)
		json_array_append_new(i < roster->server_count ? servers : mounts,
				      describe(&roster->members[i]));
	return print_json(json_pack("{s:o, s:o}", "servers", servers, "mounts", mounts));
}

static uint64_t total(const struct member *member, const char *name)
{
	return (uint64_t)json_integer_value(json_object_get(member->report, name));
}

/* As " (slow) (nearly full)". */
static struct path flags_of(const struct member *member)
{
	const json_t *ailments = json_object_get(member->report, "ailments");
	struct path flags = {""};

	for (size_t i = 0; i < json_array_size(ailments); i++)
		flags = path_format("%s (%s)", flags.text,
				    json_string_value(json_array_get(ailments, i)));
	return flags;
}

/* As " by verbs". ROFS has no choice, and says nothing. */
static struct path transport_note(const struct member *member)
{
	const char *name = json_string_value(json_object_get(member->report, "transport"));
	const char *why = json_string_value(json_object_get(member->report, "why_not_verbs"));

	return path_format("%s%s%s%s", name ? " by " : "", name ?: "", why ? ", since " : "",
			   why ?: "");
}

/* The place comes last, since a path can have any width. */
static int print_as_table(const struct roster *roster)
{
	int width = 0;

	for (size_t i = 0; i < roster->count; i++)
		width = max(width, (int)strlen(roster->members[i].name));
	print_line("%-*s  STATE  %10s  %10s  %10s  WHERE", width, "NAME", "REQUESTS", "READ",
		   "WRITTEN");
	for (size_t i = 0; i < roster->count; i++) {
		const struct member *member = &roster->members[i];
		const char *server = json_string_value(json_object_get(member->report, "server"));

		if (member->error)
			print_line("%-*s  down   %s", width, member->name, member->problem.text);
		else
			print_line("%-*s  up     %10llu  %10s  %10s  %s%s%s%s%s", width,
				   member->name, (unsigned long long)total(member, "requests"),
				   size_label(total(member, "read_bytes")).text,
				   size_label(total(member, "write_bytes")).text,
				   member_place(member).text, server ? " via " : "", server ?: "",
				   transport_note(member).text, flags_of(member).text);
	}
	return command_finish(EXIT_SUCCESS);
}

/* Names what is down, if anything is. Returns the exit status. */
static int complain(const struct roster *roster, const char *directory)
{
	char names[MOST_NAMED * (sizeof(roster->members->name) + 2) + 32];
	char *end = names;
	size_t down = 0;

	for (size_t i = 0; i < roster->count; i++)
		if (roster->members[i].error && ++down <= MOST_NAMED)
			end = stpcpy(stpcpy(end, down > 1 ? ", " : ""), roster->members[i].name);
	if (!down)
		return EXIT_SUCCESS;
	if (down > MOST_NAMED)
		sprintf(end, " and %zu more", down - MOST_NAMED);
	AUTO_FREE char *quoted = directory ? shell_quote(directory) : NULL;

	log_error("%s %s down; %s%s", names, down == 1 ? "is" : "are",
		  quoted ? "restart with: spillway up " : "the logs may say why", quoted ?: "");
	return EXIT_FAILURE;
}

/* After `spillway up --no-mount`, a mount that isn't there isn't down. */
static void drop_absent_mounts(struct roster *roster)
{
	size_t kept = roster->server_count;

	for (size_t i = kept; i < roster->count; i++)
		if (roster->members[i].error != SURVEY_NOT_MOUNTED)
			roster->members[kept++] = roster->members[i];
	roster->count = kept;
}

/* Images come and go by `rofs mount`, so no config lists them. `roster` points into the result. */
static struct mount *add_image_mounts(struct roster *roster, const struct config *config)
{
	size_t count;
	struct mount *mounts = mounts_list(config->cluster.run_dir, &count);
	struct member *members =
		reallocarray(roster->members, roster->count + count, sizeof(*members));

	roster->members = members ?: roster->members;
	for (size_t i = 0; members && i < count; i++) {
		struct member *member = &members[roster->count++];

		*member = (struct member){.name = "mount-rofs",
					  .mount_path = mounts[i].point.text,
					  .report = mount_report(&mounts[i])};

		const char *error = json_get_text(member->report, "error");

		if (error)
			member->error = problem_set(&member->problem, -ESRCH, "%s", error);
	}
	return mounts;
}

/* `directory` is that of a one-machine cluster, or NULL. */
static int show(const struct config *nodes, size_t node_count, const char *directory, bool json)
{
	struct problem problem;
	struct roster roster;

	if (roster_create(&roster, nodes, node_count, &problem))
		return command_fail(&problem);
	survey(roster.members, roster.count);
	if (config_mounts_nothing(nodes))
		drop_absent_mounts(&roster);
	AUTO_FREE struct mount *images UNUSED = add_image_mounts(&roster, nodes);
	int status = json ? print_as_json(&roster) : print_as_table(&roster);

	status = status ?: complain(&roster, directory);
	roster_free(&roster);
	return status;
}

static int show_cluster(const char *directory, bool json)
{
	struct cluster cluster = {.directory = strdup(directory), .lock = -1};
	struct problem problem = {"out of memory"};
	int status = !cluster.directory || cluster_load(&cluster, &problem)
			     ? command_fail(&problem)
			     : show(cluster.nodes, cluster.node_count, directory, json);

	cluster_close(&cluster);
	return status;
}

int command_status(int argc, char **argv, const char *config_path)
{
	struct arguments arguments = {.config = config_path};
	struct problem problem;
	struct config config;
	struct path directory;
	bool json = false;

	if (!arguments_parse(&syntax, argc, argv, &json, &arguments))
		return arguments.status;
	if (config_load(arguments.config, false, &config, &problem))
		return command_fail(&problem);
	int status = cluster_of_config(&config, &directory) ? show_cluster(directory.text, json)
							    : show(&config, 1, NULL, json);

	config_free(&config);
	return status;
}
