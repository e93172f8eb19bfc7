/* spillway assign. */
#include "spillway/sharing/assign.h"

#include <errno.h>

#include "core/setup/log.h"
#include "core/setup/output.h"
#include "core/setup/text.h"
#include "spillway/arguments.h"
#include "spillway/commands.h"
#include "spillway/history.h"
#include "spillway/sharing/choice.h"

#define COMMAND "spillway assign"
#define AUTOMATIC "auto"
#define ANY_PORT 1

enum {
	OPTION_JOB = FIRST_LONG_OPTION,
	OPTION_AUTO,
	OPTION_USER,
	OPTION_PROGRAM,
	OPTION_CLEAR,
	OPTION_JSON,
};

struct wishes {
	struct applicant applicant;
	const char *servers;
	unsigned changes;
	bool json;
};

static bool is_named(const struct host *typed, const struct host *server, size_t index)
{
	char name[32];

	snprintf(name, sizeof(name), "lwfsd-%zu", index);
	return (!strcasecmp(typed->name, name) || !strcasecmp(typed->name, server->name)) &&
	       (typed->port == ANY_PORT || typed->port == server->port);
}

int find_forwarders(const struct config *config, const char *text, struct server_set *set,
		    struct problem *problem)
{
	const struct hostlist *known = &lwfs_service(config)->servers;
	struct hostlist typed;
	int error = hostlist_parse(text, ANY_PORT, &typed, problem);

	if (error)
		return error;
	for (const struct host *host = typed.hosts; !error && host < typed.hosts + typed.count;
	     host++) {
		bool is_known = false;

		for (size_t i = 0; i < known->count; i++) {
			if (is_named(host, &known->hosts[i], i)) {
				server_set_add(set, i);
				is_known = true;
			}
		}
		if (!is_known)
			error = problem_set(
				problem, -ENXIO,
				"%s is not among [lwfs] servers in %s; give a host from "
				"there, or an lwfsd's name from 'spillway status'",
				host->port == ANY_PORT ? host->name : host_label(host).text,
				config->path);
	}
	hostlist_free(&typed);
	return error;
}

static void warn_of_sharing(const struct rules *rules, const struct rule *given)
{
	for (const struct rule *rule = rules->list; rule < rules->list + rules->count; rule++) {
		if (rule->kind != RULE_FORWARDERS || !rule->value ||
		    !subject_compare(&rule->subject, &given->subject))
			continue;
		for (size_t i = 0; i < SERVER_SET_MAX; i++)
			if (server_set_has(&rule->forwarders, i) &&
			    server_set_has(&given->forwarders, i))
				log_warning("job %s has lwfsd-%zu too, so the two will share it",
					    rule->subject.job, i);
	}
}

/* Leaves in `said` what went wrong, or else why it chose as it did, if it did choose. */
static int change(struct decree *decree, const struct wishes *wishes, struct problem *said)
{
	struct rule rule = {.subject = subject_of_job(wishes->applicant.job),
			    .kind = RULE_FORWARDERS};
	bool chooses = wishes->servers && strcmp(wishes->servers, AUTOMATIC) == 0;
	int error = job_name_check(wishes->applicant.job, said);

	if (!error && wishes->servers)
		error = chooses ? choose_forwarders(decree, &wishes->applicant, &rule.forwarders,
						    said)
				: find_forwarders(decree->panel.config, wishes->servers,
						  &rule.forwarders, said);
	if (error)
		return error;
	rule.value = server_set_count(&rule.forwarders);

	const struct rule *former = rules_find(&decree->rules, &rule.subject, rule.kind);

	if (!rule.value && !former)
		return 0;
	if (!rule.value && chooses) {
		const struct problem reason = *said;

		return former->value ? problem_set(said, 0,
						   "%s It keeps those that it has, until --clear.",
						   reason.text)
				     : 0;
	}
	error = decree_add(decree, rule, said) ?: decree_issue(decree, said);
	if (!error)
		warn_of_sharing(&decree->rules, &rule);
	return error;
}

static int change_once(const struct config *config, const struct wishes *wishes,
		       struct problem *said)
{
	struct decree decree;
	int error = decree_open(&decree, config, said) ?: change(&decree, wishes, said);

	decree_close(&decree);
	return error;
}

int assign_automatically(const struct config *config, const char *job, uid_t uid,
			 struct problem *reason)
{
	const struct wishes wishes = {.applicant = {job, uid, NULL}, .servers = AUTOMATIC};

	return change_once(config, &wishes, reason);
}

int assign_clear(const struct config *config, const char *job, struct problem *problem)
{
	return change_once(config, &(struct wishes){.applicant.job = job}, problem);
}

static json_t *describe(const struct rule *rule)
{
	json_t *servers = json_array();

	for (size_t i = 0; i < SERVER_SET_MAX; i++)
		if (server_set_has(&rule->forwarders, i))
			json_array_append_new(servers, json_sprintf("lwfsd-%zu", i));
	return json_pack("{s:o, s:o}", "job", json_text(rule->subject.job), "servers", servers);
}

/* As "lwfsd-[0-3,7]", which can be typed again. */
static void print_rule(const struct rule *rule)
{
	const struct server_set *set = &rule->forwarders;
	char numbers[5 * SERVER_SET_MAX], *end = numbers;

	for (size_t first = 0, last; first < SERVER_SET_MAX; first = last + 1) {
		last = first;
		if (!server_set_has(set, first))
			continue;
		while (server_set_has(set, last + 1))
			last++;
		end += sprintf(end, "%s%zu", end == numbers ? "" : ",", first);
		if (last > first)
			end += sprintf(end, "-%zu", last);
	}
	print_line(rule->value > 1 ? "job %s uses lwfsd-[%s]" : "job %s uses lwfsd-%s",
		   rule->subject.job, numbers);
}

static int show(const struct rules *rules, const struct wishes *wishes, const char *reason)
{
	json_t *assignments = wishes->json ? json_array() : NULL;
	bool has_any = false;

	for (const struct rule *rule = rules->list; rule < rules->list + rules->count; rule++) {
		if (rule->kind != RULE_FORWARDERS || !rule->value ||
		    (wishes->applicant.job &&
		     strcmp(rule->subject.job, wishes->applicant.job) != 0))
			continue;
		has_any = true;
		if (assignments)
			json_array_append_new(assignments, describe(rule));
		else
			print_rule(rule);
	}
	if (assignments)
		return print_json(json_pack("{s:o, s:o*}", "assignments", assignments, "reason",
					    reason[0] ? json_text(reason) : NULL));
	if (!has_any && wishes->applicant.job)
		print_line("job %s has no forwarders of its own", wishes->applicant.job);
	if (reason[0])
		print_line("%s", reason);
	return command_finish(EXIT_SUCCESS);
}

static int take(void *context, int option, const char *value)
{
	struct wishes *wishes = context;
	struct problem problem;

	wishes->changes += option == OPTION_AUTO || option == OPTION_CLEAR;
	wishes->json |= option == OPTION_JSON;
	if (option == OPTION_AUTO)
		wishes->servers = AUTOMATIC;
	if (option == OPTION_PROGRAM)
		wishes->applicant.program = basename(value);
	if (option == OPTION_USER)
		return arguments_take_user(COMMAND, value, &wishes->applicant.uid);
	if (option != OPTION_JOB)
		return 0;
	wishes->applicant.job = value;
	return job_name_check(value, &problem) ? command_bad_usage(COMMAND, "%s", problem.text) : 0;
}

static const struct syntax syntax = {
	.command = COMMAND,
	.help = "Usage: spillway assign --job J (SERVERS | --auto | --clear) [--json]\n"
		"       spillway assign [--job J] [--json]\n"
		"Gives a job its own LWFS forwarders, even while it runs, or shows who has which.\n"
		"SERVERS is a host list, as lwfsd-[0-3] or fwd[01-04]. Only administrators may "
		"assign.\n"
		"\n"
		"  -c, --config FILE  the config; else $SPILLWAY_CONF, else /etc/spillway.conf\n"
		"      --job J        a job, as in $SPILLWAY_JOB or $SLURM_JOB_ID\n"
		"      --auto         choose by its earlier runs and the present load, and say "
		"why\n"
		"      --user U       for --auto: whose job it is, if it has done no I/O yet\n"
		"      --program P    for --auto: what it will run\n"
		"      --clear        let it use the common forwarders again\n"
		"      --json         print a JSON object with the list \"assignments\"\n",
	.options = (const struct option[]){{"job", required_argument, NULL, OPTION_JOB},
					   {"auto", no_argument, NULL, OPTION_AUTO},
					   {"user", required_argument, NULL, OPTION_USER},
					   {"program", required_argument, NULL, OPTION_PROGRAM},
					   {"clear", no_argument, NULL, OPTION_CLEAR},
					   {"json", no_argument, NULL, OPTION_JSON},
					   COMMON_OPTIONS},
	.operands = OPERANDS_OPTIONAL,
	.take = take,
};

int command_assign(int argc, char **argv, const char *config_path)
{
	struct arguments arguments = {.config = config_path};
	struct wishes wishes = {.applicant.uid = EVERY_USER};
	struct problem said = {0};
	struct config config;
	struct decree decree;

	if (!arguments_parse(&syntax, argc, argv, &wishes, &arguments))
		return arguments.status;
	if (arguments.operands[0]) {
		wishes.servers = arguments.operands[0];
		wishes.changes++;
	}
	if (wishes.changes > 1)
		return command_bad_usage(COMMAND, "give only one of SERVERS, --auto and --clear");
	if ((wishes.applicant.uid != EVERY_USER || wishes.applicant.program) &&
	    strcmp(wishes.servers ?: "", AUTOMATIC) != 0)
		return command_bad_usage(COMMAND, "--user and --program go with --auto");
	if (wishes.changes && !wishes.applicant.job)
		return command_bad_usage(COMMAND, "say which job, with --job");
	if (config_load(arguments.config, false, &config, &said))
		return command_fail(&said);

	int error = decree_open(&decree, &config, &said);

	if (!error && wishes.changes)
		error = change(&decree, &wishes, &said);

	int status = error ? command_fail(&said) : show(&decree.rules, &wishes, said.text);

	decree_close(&decree);
	config_free(&config);
	return status;
}
