#include "spillway/job/plan.h"
#include "tests/unit/unit.h"

#define BUFFER "#BB_LUA pool=default capacity=1G\n"

static const char site[] = "[lwfs]\nservers = a\nexport = /lustre\nmount = /lwfs\n"
			   "[rofs]\nservers = a\nmount = /rofs\n";
static const char example[] = "#!/bin/sh\n"
			      "#SBATCH -N 16\n"
			      "\n"
			      "#BB_LUA pool=default capacity=2TiB\n"
			      "#BB_LUA stage_in source=/lwfs/me/input/ destination=input/\n"
			      "#BB_LUA stage_out source=ckpt/ destination=/lwfs/me/run-%j/\n"
			      "#BB_LUA rofs image=torch:2.4\n"
			      "srun spillway run ./sim $HADAFS_JOB_DIR\n";
static const char example_as_stored[] =
	"#BB_LUA pool=default capacity=2199023255552\n"
	"#BB_LUA stage_in source='/lwfs/me/input/' destination='input/'\n"
	"#BB_LUA stage_out source='ckpt/' destination='/lwfs/me/run-7/'\n"
	"#BB_LUA rofs image=torch:2.4\n";

static struct config config;
static struct problem problem;

static int parse_bytes(const char *script, size_t size, struct plan *plan)
{
	struct reading reading = {&config, .symbols = {"7", "me", "/lwfs/my work"}};

	return plan_parse(script, size, &reading, plan, &problem);
}

static void assert_gives(const char *script, const char *stored)
{
	AUTO_PLAN struct plan plan = {0};

	if (parse_bytes(script, strlen(script), &plan))
		fail_msg("%s: %s", script, problem.text);

	AUTO_FREE char *text = plan_format(&plan);

	assert_string_equal(text, stored);
}

static void assert_refused(const char *script, const char *line, const char *cause)
{
	AUTO_PLAN struct plan plan = {0};

	if (!parse_bytes(script, strlen(script), &plan))
		fail_msg("%s was accepted", script);
	assert_memory_equal(problem.text, line, strlen(line));
	assert_contains(problem.text, cause);
}

static void example_is_read_however_it_was_saved(UNUSED void **state)
{
	char saved[2 * sizeof(example)], *end = stpcpy(saved, "\xef\xbb\xbf");

	assert_gives(example, example_as_stored);
	for (const char *each = strstr(example, "#BB_LUA"); *each; each++)
		end = *each == '\n' ? stpcpy(end, " \r\n") : mempcpy(end, each, 1);
	*end = '\0';
	assert_gives(saved, example_as_stored);
	assert_gives("#BB_LUA rofs\timage=a", "#BB_LUA rofs image=a\n");
	assert_gives("#BB_LUA capacity=4k \\\r\n#BB_LUA   pool=default # small\r\n\r\n#BB_LUA\n",
		     "#BB_LUA pool=default capacity=4096\n");
}

static void what_is_no_directive_is_left_alone(UNUSED void **state)
{
	assert_gives("", "");
	assert_gives("##BB_LUA oops\n# BB_LUA oops\n#BBC news\necho '#BB_LUA oops'\n", "");
	assert_gives("sbatch <<END\n#BB_LUA for another job\nEND\n", "");
}

static void capacities_are_read_as_slurm_reads_them(UNUSED void **state)
{
	static const char *const good[][2] = {{"8192", "8192"},	  {"5k", "5120"},
					      {"5KiB", "5120"},	  {"5kb", "5000"},
					      {"3MB", "3000000"}, {"1m", "1048576"}};
	static const char *const bad[] = {"0",	   "0GB",    "1",     "1.5T",
					  "1G,",   "2nodes", "-1G",   "G",
					  "8192B", "1E",     "2048P", "99999999999999999999"};

	for (size_t i = 0; i < ARRAY_SIZE(good); i++)
		assert_gives(path_format("#BB_LUA pool=default capacity=%s", good[i][0]).text,
			     path_format("#BB_LUA pool=default capacity=%s\n", good[i][1]).text);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_refused(path_format("#BB_LUA pool=default capacity=%s", bad[i]).text,
			       "line 1 ", "is no capacity");
}

static void paths_keep_their_meaning(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{"source=%d/a%% destination=.", "source='/lwfs/my work/a%' destination='./'"},
		{"destination=a//./b/. source=/lustre", "source='/lustre' destination='a/b/'"},
		{"source='/lwfs/$x *' destination=$HADAFS_JOB_DIR",
		 "source='/lwfs/$x *' destination='./'"},
		{"source=/lwfs/a=b#c destination=\"${HADAFS_JOB_DIR}/it's\"",
		 "source='/lwfs/a=b#c' destination='it'\"'\"'s'"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_gives(path_format(BUFFER "#BB_LUA stage_in %s", cases[i][0]).text,
			     path_format("#BB_LUA pool=default capacity=1073741824\n"
					 "#BB_LUA stage_in %s\n",
					 cases[i][1])
				     .text);
}

static void mistakes_are_named_with_their_line(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{"#BB_LUA stage-in source=/lwfs/a destination=b", "did you mean \"stage_in\"?"},
		{"#BB_LUA stage_in sorce=/lwfs/a destination=b", "did you mean \"source\"?"},
		{"#BB_LUA stage_in source=/lwfs/a", "lacks destination="},
		{"#BB_LUA stage_in source=/lwfs/a b destination=c", "quote a path"},
		{"#BB_LUA stage_in source= /lwfs/a destination=c", "right after"},
		{"#BB_LUA stage_in source=/lwfs/a source=/lwfs/b", "give source= once"},
		{"#BB_LUA stage_in source='/lwfs/a destination=c", "never closed"},
		{"#BB_LUA stage_in source=input destination=c", "start it with %d/"},
		{"#BB_LUA stage_in source=/lwfsx/a destination=c", "give a path under /lwfs"},
		{"#BB_LUA stage_in source=$HOME/a destination=c", "no shell reads"},
		{"#BB_LUA stage_in source=/lwfs/$1 destination=c", "no shell reads"},
		{"#BB_LUA stage_out source=a destination=/lwfs/$(date)", "no shell reads"},
		{"#BB_LUA stage_out source=a destination=/lwfs/`date`", "no shell reads"},
		{"#BB_LUA stage_in source=~/a destination=c", "no shell reads"},
		{"#BB_LUA stage_in source=/lwfs/a destination=../c", "with no \"..\""},
		{"#BB_LUA stage_out source=/lwfs/a destination=/lwfs/c", "in the job's directory"},
		{"#BB_LUA stage_out source=*.h5 destination=/lwfs/c", "wildcard"},
		{"#BB_LUA stage_out source=a destination=/lwfs/%J", "%J stands for nothing"},
		{"#BB_LUA stage_out source=a destination=/lwfs/100%", "% stands for nothing"},
		{"#BB_LUA stage_out source=a destination=/lwfs/%x", "only under Slurm"},
		{"#BB_LUA stage_out source=a destination=/lwfs/capacity=1", "Slurm would take"},
		{"#BB_LUA stage_out source=a\\\\b destination=/lwfs/c", "two backslashes"},
		{"#BB_LUA stage_out source=a \\", "the next line must start"},
		{"#BB_LUA rofs image=a\033[2J", "\\x1b"},
		{"#BB_LUA rofs image=a/b", "not NAME or NAME:VERSION"},
		{"#BB_LUA pool=default capacity=1G", "has a capacity already"},
		{"#BB_LUA pool=default Capacity=1G", "did you mean \"capacity\"?"},
		{"#BB_LUArofs image=a", "exactly \"#BB_LUA \""},
		{"#BB-LUA rofs image=a", "exactly \"#BB_LUA \""},
		{"#BB_LAU rofs image=a", "exactly \"#BB_LUA \""},
		{"  #BB_LUA rofs image=a", "first column"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_refused(path_format("#!/bin/sh\n" BUFFER "%s\ntrue\n", cases[i][0]).text,
			       "line 3 (", cases[i][1]);
	assert_refused("#BB_LUA capacity=1G\tpool=default", "line 1 ", "Slurm would misread");
	assert_refused("#BB_LUA pool='default' capacity=1G", "line 1 ", "Slurm would misread");
	assert_refused("#!/bin/sh\r#BB_LUA rofs image=a\r", "line 1:", "line endings");
	assert_refused("#!/bin/sh\n \n" BUFFER, "line 3 ", "after line 2");
	assert_refused("\n#BB_LUA stage_in source=/lwfs destination=.", "line 2:", "capacity=");
	assert_refused("#BB_LUA rofs image=a:1\n#BB_LUA rofs image=a:2", "line 2 ",
		       "has a already");
}

static void limits_are_refused(UNUSED void **state)
{
	AUTO_FREE char *script = malloc(MIB);
	char *end = stpcpy(script, BUFFER);

	for (int i = 0; i <= PLAN_COPIES_MAX; i++)
		end = stpcpy(end, "#BB_LUA stage_in source=/lwfs/a destination=.\n");
	assert_refused(script, "line 66 ", "up to 64 copies");
	end = stpcpy(script, BUFFER);
	for (int i = 0; i < 20; i++)
		end += sprintf(end, "#BB_LUA stage_in source=/lwfs/%03000d destination=.\n", i);
	assert_refused(script, "line 21 ", "in all");
	sprintf(script, BUFFER "#BB_LUA stage_in source=/lwfs/%04000d destination=.", 0);
	assert_refused(script, "line 2 ", "a path has over");
	sprintf(script, "#BB_LUA rofs image=%0100000d", 0);
	assert_refused(script, "line 1 ", "make it shorter");
}

static char *random_path(struct dice *dice, const char *start)
{
	static const char *const parts[] = {"a",  " ", "'", "\"", "%j",	  "$HOME", "\\\\",     "#",
					    "\t", "*", "=", "~",  "\xff", "/b",	   "capacity="};
	struct path path = path_format("%s", start);

	for (unsigned left = dice_throw(dice, 12); left; left--)
		path = path_format("%s%s", path.text, dice_pick(dice, parts));
	return strdup(path_format("%s%s", path.text, dice_throw(dice, 2) ? "/" : "").text);
}

static void any_plan_survives_being_stored(UNUSED void **state)
{
	struct dice dice = dice_start();

	for (int round = 0; round < 500; round++) {
		AUTO_PLAN struct plan plan = {
			.pool = "default", .capacity = PLAN_CAPACITY_MIN + dice_number(&dice, 59)};
		AUTO_PLAN struct plan read = {0};

		for (unsigned count = dice_throw(&dice, 5); plan.copy_count < count;)
			plan.copies[plan.copy_count++] =
				(struct copying){dice_throw(&dice, 2), random_path(&dice, "/g"),
						 random_path(&dice, "i")};

		AUTO_FREE char *text = plan_format(&plan);

		if (plan_parse(text, strlen(text), &(struct reading){.is_verbatim = true}, &read,
			       &problem))
			fail_msg("%s: %s", text, problem.text);
		assert_int_equal(read.capacity, plan.capacity);
		assert_int_equal(read.copy_count, plan.copy_count);
		for (size_t i = 0; i < plan.copy_count; i++) {
			assert_int_equal(read.copies[i].is_out, plan.copies[i].is_out);
			assert_string_equal(read.copies[i].global, plan.copies[i].global);
			assert_string_equal(read.copies[i].inner, plan.copies[i].inner);
		}
	}
}

static void damaged_script_is_refused_by_line_or_stays_in_bounds(UNUSED void **state)
{
	struct dice dice = dice_start();
	unsigned refusals = 0;

	for (int round = 0; round < 3000; round++) {
		uint32_t size = sizeof(example) - 1;
		AUTO_FREE uint8_t *script = dice_damage(&dice, example, &size);
		AUTO_PLAN struct plan plan = {0};

		if (parse_bytes((const char *)script, size, &plan)) {
			assert_memory_equal(problem.text, "line ", 5);
			refusals++;
			continue;
		}
		for (size_t i = 0; i < plan.copy_count; i++) {
			assert_non_null(global_root_of(&config, plan.copies[i].global));
			assert_int_not_equal(plan.copies[i].inner[0], '/');
		}
	}
	assert_in_range(refusals, 500, 2900);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(example_is_read_however_it_was_saved),
		cmocka_unit_test(what_is_no_directive_is_left_alone),
		cmocka_unit_test(capacities_are_read_as_slurm_reads_them),
		cmocka_unit_test(paths_keep_their_meaning),
		cmocka_unit_test(mistakes_are_named_with_their_line),
		cmocka_unit_test(limits_are_refused),
		cmocka_unit_test(any_plan_survives_being_stored),
		cmocka_unit_test(damaged_script_is_refused_by_line_or_stays_in_bounds),
	};

	if (config_parse("/etc/spillway.conf", site, strlen(site), &config, &problem))
		return puts(problem.text);

	int failures = cmocka_run_group_tests(tests, NULL, NULL);

	config_free(&config);
	return failures;
}
