/* hadash layout. */
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "core/setup/log.h"
#include "core/setup/size.h"
#include "core/setup/text.h"
#include "hadafs/layout.h"
#include "hadash/commands.h"
#include "hadash/output.h"
#include "hadash/site.h"

#define COMMAND "hadash layout"

static int take_stripe_size(void *context, UNUSED int option, const char *value)
{
	uint64_t *size = context;

	if (size_parse(value, size) == 0 && stripe_size_is_valid(*size))
		return 0;
	return command_bad_usage(COMMAND, "--stripe-size \"%s\" is not a multiple of 4k, up to 1G",
				 text_brief(value).text);
}

static const struct syntax syntax = {
	.command = COMMAND,
	.help = "Usage: hadash layout DIR [local | striped [--stripe-size SIZE]]\n"
		"Shows or sets the layout of what is made in a directory from now on.\n"
		"\n"
		"  --stripe-size SIZE a multiple of 4k, up to 1G; the default is 1M\n",
	.options =
		(const struct option[]){
			{"stripe-size", required_argument, NULL, FIRST_OWN_OPTION},
			COMMON_OPTIONS,
		},
	.fewest = 1,
	.most = 2,
	.take = take_stripe_size,
};

static int show(struct site *site, const struct operand *directory)
{
	char text[LAYOUT_TEXT_SIZE] = "";

	if (hadafs_getxattr(site->fs, directory->location.path.text, LAYOUT_XATTR, text,
			    sizeof(text) - 1) < 0)
		return complain(directory->typed, -errno);
	if (!site->options->json) {
		puts(text);
		return EXIT_SUCCESS;
	}

	json_t *document = must_have(json_pack("{ss}", "layout", text));

	json_set_name(document, "path", directory->typed);
	json_print(document);
	return EXIT_SUCCESS;
}

static int set(struct site *site, const struct operand *directory, int layout, uint64_t stripe_size)
{
	if (!S_ISDIR(directory->attr.mode)) {
		log_error("%s: a file keeps the layout that it was made with; name a directory",
			  directory->typed);
		return EXIT_FAILURE;
	}
	if (hadafs_set_layout(site->fs, directory->location.path.text, layout, stripe_size))
		return complain(directory->typed, -errno);
	return site->options->json ? show(site, directory) : EXIT_SUCCESS;
}

int command_layout(int argc, char **argv, struct options *options)
{
	uint64_t stripe_size = 0;
	struct arguments arguments;

	if (!arguments_parse(&syntax, argc, argv, &stripe_size, options, &arguments))
		return arguments.status;

	const char *kind = arguments.operands[1];
	int layout = kind && !strcasecmp(kind, "striped") ? HADAFS_STRIPED : HADAFS_LOCAL;
	struct operand directory;
	struct site site = {0};

	if (kind && layout == HADAFS_LOCAL && strcasecmp(kind, "local") != 0)
		return command_bad_usage(COMMAND, "the layout \"%s\" is neither local nor striped",
					 text_brief(kind).text);
	if (stripe_size && layout != HADAFS_STRIPED)
		return command_bad_usage(COMMAND, "--stripe-size goes only with striped");
	if (site_open(&site, options))
		return EXIT_FAILURE;

	int status = site_look_up(&site, arguments.operands[0], true, &directory);

	if (!status)
		status = kind ? set(&site, &directory, layout, stripe_size)
			      : show(&site, &directory);
	return site_close(&site, status);
}
