/* hadash group: its command line, and the list. */
#include <ctype.h>
#include <pwd.h>

#include "core/setup/size.h"
#include "core/setup/text.h"
#include "hadash/commands.h"
#include "hadash/format.h"
#include "hadash/output.h"
#include "hadash/regroup.h"

#define COMMAND "hadash group"

enum {
	OPTION_LOST = FIRST_OWN_OPTION,
	OPTION_FORCE,
	OPTION_USERS,
};

static int add_users(struct change *change, const char *list)
{
	char *copy = must_have(strdup(list)), *rest = copy;
	int status = 0;

	if (!list[strspn(list, ", ")])
		status = command_bad_usage(COMMAND, "no user was given; for everyone, say all");
	for (const char *name; !status && (name = strtok_r(rest, ", ", &rest));) {
		const struct passwd *user = getpwnam(name);
		uint64_t uid = user ? user->pw_uid : 0;

		if (!strcmp(list, "all"))
			break;
		if (!user && number_parse(name, 0, UINT32_MAX, &uid))
			status = command_bad_usage(COMMAND, "there is no user \"%s\"", name);
		else if (change->user_count == GROUP_USERS_MAX)
			status = command_bad_usage(COMMAND,
						   "a group can be limited to %d users at most",
						   GROUP_USERS_MAX);
		else
			change->users[change->user_count++] = (uint32_t)uid;
	}
	free(copy);
	return status;
}

static int take_option(void *context, int option, const char *value)
{
	struct change *change = context;

	change->gives_up |= option == OPTION_LOST;
	change->is_forced |= option == OPTION_FORCE;
	return option == OPTION_USERS ? add_users(change, value) : 0;
}

static const struct syntax syntax = {
	.command = COMMAND,
	.help = "Usage: hadash group list\n"
		"       hadash group create GROUP SERVERS... [--users USERS]\n"
		"       hadash group add GROUP SERVERS...\n"
		"       hadash group remove GROUP SERVERS... [--lost]\n"
		"       hadash group limit GROUP USERS\n"
		"       hadash group delete GROUP [--force]\n"
		"Shows and changes groups, while clients run. SERVERS are hadafsd-N or hosts of "
		"the\n"
		"config, as in hadafsd-[2-3]. A change goes on if this command is interrupted.\n"
		"\n"
		"      --users USERS  only these may use it: names with commas between, or all\n"
		"      --lost         give up servers that will not come back, and their data\n"
		"      --force        destroy a group's files, or cut off a free server's "
		"clients\n",
	.options = (const struct option[]){{"lost", no_argument, NULL, OPTION_LOST},
					   {"force", no_argument, NULL, OPTION_FORCE},
					   {"users", required_argument, NULL, OPTION_USERS},
					   COMMON_OPTIONS},
	.fewest = 1,
	.most = ANY_NUMBER,
	.take = take_option,
};

/* With no map, those that are in no group. Sets `*status` if a member is not there. */
static json_t *describe_servers(const struct census *census, const struct map *map, int *status)
{
	json_t *servers = json_array();

	for (unsigned i = 0; i < census->count; i++) {
		const struct host *host = &hadafs_service(census->config)->servers.hosts[i];
		const char *state = census_state(census, map, i);

		if (map ? !map_has(map, i) : census_group_of(census, i) != NULL)
			continue;
		json_array_append_new(servers, json_pack("{s:o, s:s, s:s}", "name",
							 json_sprintf("hadafsd-%u", i), "address",
							 host_label(host).text, "state", state));
		if (map && !census_is_there(census, map, i)) {
			log_error("hadafsd-%u of group %s is %s; see its log", i, map->name, state);
			*status = EXIT_FAILURE;
		}
	}
	return servers;
}

static json_t *describe_group(const struct census *census, const struct map *map, int *status)
{
	static const char *const states[PHASE_LIMIT] = {"settled", "moving names", "moving data"};
	json_t *users = json_array();

	for (uint32_t i = 0; i < map->user_count; i++)
		json_array_append_new(users, json_string(user_label(map->users[i]).text));
	return json_pack("{s:s, s:I, s:s, s:o, s:o}", "name", map->name, "epoch",
			 (json_int_t)map->epoch, "state", states[map->phase], "users", users,
			 "servers", describe_servers(census, map, status));
}

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static void print_servers(const json_t *servers)
{
	for (size_t i = 0; i < json_array_size(servers); i++) {
		const json_t *server = json_array_get(servers, i);

		printf("  %-13s %-9s %s\n", text_at(server, "name"), text_at(server, "state"),
		       text_at(server, "address"));
	}
}

static void print_group(const json_t *group)
{
	const json_t *users = json_object_get(group, "users");

	printf("%s: epoch %lld, %s, for %s", text_at(group, "name"),
	       json_integer_value(json_object_get(group, "epoch")), text_at(group, "state"),
	       json_array_size(users) ? "" : "all users");
	for (size_t i = 0; i < json_array_size(users); i++)
		printf("%s%s", i ? ", " : "", json_string_value(json_array_get(users, i)));
	putchar('\n');
	print_servers(json_object_get(group, "servers"));
}

static int group_list(struct change *change)
{
	const struct census *census = &change->census;
	int status = 0;
	json_t *groups = json_array(), *unused = describe_servers(census, NULL, &status);

	for (unsigned i = 0; i < census->count; i++) {
		const struct map *map = census_group_of(census, i);

		if (map && map->members[0] == i)
			json_array_append_new(groups, describe_group(census, map, &status));
	}
	if (change->site.options->json) {
		json_print(json_pack("{s:o, s:o}", "groups", groups, "free", unused));
		return status;
	}
	for (size_t i = 0; i < json_array_size(groups); i++)
		print_group(json_array_get(groups, i));
	if (json_array_size(unused))
		puts("in no group:");
	print_servers(unused);
	json_decref(groups);
	json_decref(unused);
	return status;
}

static const struct verb {
	const char *name;
	int (*run)(struct change *change);
	enum {
		NOTHING,
		GROUP,
		GROUP_AND_SERVERS,
		GROUP_AND_USERS
	} takes;
} verbs[] = {
	{"list", group_list, NOTHING},		 {"create", group_create, GROUP_AND_SERVERS},
	{"add", group_add, GROUP_AND_SERVERS},	 {"remove", group_remove, GROUP_AND_SERVERS},
	{"limit", group_limit, GROUP_AND_USERS}, {"delete", group_delete, GROUP},
};

static bool is_group_name(const char *name)
{
	const char *at = name;

	while (isascii(*at) && (isalnum(*at) || (at > name && *at && strchr("._-", *at))))
		at++;
	return !*at && at > name && at - name <= GROUP_NAME_MAX;
}

static int check_usage(const struct change *change, const struct verb *verb,
		       const struct arguments *arguments)
{
	int wanted = 1 + min((int)verb->takes, 2);

	if (arguments->count < wanted)
		return command_bad_usage(COMMAND, "%s needs a group%s", verb->name,
					 verb->takes == GROUP		  ? ""
					 : verb->takes == GROUP_AND_USERS ? " and users"
									  : " and servers");
	if (arguments->count > wanted && verb->takes <= GROUP)
		return command_bad_usage(COMMAND, "unexpected argument \"%s\"",
					 arguments->operands[wanted]);
	if (change->gives_up && verb->run != group_remove)
		return command_bad_usage(COMMAND, "--lost goes with remove");
	if (change->user_count && verb->run != group_create)
		return command_bad_usage(COMMAND, "--users goes with create; later, use limit");
	if (verb->takes && !is_group_name(arguments->operands[1]))
		return command_bad_usage(COMMAND,
					 "a group's name has up to %d letters, digits, dots, "
					 "underscores and hyphens",
					 GROUP_NAME_MAX);
	return 0;
}

static int run(struct change *change, const struct verb *verb, char **operands)
{
	struct problem problem;

	change->group = operands[1];
	change->census.config = &change->site.config;
	for (char **word = operands + 2; verb->takes > GROUP && *word; word++) {
		if (verb->takes == GROUP_AND_USERS && add_users(change, *word))
			return EXIT_USAGE;
		if (verb->takes == GROUP_AND_SERVERS &&
		    servers_choose(&change->site.config, *word, change->chosen, &problem) < 0)
			return command_fail(&problem);
	}

	int status =
		census_take(&change->census, &problem) ? command_fail(&problem) : verb->run(change);

	census_free(&change->census);
	return status;
}

int command_group(int argc, char **argv, struct options *options)
{
	struct change change = {0};
	struct arguments arguments;

	if (!arguments_parse(&syntax, argc, argv, &change, options, &arguments))
		return arguments.status;

	struct text_guess guess = {.typed = arguments.operands[0]};

	for (const struct verb *verb = verbs; verb < verbs + ARRAY_SIZE(verbs); verb++) {
		text_guess_offer(&guess, verb->name);
		if (strcmp(verb->name, guess.typed) != 0)
			continue;

		int status =
			check_usage(&change, verb, &arguments) ?: site_open(&change.site, options);

		return status ?: site_close(&change.site, run(&change, verb, arguments.operands));
	}
	log_error("unknown command \"group %s\"; %s", text_brief(guess.typed).text,
		  text_guess_advice(&guess).text);
	return EXIT_USAGE;
}
