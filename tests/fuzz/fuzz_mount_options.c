/*
 * A command line, an argument to a line, ends with an exit status or gives options that can be
 * used. What it has for the kernel reads back as itself, after libfuse has had it.
 */
#include <fuse3/fuse_opt.h>

#include "core/setup/command.h"
#include "core/setup/log.h"
#include "lwfs/fuse/options.h"
#include "tests/fuzz/fuzz.h"

#define ARGUMENTS_MAX 32

static int parse(int argc, char **argv, struct mount_options *options)
{
	static bool is_silenced;

	if (!is_silenced)
		REQUIRE(!log_to_file("/dev/null", NULL) && freopen("/dev/null", "w", stdout));
	is_silenced = true;
	optind = 0;
	return mount_options_read(argc, argv, "mount.lwfs", "help", options);
}

static int gather(void *list, const char *option, int key UNUSED, struct fuse_args *rest UNUSED)
{
	return fuse_opt_add_opt(list, option);
}

static void check_kernel_options(char *kernel)
{
	struct fuse_args escaped = FUSE_ARGS_INIT(3, ((char *[]){"", "-o", kernel, NULL}));
	AUTO_FREE char *list = NULL;

	REQUIRE(!fuse_opt_parse(&escaped, &list, NULL, gather));
	fuse_opt_free_args(&escaped);

	char *argv[] = {"mount.lwfs", "-o", list, NULL};
	struct mount_options again = {0};

	REQUIRE(parse(3, argv, &again) == -1);
	REQUIRE(again.kernel && !strcmp(again.kernel, kernel));
	free(again.kernel);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	char *argv[ARGUMENTS_MAX + 1] = {"mount.lwfs"};
	struct mount_options options = {0};
	int argc = 1;

	for (char *rest = text; rest && *rest && argc < ARGUMENTS_MAX;)
		argv[argc++] = strsep(&rest, "\n");

	int status = parse(argc, argv, &options);

	REQUIRE(status == -1 || status == EXIT_SUCCESS || status == EXIT_USAGE);
	if (status == -1) {
		REQUIRE(!options.source == !options.point);
		REQUIRE(!options.key || *options.key);
		REQUIRE(!options.consistency || *options.consistency);
	}
	if (options.kernel)
		check_kernel_options(options.kernel);
	free(options.kernel);
	free(text);
	return 0;
}
