/* spillway qos. */
#include <errno.h>

#include "core/setup/log.h"
#include "core/setup/output.h"
#include "core/setup/size.h"
#include "core/setup/text.h"
#include "spillway/arguments.h"
#include "spillway/commands.h"
#include "spillway/sharing/decree.h"
#include "spillway/watch/words.h"

#define COMMAND "spillway qos"
#define QOS_KINDS (RULE_WEIGHT + 1)

enum {
	OPTION_SETTING = FIRST_LONG_OPTION, /* plus the rule's kind */
	OPTION_JOB = OPTION_SETTING + QOS_KINDS,
	OPTION_USER,
	OPTION_JSON,
};

static const struct {
	const char *name, *wanted;
	uint64_t least, most;
} settings[QOS_KINDS] = {
	[RULE_BANDWIDTH] = {"bandwidth", "bytes a second, from 64KiB up, as in 20MiB",
			    BANDWIDTH_LEAST, BANDWIDTH_MOST},
	[RULE_OPS] = {"ops", "a whole number from 1 to 1000000000", 1, OPS_MOST},
	[RULE_WEIGHT] = {"weight", "a whole number from 1 to 1000", 1, WEIGHT_MOST},
};

struct wishes {
	struct subject subject;
	unsigned subjects;
	unsigned given; /* a bit for each kind */
	uint64_t values[QOS_KINDS];
	bool json;
};

static int take_setting(struct wishes *wishes, enum rule_kind kind, const char *typed)
{
	size_t length = strlen(typed);
	bool has_unit_of_time = length > 2 && !strcasecmp(typed + length - 2, "/s");
	AUTO_FREE char *text = strndup(typed, has_unit_of_time ? length - 2 : length);
	uint64_t *value = &wishes->values[kind];

	wishes->given |= 1U << kind;
	*value = 0;
	if (!strcasecmp(typed, "none"))
		return 0;
	if (text &&
	    !(kind == RULE_BANDWIDTH ? size_parse(text, value)
				     : number_parse(text, 0, UINT64_MAX, value)) &&
	    *value >= settings[kind].least && *value <= settings[kind].most)
		return 0;
	if (kind == RULE_BANDWIDTH && strchr(typed, '.'))
		return command_bad_usage(COMMAND,
					 "--bandwidth takes no fractions, as in \"%s\"; use a "
					 "smaller unit, as 1536KiB for 1.5MiB",
					 text_excerpt(typed, length).text);
	return command_bad_usage(COMMAND, "--%s takes %s, or none; not \"%s\"", settings[kind].name,
				 settings[kind].wanted, text_excerpt(typed, length).text);
}

static int take(void *context, int option, const char *value)
{
	struct wishes *wishes = context;
	struct problem problem;
	int64_t uid = 0;
	int status;

	wishes->subjects += option == OPTION_JOB || option == OPTION_USER;
	switch (option) {
	case OPTION_JOB:
		wishes->subject = subject_of_job(value);
		return job_name_check(value, &problem)
			       ? command_bad_usage(COMMAND, "%s", problem.text)
			       : 0;
	case OPTION_USER:
		status = arguments_take_user(COMMAND, value, &uid);
		wishes->subject.uid = (uint32_t)uid;
		return status;
	case OPTION_JSON:
		wishes->json = true;
		return 0;
	default:
		return take_setting(wishes, option - OPTION_SETTING, value);
	}
}

static const struct syntax syntax = {
	.command = COMMAND,
	.help = "Usage: spillway qos set (--job J | --user U) [--bandwidth R] [--ops N] [--weight "
		"W]\n"
		"       spillway qos clear (--job J | --user U)\n"
		"       spillway qos list [--job J | --user U] [--json]\n"
		"Limits a job or a user, on all servers together. A limit delays, and never "
		"fails.\n"
		"Only administrators may set and clear. The value \"none\" clears one setting.\n"
		"\n"
		"  -c, --config FILE  the config; else $SPILLWAY_CONF, else /etc/spillway.conf\n"
		"      --job J        a job, as in $SPILLWAY_JOB or $SLURM_JOB_ID\n"
		"      --user U       all the jobs of a user, by name or number\n"
		"      --bandwidth R  bytes read and written a second, as in 20MiB\n"
		"      --ops N        requests a second\n"
		"      --weight W     its share of a busy server, from 1 (the default) to 1000\n"
		"      --json         print a JSON object with the list \"limits\"\n",
	.options =
		(const struct option[]){
			{"job", required_argument, NULL, OPTION_JOB},
			{"user", required_argument, NULL, OPTION_USER},
			{"bandwidth", required_argument, NULL, OPTION_SETTING + RULE_BANDWIDTH},
			{"ops", required_argument, NULL, OPTION_SETTING + RULE_OPS},
			{"weight", required_argument, NULL, OPTION_SETTING + RULE_WEIGHT},
			{"json", no_argument, NULL, OPTION_JSON},
			COMMON_OPTIONS},
	.operands = OPERANDS_OPTIONAL,
	.take = take,
};

static struct path name_of(const struct subject *subject)
{
	return path_format("%s", subject->job[0] ? subject->job : user_word(subject->uid).text);
}

static json_t *describe(const struct subject *subject, const uint64_t values[QOS_KINDS])
{
	json_t *object = json_pack("{s:o}", subject->job[0] ? "job" : "user",
				   json_text(name_of(subject).text));

	if (!subject->job[0])
		json_object_set_new(object, "uid", json_integer(subject->uid));
	for (int kind = 0; kind < QOS_KINDS; kind++)
		json_object_set_new(object, settings[kind].name,
				    values[kind] ? json_integer((json_int_t)values[kind])
						 : json_null());
	return object;
}

/* The name comes last, since it can have any width. */
static void print_row(const struct subject *subject, const uint64_t values[QOS_KINDS])
{
	char cells[QOS_KINDS][24] = {"-", "-", "-"};

	if (values[RULE_BANDWIDTH])
		sprintf(cells[RULE_BANDWIDTH], "%s/s", size_label(values[RULE_BANDWIDTH]).text);
	for (int kind = RULE_OPS; kind < QOS_KINDS; kind++)
		if (values[kind])
			sprintf(cells[kind], "%ju", (uintmax_t)values[kind]);
	print_line("%12s  %10s  %6s  %s %s", cells[RULE_BANDWIDTH], cells[RULE_OPS],
		   cells[RULE_WEIGHT], subject->job[0] ? "job" : "user", name_of(subject).text);
}

static int list(const struct rules *rules, const struct wishes *wishes)
{
	json_t *limits = wishes->json ? json_array() : NULL;

	if (!limits)
		print_line("%12s  %10s  %6s  FOR", "BANDWIDTH", "OPS", "WEIGHT");
	for (size_t i = 0; i < rules->count;) {
		const struct subject *subject = &rules->list[i].subject;
		uint64_t values[RULE_KINDS] = {0};

		for (; i < rules->count && !subject_compare(&rules->list[i].subject, subject); i++)
			values[rules->list[i].kind] = rules->list[i].value;
		if (!(values[RULE_BANDWIDTH] | values[RULE_OPS] | values[RULE_WEIGHT]) ||
		    (wishes->subjects && subject_compare(subject, &wishes->subject)))
			continue;
		if (limits)
			json_array_append_new(limits, describe(subject, values));
		else
			print_row(subject, values);
	}
	return limits ? print_json(json_pack("{s:o}", "limits", limits))
		      : command_finish(EXIT_SUCCESS);
}

static int change(struct decree *decree, const struct wishes *wishes)
{
	struct problem problem;
	int error = 0;

	for (unsigned kind = 0; kind < QOS_KINDS && !error; kind++) {
		struct rule rule = {wishes->subject, kind, .value = wishes->values[kind]};

		if (wishes->given >> kind & 1)
			error = decree_add(decree, rule, &problem);
	}
	return error || decree_issue(decree, &problem) ? command_fail(&problem) : EXIT_SUCCESS;
}

static int check_usage(const char *action, struct wishes *wishes)
{
	if (!action)
		return command_bad_usage(COMMAND, "say set, clear or list");

	bool sets = !strcmp(action, "set"), lists = !strcmp(action, "list");

	if (!sets && !lists && strcmp(action, "clear") != 0)
		return command_bad_usage(COMMAND, "say set, clear or list, not \"%s\"",
					 text_brief(action).text);
	if (wishes->subjects > 1 || (!wishes->subjects && !lists))
		return command_bad_usage(COMMAND, "give one --job or one --user");
	if (sets != (wishes->given != 0))
		return command_bad_usage(COMMAND, "%s takes %s of --bandwidth, --ops and --weight",
					 action, sets ? "at least one" : "none");
	if (!sets && !lists)
		wishes->given = (1U << QOS_KINDS) - 1;
	return 0;
}

int command_qos(int argc, char **argv, const char *config_path)
{
	struct arguments arguments = {.config = config_path};
	struct wishes wishes = {0};
	struct problem problem;
	struct config config;
	struct decree decree;

	if (!arguments_parse(&syntax, argc, argv, &wishes, &arguments))
		return arguments.status;

	int status = check_usage(arguments.operands[0], &wishes);

	if (status)
		return status;
	if (config_load(arguments.config, false, &config, &problem))
		return command_fail(&problem);
	if (decree_open(&decree, &config, &problem))
		status = command_fail(&problem);
	else
		status = wishes.given ? change(&decree, &wishes) : list(&decree.rules, &wishes);
	decree_close(&decree);
	config_free(&config);
	return status;
}
