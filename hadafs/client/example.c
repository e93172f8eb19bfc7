/*
 * Saves a line so that a crash leaves either all of it or none, and reads it back.
 *
 *	cc hadafs.c $(pkg-config --cflags --libs hadafs) && ./a.out /hadafs/greeting
 */
#include <hadafs.h>
#include <stdio.h>
#include <string.h>

static int save(struct hadafs *fs, const char *name, const char *text)
{
	char draft[4096];

	snprintf(draft, sizeof(draft), "%s.new", name);

	struct hadafs_file *file = hadafs_open(fs, draft, O_WRONLY | O_CREAT | O_TRUNC, 0666);
	ssize_t length = (ssize_t)strlen(text);

	if (!file)
		return -1;

	int failed = hadafs_write(file, text, length) != length || hadafs_fsync(file);

	if (hadafs_close(file) || failed)
		return -1;
	return hadafs_rename(fs, draft, name, 0);
}

static int show(struct hadafs *fs, const char *path)
{
	struct hadafs_file *file = hadafs_open(fs, path, O_RDONLY, 0);
	char buffer[4096];
	ssize_t length;

	if (!file)
		return -1;
	while ((length = hadafs_read(file, buffer, sizeof(buffer))) > 0)
		fwrite(buffer, 1, length, stdout);
	return hadafs_close(file) || length < 0 ? -1 : 0;
}

int main(int argc, char **argv)
{
	const char *path = argc > 1 ? argv[1] : "greeting";
	struct hadafs *fs = hadafs_connect(NULL, 0);

	if (!fs) {
		fprintf(stderr, "%s\n", hadafs_connect_error());
		return 1;
	}

	int failed = save(fs, path, "Hello, HADAFS.\n") || show(fs, path);

	if (failed)
		perror(path);
	return hadafs_disconnect(fs) || failed;
}
