/*
 * Uses, in the working directory, those functions of libc that reach files by calling no other. It
 * prints what it finds, which is the same on any file system.
 */
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <locale.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <utime.h>
#include <wchar.h>

#include "must.h"

static void put(const char *path, const char *mode, const char *text)
{
	FILE *stream = fopen(path, mode);

	MUST(stream && fputs(text, stream) >= 0 && fclose(stream) == 0);
}

static void show(const char *path)
{
	FILE *stream = fopen(path, "rm");
	char text[256] = "";

	MUST(stream && fread(text, 1, sizeof(text) - 1, stream) < sizeof(text) && feof(stream));
	printf("%s: %s\n", path, text);
	fclose(stream);
}

static void streams(void)
{
	put("s", "wx", "0123456789");
	MUST(!fopen("s", "wx") && errno == EEXIST && !fopen("none", "r") && errno == ENOENT);

	FILE *stream = fopen("s", "r+e");

	MUST(stream && fcntl(fileno(stream), F_GETFD) == FD_CLOEXEC && fgetc(stream) == '0');
	MUST(fseek(stream, -3, SEEK_END) == 0 && ftell(stream) == 7 && fputs("x", stream) >= 0);
	MUST(freopen(NULL, "a+", stream) && fputs("end", stream) >= 0);
	rewind(stream);
	MUST(fgetc(stream) == '0' && fseek(stream, 0, SEEK_END) == 0 && ftell(stream) == 13);
	MUST(freopen("wide", "w", stream) && fwprintf(stream, L"%ls", L"\u00e9") == 1);
	MUST(fclose(stream) == 0);

	int fd = open("s", O_WRONLY);

	MUST(!fdopen(fd, "r") && errno == EINVAL && (stream = fdopen(fd, "a")) &&
	     fileno(stream) == fd);
	MUST(dprintf(fd, "<%d>", 42) == 4 && lockf(fd, F_TLOCK, 0) == 0 && fclose(stream) == 0);
	show("s");
	show("wide");
}

static void names(void)
{
	char file[] = "t/fileXXXXXX.txt", directory[] = "t/dirXXXXXX", top[PATH_MAX], *path;
	struct stat status;

	MUST(mkdir("t", 0755) == 0 && mkdir("t/d", 0755) == 0 && symlink("d", "t/link") == 0);
	MUST(symlink("none", "t/dangling") == 0 && getcwd(top, sizeof(top)));
	put("t/d/a.c", "w", "a");
	MUST(close(mkstemps(file, 4)) == 0 && !strstr(file, "XXXXXX") && mkdtemp(directory));
	MUST(utime(file, &(struct utimbuf){1, 2}) == 0 && stat(file, &status) == 0);
	printf("temporary: %o %ld\n", status.st_mode, (long)status.st_mtime);
	MUST(remove(file) == 0 && remove(directory) == 0 && remove("t") < 0 && errno == ENOTEMPTY);
	MUST((path = realpath("t/link/../link/./a.c", NULL)) && !strncmp(path, top, strlen(top)));
	printf("real: %s\n", path + strlen(top));
	free(path);
	MUST(!realpath("t/dangling", top) && errno == ENOENT && !getcwd(top, 2) && errno == ERANGE);
	printf("longest name: %ld\n", pathconf("t", _PC_NAME_MAX));
}

static void listings(void)
{
	struct dirent **entries;
	int count = scandir("t", &entries, NULL, alphasort);
	DIR *stream = opendir("t");
	char second[NAME_MAX + 1];
	glob_t found;

	for (int i = 0; i < count; i++) {
		printf("entry: %s %d\n", entries[i]->d_name, entries[i]->d_type);
		free(entries[i]);
	}
	MUST(count == 5 && stream && readdir(stream));
	free(entries);

	long place = telldir(stream);

	stpcpy(second, readdir(stream)->d_name);
	while (readdir(stream))
		;
	seekdir(stream, place);
	MUST(strcmp(readdir(stream)->d_name, second) == 0);
	MUST(faccessat(dirfd(stream), "d/a.c", R_OK, 0) == 0 && closedir(stream) == 0);
	MUST(glob("t/*/*.c", 0, NULL, &found) == 0 &&
	     glob("t/d*", GLOB_APPEND | GLOB_MARK, NULL, &found) == 0);
	for (size_t i = 0; i < found.gl_pathc; i++)
		printf("glob: %s\n", found.gl_pathv[i]);
	globfree(&found);
}

static int walk_flags;

static int visit(const char *path, const struct stat *status, int kind, struct FTW *where)
{
	struct stat here;

	printf("walk %d: %s %d %d %d\n", walk_flags, path, kind, where->base, where->level);
	if ((walk_flags & FTW_CHDIR) && kind != FTW_DP)
		MUST(lstat(path + where->base, &here) == 0 && here.st_ino == status->st_ino);
	return walk_flags & FTW_ACTIONRETVAL && !strcmp(path, "t/d") ? FTW_SKIP_SUBTREE : 0;
}

static void walks(void)
{
	const int ways[] = {FTW_PHYS, FTW_PHYS | FTW_DEPTH, FTW_PHYS | FTW_CHDIR | FTW_MOUNT,
			    FTW_PHYS | FTW_ACTIONRETVAL, 0};

	for (size_t i = 0; i < sizeof(ways) / sizeof(*ways); i++) {
		walk_flags = ways[i];
		if (!walk_flags) /* else the order of names would decide which one is walked */
			MUST(unlink("t/link") == 0 && symlink("..", "t/d/up") == 0);
		MUST(nftw("t/", visit, 4, walk_flags) == 0);
	}
	MUST(nftw("none", visit, 4, 0) < 0 && errno == ENOENT);
}

static void await(pid_t child)
{
	int status;

	MUST(waitpid(child, &status, 0) == child && status == 0);
}

static void programs(void)
{
	posix_spawn_file_actions_t actions;
	pid_t child;

	put("t/script", "w", "#!/bin/sh -e\necho \"$0 $1\"\n");
	put("t/bare", "w", "echo \"bare $1\" >> out\n");
	MUST(execl("t/script", "script", NULL) < 0 && errno == EACCES);
	MUST(chmod("t/script", 0755) == 0 && chmod("t/bare", 0755) == 0);
	MUST(setenv("PATH", "/nowhere:t:/bin", 1) == 0 &&
	     posix_spawn_file_actions_init(&actions) == 0);
	MUST(posix_spawn_file_actions_addopen(&actions, 1, "out", O_WRONLY | O_CREAT | O_APPEND,
					      0644) == 0);
	for (int i = 0; i < 2; i++) {
		MUST(posix_spawnp(&child, "script", &actions, NULL,
				  (char *[]){"script", "one", NULL}, environ) == 0);
		await(child);
	}
	MUST(posix_spawn_file_actions_destroy(&actions) == 0);
	child = fork();
	if (child == 0)
		MUST(execlp("bare", "bare", "two", NULL) == 0);
	await(child);
	show("out");
}

int main(void)
{
	MUST(setlocale(LC_CTYPE, "C.UTF-8"));
	streams();
	names();
	listings();
	walks();
	programs();
	return 0;
}
