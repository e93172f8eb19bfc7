/* mount.lwfs's command line. Messages go to the file "log". */
#include "core/setup/command.h"
#include "core/setup/log.h"
#include "lwfs/fuse/options.h"
#include "tests/unit/unit.h"

#define GO_ON (-1)
#define LINE_SIZE 1024

struct parsed {
	struct mount_options options;
	char words[LINE_SIZE];
	char kernel[LINE_SIZE];
};

/* `line` has '|' between the arguments. */
static int parse(struct parsed *parsed, const char *line)
{
	char *argv[64] = {"mount.lwfs"};
	char *rest = parsed->words;
	int argc = 1;

	*parsed = (struct parsed){0};
	snprintf(parsed->words, LINE_SIZE, "%s", line);
	while (rest && *rest)
		argv[argc++] = strsep(&rest, "|");
	unlink("log");
	assert_int_equal(log_to_file("log", NULL), 0);
	optind = 0;

	int status = mount_options_read(argc, argv, "mount.lwfs", "", &parsed->options);

	snprintf(parsed->kernel, LINE_SIZE, "%s", parsed->options.kernel ?: "");
	free(parsed->options.kernel);
	return status;
}

static void assert_refused(const char *line, const char *reason)
{
	struct parsed parsed;

	assert_int_equal(parse(&parsed, line), EXIT_USAGE);
	assert_contains(read_file("log").text, reason);
}

static void line_from_mount_is_understood(void **state UNUSED)
{
	struct parsed parsed;
	const struct mount_options *options = &parsed.options;

	assert_int_equal(parse(&parsed, "a:/data|/mnt|-fnv|-o|rw,_netdev,key=/k|-t|lwfs"), GO_ON);
	assert_string_equal(options->source, "a:/data");
	assert_string_equal(options->point, "/mnt");
	assert_string_equal(options->key, "/k");
	assert_string_equal(parsed.kernel, "rw");
	assert_true(options->fake && !options->sloppy && !options->foreground);
}

static void long_options_need_no_operands(void **state UNUSED)
{
	struct parsed parsed;
	const struct mount_options *options = &parsed.options;

	assert_int_equal(parse(&parsed, "--config=c|--pid-file|p|--log-file|l|--foreground"),
			 GO_ON);
	assert_string_equal(options->config, "c");
	assert_string_equal(options->pid_file, "p");
	assert_string_equal(options->log_file, "l");
	assert_true(options->foreground && !options->fake && !options->source && !options->point);
}

static void mistakes_are_refused_with_the_way_out(void **state UNUSED)
{
	assert_refused("a:/data", "both what to mount and where");
	assert_refused("a:/data|/mnt|more", "both what to mount and where");
	assert_refused("-o", "-o needs a value");
	assert_refused("-o|key", "key= needs a value");
	assert_refused("-s|-o|key=,ro", "key= needs a value");
	assert_refused("-o|consistancy=strict", "did you mean \"consistency\"");
	assert_refused("--forground", "did you mean --foreground");
}

static void assert_kernel_gets(const char *line, const char *list)
{
	struct parsed parsed;

	assert_int_equal(parse(&parsed, line), GO_ON);
	assert_string_equal(parsed.kernel, list);
}

static void only_the_four_contexts_go_to_the_kernel(void **state UNUSED)
{
	assert_kernel_gets("-o|context=a,fscontext=b,defcontext=c,rootcontext=d",
			   "context=a,fscontext=b,defcontext=c,rootcontext=d");
	assert_kernel_gets("-o|key=/context=1,x-context=2", "");
	assert_refused("-o|mycontext=a", "unknown option");
}

static void comma_between_double_quotes_stays_in_its_option(void **state UNUSED)
{
	struct parsed parsed;

	assert_kernel_gets("-o|context=\"u:r:t:s0:c1,c2\",ro", "context=\"u:r:t:s0:c1\\,c2\",ro");
	assert_int_equal(parse(&parsed, "-o|key=\"/a,b\",comment=\"x,y\""), GO_ON);
	assert_string_equal(parsed.options.key, "/a,b");
	assert_refused("-o|key=\"\"", "key= needs a value");
	assert_refused("-o|context=\"a,ro", "the closing \" is missing");
}

static void backslash_is_escaped_for_libfuse(void **state UNUSED)
{
	assert_kernel_gets("-o|context=a\\054b\\,ro", "context=a\\\\054b\\\\,ro");
}

static const char *const own_names[] = {"config", "consistency", "key", "log_file", "pid_file"};

/* A command line, and what it should come to. */
struct model {
	char line[LINE_SIZE];
	char kernel[LINE_SIZE];
	const char *own[ARRAY_SIZE(own_names)];
};

static void add(char *text, const char *first, const char *second)
{
	size_t used = strlen(text);

	assert_in_range(snprintf(text + used, LINE_SIZE - used, "%s%s", first, second), 0,
			LINE_SIZE - used - 1);
}

static void add_separated(struct dice *dice, struct model *model, const char *option)
{
	static const char *const separators[] = {",",	",",	",,",	      ", ",
						 ",\t", "|-o|", "|--options="};

	add(model->line, dice_pick(dice, separators), option);
}

static void add_known_options(struct dice *dice, struct model *model)
{
	static const char *const kernel[] = {"ro", "rw", "nosuid", "noatime", "fscontext=u:r:t"};
	static const char *const ignored[] = {"defaults", "_netdev", "user=ann", "x-systemd.a=1"};
	static const char *const values[] = {"strict", "/a b", "a=b", "ro", "-o", "*"};

	for (unsigned left = dice_throw(dice, 8); left; left--) {
		unsigned kind = dice_throw(dice, 3);
		unsigned own = dice_throw(dice, ARRAY_SIZE(own_names));
		const char *option = dice_pick(dice, kernel);

		if (kind == 0) {
			add_separated(dice, model, option);
			add(model->kernel, *model->kernel ? "," : "", option);
		} else if (kind == 1) {
			add_separated(dice, model, dice_pick(dice, ignored));
		} else {
			model->own[own] = dice_pick(dice, values);
			add_separated(dice, model, own_names[own]);
			add(model->line, "=", model->own[own]);
		}
	}
}

static void assert_parses_as(const char *line, const struct model *model)
{
	struct parsed parsed;
	const struct mount_options *options = &parsed.options;

	assert_int_equal(parse(&parsed, line), GO_ON);

	const char *own[] = {options->config, options->consistency, options->key, options->log_file,
			     options->pid_file};

	for (size_t i = 0; i < ARRAY_SIZE(own); i++)
		assert_string_equal(own[i] ?: "unset", model->own[i] ?: "unset");
	assert_string_equal(parsed.kernel, model->kernel);
	assert_string_equal(read_file("log").text, "");
}

static void last_value_wins_and_the_kernel_gets_its_options_in_order(void **state UNUSED)
{
	struct dice dice = dice_start();

	for (int round = 0; round < 1000; round++) {
		struct model model = {.line = "-o|auto"};

		add_known_options(&dice, &model);
		assert_parses_as(model.line, &model);
	}
}

static void unknown_option_anywhere_is_refused_unless_sloppy(void **state UNUSED)
{
	static const char *const unknown[] = {"r", "rox", "ro=1", "keys=k", "=", "*", "fd=3"};
	struct dice dice = dice_start();

	for (int round = 0; round < 1000; round++) {
		struct model model = {.line = "-s|-o|auto"};

		add_known_options(&dice, &model);
		add_separated(&dice, &model, dice_pick(&dice, unknown));
		add_known_options(&dice, &model);
		assert_parses_as(model.line, &model);
		assert_refused(model.line + strlen("-s|"), "unknown option");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(line_from_mount_is_understood),
		scratch_test(long_options_need_no_operands),
		scratch_test(mistakes_are_refused_with_the_way_out),
		scratch_test(only_the_four_contexts_go_to_the_kernel),
		scratch_test(comma_between_double_quotes_stays_in_its_option),
		scratch_test(backslash_is_escaped_for_libfuse),
		scratch_test(last_value_wins_and_the_kernel_gets_its_options_in_order),
		scratch_test(unknown_option_anywhere_is_refused_unless_sloppy),
	};

	log_start("mount.lwfs");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
