#include "spillway/welcome.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "core/setup/output.h"

static void list_members(const struct member *members, size_t count)
{
	int width = 0;

	for (size_t i = 0; i < count; i++)
		width = max(width, (int)strlen(members[i].name));
	for (size_t i = 0; i < count; i++)
		print_line("  %-*s  %s  %s", width, members[i].name,
			   members[i].started ? "started" : "running",
			   member_place(&members[i]).text);
}

/* Root's cluster serves every user who can get to it. */
static void mention_closed_directory(const char *directory)
{
	struct stat status;

	for (const char *end = directory; *end;) {
		end = strchrnul(end + 1, '/');
		struct path step = path_format("%.*s", (int)(end - directory), directory);

		if (!stat(step.text, &status) && !(status.st_mode & S_IXOTH)) {
			print_line("Other users cannot reach it while %s is closed to them.",
				   step.text);
			return;
		}
	}
}

static void suggest_io(const char *spillway, const char *mount_path)
{
	AUTO_FREE char *file = shell_quote(path_format("%s/zeros", mount_path).text);

	if (!file)
		return;
	puts("\nWrite a file through the mount, and then around the kernel with LIBIO:");
	print_line("  dd if=/dev/zero of=%s bs=4k count=25k", file);
	print_line("  %s run dd if=/dev/zero of=%s bs=4k count=25k", spillway, file);
}

static void suggest_libio(const char *spillway, const char *config, const char *mount_path)
{
	AUTO_FREE char *file = shell_quote(path_format("%s/zeros", mount_path).text);

	if (!file)
		return;
	puts("\nNothing is mounted, so a program needs LIBIO to reach the mount paths:");
	print_line("  %s run -c %s dd if=/dev/zero of=%s bs=1M count=100", spillway, config, file);
}

void welcome(const char *directory, const struct roster *roster, size_t count)
{
	AUTO_FREE char *spillway = shell_quote(program_invocation_name);
	AUTO_FREE char *config = shell_quote(roster->members->config->path);
	AUTO_FREE char *quoted = shell_quote(directory);

	print_line("The cluster in %s is up.", directory);
	list_members(roster->members, count);
	if (geteuid() == 0)
		mention_closed_directory(directory);
	if (!spillway || !config || !quoted)
		return;
	if (count > roster->server_count)
		suggest_io(spillway, roster->members[roster->server_count].mount_path);
	else if (roster->count > count)
		suggest_libio(spillway, config, roster->members[count].mount_path);
	puts("\nSee how it is, and stop it:");
	print_line("  %s status -c %s", spillway, config);
	print_line("  %s down %s", spillway, quoted);
}
