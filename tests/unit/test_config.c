#include <errno.h>

#include "core/setup/config.h"
#include "core/setup/inifile.h"
#include "tests/unit/unit.h"

#define PATH "/site/spillway.conf"

static const char *const sample[][2] = {
	{"cluster"},
	{"key", "secrets/key"},
	{"run_dir", "/run//sw/"},
	{"log_dir", "/var/log/run#2"},
	{"log_level", "debug"},
	{"transport", "tcp"},
	{"node", "7"},
	{"lease", "30"},
	{"spin_us", "0"},
	{"lwfsd-1"},
	{"listen", "0.0.0.0"},
	{"path", "/mnt/the lustre"},
	{"lwfs"},
	{"servers", "fwd01, fwd02:7200"},
	{"export", "/lustre"},
	{"mount", "./lwfs"},
	{"consistency", "strict"},
	{"root_squash", "no"},
	{"threads", "16"},
	{"read_ahead", "8M"},
};

static void assert_is_sample(const struct config *config)
{
	const struct service_config *lwfs = &config->lwfs.service;

	assert_string_equal(config->cluster.key, "/site/secrets/key");
	assert_string_equal(config->cluster.run_dir, "/run/sw");
	assert_string_equal(config->cluster.log_dir, "/var/log/run#2");
	assert_int_equal(config->cluster.log_level, LOG_LEVEL_DEBUG);
	assert_int_equal(config->cluster.transport, TRANSPORT_TCP);
	assert_int_equal(config->cluster.node, 7);
	assert_int_equal(config->cluster.lease, 30);
	assert_int_equal(config->cluster.spin_us, 0);
	assert_int_equal(lwfs->servers.count, 2);
	assert_string_equal(host_label(&lwfs->servers.hosts[1]).text, "fwd02:7200");
	assert_string_equal(host_label(&lwfs->server[0].listen).text, "fwd01:7100");
	assert_string_equal(host_label(&lwfs->server[1].listen).text, "0.0.0.0:7200");
	assert_string_equal(lwfs->server[0].path, "/lustre");
	assert_string_equal(lwfs->server[1].path, "/mnt/the lustre");
	assert_string_equal(lwfs->mount, "/site/lwfs");
	assert_int_equal(lwfs->consistency, CONSISTENCY_STRICT);
	assert_false(lwfs->root_squash);
	assert_int_equal(lwfs->threads, 16);
	assert_int_equal(lwfs->read_ahead, 8 * MIB);
}

static struct config parse(const char *text)
{
	struct problem problem;
	struct config config;

	if (config_parse(PATH, text, strlen(text), &config, &problem))
		fail_msg("%s, in:\n%s", problem.text, text);
	return config;
}

static void assert_bytes_refused(const char *text, size_t size, const char *message)
{
	struct problem problem;
	struct config config;

	assert_int_equal(config_parse(PATH, text, size, &config, &problem), -EINVAL);
	assert_contains(problem.text, message);
}

static void assert_refused(const char *text, const char *message)
{
	assert_bytes_refused(text, strlen(text), message);
}

static void empty_file_gives_the_defaults(void **state UNUSED)
{
	struct config config = parse("");

	assert_string_equal(config.cluster.key, "/etc/spillway/key");
	assert_string_equal(config.cluster.run_dir, "/run/spillway");
	assert_null(config.cluster.log_dir);
	assert_int_equal(config.cluster.log_level, LOG_LEVEL_INFO);
	assert_int_equal(config.cluster.transport, TRANSPORT_AUTO);
	assert_int_equal(config.cluster.node, -1);
	assert_int_equal(config.cluster.lease, 60);
	assert_int_equal(config.cluster.spin_us, 100);
	assert_int_equal(config.lwfs.service.servers.count, 0);
	assert_int_equal(config.lwfs.service.consistency, CONSISTENCY_CLOSE);
	assert_true(config.lwfs.service.root_squash);
	assert_int_equal(config.lwfs.service.threads, 128);
	assert_int_equal(config.lwfs.service.read_ahead, 4 * MIB);
	config_free(&config);
}

static void hadafs_needs_only_its_servers(void **state UNUSED)
{
	struct config config = parse("[hadafs]\nservers = bb1, bb2:9000");
	const struct hadafs_config *hadafs = &config.hadafs;
	const struct host mesh[] = {hadafs_mesh_host(hadafs, 0), hadafs_mesh_host(hadafs, 1)};

	assert_string_equal(host_label(&hadafs->service.server[0].listen).text, "bb1:7200");
	assert_string_equal(host_label(&mesh[0]).text, "bb1:7201");
	assert_string_equal(host_label(&mesh[1]).text, "bb2:9001");
	assert_string_equal(hadafs->group, "default");
	assert_null(hadafs->service.server[1].store);
	assert_int_equal(hadafs->service.consistency, CONSISTENCY_CLOSE);
	assert_true(hadafs->service.root_squash);
	assert_int_equal(hadafs->patience, 30);
	config_free(&config);
}

static void hadafs_keys_stay_apart_from_those_of_lwfs(void **state UNUSED)
{
	struct config config = parse("[hadafsd-1]\nstore = own\nlisten = 0.0.0.0\n"
				     "[hadafs]\nservers = bb[1-2]\nmesh = ib1, ib2:5\n"
				     "group = job-7.a_b\nstore = /ssd\nmount = /bb\n"
				     "consistency = async\nthreads = 3\npatience = 2");
	const struct service_config *service = &config.hadafs.service;

	assert_string_equal(host_label(&config.hadafs.mesh.hosts[0]).text, "ib1:7201");
	assert_int_equal(hadafs_mesh_host(&config.hadafs, 1).port, 5);
	assert_string_equal(host_label(&service->server[1].listen).text, "0.0.0.0:7200");
	assert_string_equal(service->server[0].store, "/ssd");
	assert_string_equal(service->server[1].store, "/site/own");
	assert_string_equal(config.hadafs.group, "job-7.a_b");
	assert_string_equal(service->mount, "/bb");
	assert_int_equal(service->consistency, CONSISTENCY_ASYNC);
	assert_int_equal(service->threads, 3);
	assert_int_equal(config.hadafs.patience, 2);
	assert_int_equal(config.lwfs.service.threads, 128);
	assert_null(config.lwfs.service.mount);
	config_free(&config);
}

static void mesh_must_fit_the_servers(void **state UNUSED)
{
	assert_refused("[hadafs]\nmesh = a\nservers = a,b",
		       PATH ":2: in [hadafs], \"mesh\" lists 1 and \"servers\" 2");
	assert_refused("[hadafs]\nmesh = a", "lists 1 and \"servers\" 0");
	assert_refused("[hadafs]\n\nservers = a:[7200-7201]", ":3: in [hadafs], a:7201 is both");
	assert_refused("[hadafs]\nservers = a,b\nmesh = c,a:7200", ":3: in [hadafs], a:7200 is");
	assert_refused("[hadafs]\nservers = a:65535", "a:65535 has no next port");
}

static void group_is_a_short_plain_word(void **state UNUSED)
{
	char text[128];

	sprintf(text, "[hadafs]\ngroup = %0*d", CONFIG_GROUP_MAX, 0);
	struct config config = parse(text);

	config_free(&config);
	sprintf(text, "[hadafs]\ngroup = %0*d", CONFIG_GROUP_MAX + 1, 0);
	assert_refused(text, "is not a name");
	assert_refused("[hadafs]\ngroup = a/b", ":2: group in [hadafs]: \"a/b\" is not a name");
	assert_refused("[hadafs]\ngroup = -o", "start with a letter or digit");
}

static char *write_in_any_case(struct dice *dice, char *end, const char *word)
{
	for (; *word; word++)
		*end++ = *word >= 'a' && dice_throw(dice, 4) == 0 ? (char)(*word - 'a' + 'A')
								  : *word;
	return end;
}

/* Writes the sample in a random style, with its entry `spoiled` misspelt. Returns that line. */
static unsigned write_sample(struct dice *dice, char *end, size_t spoiled)
{
	static const char *const blanks[] = {"", " ", "\t", "   "};
	static const char *const comments[] = {"", "", " # it's = [x]", "\t; \"why\""};
	static const char *const newlines[] = {"\n", "\r\n", "\r"};
	static const char *const quotes[] = {"", "\"", "'"};
	const char *newline = dice_pick(dice, newlines);
	unsigned line = 1, spoiled_line = 0;

	end = stpcpy(end, dice_throw(dice, 2) ? "\xef\xbb\xbf" : "");
	for (size_t i = 0; i < ARRAY_SIZE(sample); i++, line++) {
		const char *value = sample[i][1];
		const char *quote = dice_pick(dice, quotes);
		const char *blank = dice_pick(dice, blanks);

		for (; dice_throw(dice, 3) == 0; line++)
			end += sprintf(end, "%s%s", dice_pick(dice, comments), newline);
		end += sprintf(end, "%s%s", dice_pick(dice, blanks), value ? "" : "[");
		end = write_in_any_case(dice, end, sample[i][0]);
		if (i == spoiled) {
			*end++ = 'q';
			spoiled_line = line;
		}
		if (value)
			end += sprintf(end, "%s=%s%s%s%s", blank, blank, quote, value, quote);
		else
			end += sprintf(end, "%s]", blank);
		end += sprintf(end, "%s%s", dice_pick(dice, comments),
			       i + 1 < ARRAY_SIZE(sample) || dice_throw(dice, 2) ? newline : "");
	}
	return spoiled_line;
}

static void style_of_writing_changes_nothing(void **state UNUSED)
{
	struct dice dice = dice_start();

	for (int round = 0; round < 1000; round++) {
		char text[8 * KIB];

		write_sample(&dice, text, SIZE_MAX);
		struct config config = parse(text);

		assert_is_sample(&config);
		config_free(&config);
	}
}

static void misspelling_is_found_on_its_line_in_any_style(void **state UNUSED)
{
	struct dice dice = dice_start();

	for (int round = 0; round < 1000; round++) {
		size_t spoiled = dice_throw(&dice, ARRAY_SIZE(sample));
		char text[8 * KIB], message[64];

		sprintf(message, PATH ":%u: unknown", write_sample(&dice, text, spoiled));
		assert_refused(text, message);
		sprintf(message, "did you mean \"%.5s", sample[spoiled][0]);
		assert_refused(text, message);
	}
}

#define VALUE_SIZE 32

static int keep_value(void *context, const struct inifile_entry *entry,
		      struct problem *problem UNUSED)
{
	snprintf(context, VALUE_SIZE, "%s", entry->value);
	return 0;
}

static void any_value_that_is_written_reads_back(void **state UNUSED)
{
	static const char *const pieces[] = {"a",  " ", "\t", "#",	";",	  "\"",	 "'",
					     "\\", "=", "[",  "\u00a0", "\u201c", "\xff"};
	struct dice dice = dice_start();

	for (int round = 0; round < 5000; round++) {
		char value[VALUE_SIZE] = "", read_back[VALUE_SIZE] = "?", line[128];
		FILE *out = fmemopen(line, sizeof(line), "w");
		char *end = value;

		for (unsigned left = dice_throw(&dice, 8); left--;)
			end = stpcpy(end, dice_pick(&dice, pieces));
		fputs("key = ", out);
		inifile_write_value(out, value);
		fclose(out);
		assert_int_equal(
			inifile_parse(PATH, line, strlen(line), keep_value, read_back, NULL), 0);
		assert_string_equal(read_back, value);
	}
}

static void wrong_name_is_told_the_right_one(void **state UNUSED)
{
	assert_refused("[lwfs]\nexprot = /x",
		       PATH ":2: unknown key \"exprot\" in [lwfs]; did you mean \"export\"?");
	assert_refused("[lwfs]\ncolour = red", "use one of: servers, export, ");
	assert_refused("[lwfs]\nlease = 5", ":2: key \"lease\" belongs in [cluster]");
	assert_refused("export = /x", ":1: key \"export\" belongs in [lwfs]");
	assert_refused("[hadafs]\nlisten = a", "belongs in [hadafsd-N]");
	assert_refused("[lwfs]\nlisten = a", "belongs in [lwfsd-N]");
	assert_refused("[hadafsd-0]\nthreads = 1", "belongs in [hadafs]");
	assert_refused("[lwfs]\nservers = a\n[hadafsd-0]", "\"servers\" in [hadafs] lists 0");
	assert_refused("\n[lfws]", ":2: unknown section [lfws]; did you mean \"lwfs\"?");
	assert_refused("[lwfsd-N]", ":1: [lwfsd-N] names no server; put its number");
	assert_refused("[lwfs]\nservers = a,b\n[lwfsd-2]", ":3: [lwfsd-2] names no server");
}

static void wrong_value_is_named_by_line_and_key(void **state UNUSED)
{
	assert_refused("[lwfs]\nthreads = 0", ":2: threads in [lwfs]: \"0\" is not a whole number");
	assert_refused("[lwfs]\nthreads = 4097", "from 1 to 4096");
	assert_refused("[lwfs]\nthreads = # later", "no value");
	assert_refused("[lwfs]\nread_ahead = 1.5M", "is not a size");
	assert_refused("[lwfs]\nread_ahead = 2G", "from 0 B to 1.0 GiB");
	assert_refused("[lwfs]\nroot_squash = maybe", "write yes or no");
	assert_refused("[lwfs]\nconsistency = async", "async is only for HADAFS");
	assert_refused("[lwfs]\nconsistency = strcit", "did you mean \"strict\"?");
	assert_refused("[lwfs]\nexport = ~/data", "write the path in full");
	assert_refused("[lwfs]\nservers = n[2-1]", ":2: servers in [lwfs]: \"n[2-1]\" has a range");
	assert_refused("[lwfs]\nservers = n[1-3], N2:7100", "2:7100 is listed twice");
	assert_refused("[lwfs]\nservers = a\n[lwfsd-0]\nlisten = a,b", ":4: listen in [lwfsd-0]");
}

static void key_may_be_set_only_once(void **state UNUSED)
{
	struct config config = parse("[lwfs]\nthreads = 2\n[cluster]\n[lwfs]\nexport = /x");

	assert_int_equal(config.lwfs.service.threads, 2);
	assert_string_equal(config.lwfs.export, "/x");
	config_free(&config);
	assert_refused("[lwfs]\nthreads = 2\n[cluster]\n[LWFS]\nThreads = 2",
		       ":5: threads in [LWFS]: already set on line 2");
	assert_refused("[lwfs]\nservers = a\n[lwfsd-0]\npath = /a\n[lwfsd-00]\npath = /b",
		       "already set on line 4");
}

static void broken_syntax_is_never_skipped(void **state UNUSED)
{
	static const char nul[] = "[lwfs]\nexport = /a\0b";
	static const char utf16[] = "\xff\xfe[\0l\0";

	assert_refused("[lwfs]\nservers = a,\n  b", ":3: \"b\" has no \"=\"");
	assert_refused("[lwfs", ":1: \"[lwfs\" has no closing");
	assert_refused("[lwfs] threads = 4", "has text after the \"]\"");
	assert_refused("[lwfs]\nexport = \"/a", ":2: export: the closing \" is missing");
	assert_refused("[lwfs]\nexport = '/a'b", "text follows the closing '");
	assert_refused("[lwfs]\nexport =\u00a0/a", "has a no-break space");
	assert_refused("[lwfs]\nexport = \u201c/a\u201d", "has a curly quote");
	assert_bytes_refused(nul, sizeof(nul) - 1, ":2: the line has a NUL byte");
	assert_bytes_refused(utf16, sizeof(utf16) - 1, "the file is UTF-16");
}

static void line_is_read_whole_up_to_the_limit(void **state UNUSED)
{
	static char text[2 * INIFILE_MAX_LINE];
	int padding = INIFILE_MAX_LINE - strlen("threads =");

	sprintf(text, "[lwfs]\nthreads =%*d\n", padding, 42);
	struct config config = parse(text);

	assert_int_equal(config.lwfs.service.threads, 42);
	config_free(&config);
	sprintf(text, "[lwfs]\nthreads =%*d\n", padding + 1, 42);
	assert_refused(text, ":2: the line is over 64 KiB");
}

static void named_file_comes_before_the_environment(void **state UNUSED)
{
	AUTO_FREE char *here = getcwd(NULL, 0);
	struct config config;

	write_file("named", "[cluster]\nnode = 1\nkey = key");
	write_file("inherited", "[cluster]\nnode = 2");
	setenv("SPILLWAY_CONF", "inherited", true);
	assert_int_equal(config_load("named", false, &config, NULL), 0);
	assert_int_equal(config.cluster.node, 1);
	assert_string_equal(config.path + strlen(here), "/named");
	assert_string_equal(config.cluster.key + strlen(here), "/key");
	config_free(&config);
	assert_int_equal(config_load(NULL, false, &config, NULL), 0);
	assert_int_equal(config.cluster.node, 2);
	config_free(&config);
}

static void file_that_was_named_is_never_optional(void **state UNUSED)
{
	struct problem problem;
	struct config config;

	setenv("SPILLWAY_CONF", "missing", true);
	assert_int_equal(config_load(NULL, true, &config, &problem), -ENOENT);
	assert_contains(problem.text, "cannot read missing");
	assert_int_equal(config_load(".", true, &config, &problem), -EISDIR);
	assert_int_equal(config_load("/dev/zero", true, &config, &problem), -EFBIG);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(empty_file_gives_the_defaults),
		cmocka_unit_test(hadafs_needs_only_its_servers),
		cmocka_unit_test(hadafs_keys_stay_apart_from_those_of_lwfs),
		cmocka_unit_test(mesh_must_fit_the_servers),
		cmocka_unit_test(group_is_a_short_plain_word),
		cmocka_unit_test(style_of_writing_changes_nothing),
		cmocka_unit_test(misspelling_is_found_on_its_line_in_any_style),
		cmocka_unit_test(any_value_that_is_written_reads_back),
		cmocka_unit_test(wrong_name_is_told_the_right_one),
		cmocka_unit_test(wrong_value_is_named_by_line_and_key),
		cmocka_unit_test(key_may_be_set_only_once),
		cmocka_unit_test(broken_syntax_is_never_skipped),
		cmocka_unit_test(line_is_read_whole_up_to_the_limit),
		scratch_test(named_file_comes_before_the_environment),
		scratch_test(file_that_was_named_is_never_optional),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
