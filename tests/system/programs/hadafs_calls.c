/* Each call of libhadafs does what Linux's does. */
#include <sys/xattr.h>

#include "hadafs_cases.h"

static int error_of(long result)
{
	return result < 0 ? errno : 0;
}

/* Makes a call here, in the working directory, and the same one in HADAFS. */
#define ALIKE(path, local, remote)                                                                 \
	do {                                                                                       \
		int expected = error_of(local), got = error_of(remote);                            \
		if (got != expected)                                                               \
			dprintf(STDERR_FILENO, "%s: errno %d, not %d\n", path, got, expected);     \
		MUST(got == expected && #remote);                                                  \
	} while (0)

static void open_alike(const char *path, int flags)
{
	struct hadafs_file *file = NULL;
	int fd;

	ALIKE(path, fd = open(path, flags, 0666),
	      (file = hadafs_open(fs, at(path), flags, 0666)) ? 0 : -1);
	MUST(!file || (close(fd) == 0 && hadafs_close(file) == 0));
}

static void look_alike(const char *path)
{
	struct stat here = {0}, there = {0};
	char target[64];

	ALIKE(path, stat(path, &here), hadafs_stat(fs, at(path), &there));
	MUST((here.st_mode & S_IFMT) == (there.st_mode & S_IFMT));
	ALIKE(path, lstat(path, &here), hadafs_lstat(fs, at(path), &there));
	MUST((here.st_mode & S_IFMT) == (there.st_mode & S_IFMT));
	ALIKE(path, readlink(path, target, 64), hadafs_readlink(fs, at(path), target, 64));
	ALIKE(path, chmod(path, 0755), hadafs_chmod(fs, at(path), 0755));
	open_alike(path, O_RDONLY);
	open_alike(path, O_RDWR | O_NOFOLLOW);
	open_alike(path, O_RDONLY | O_DIRECTORY);
}

static void plant_tree(void)
{
	static const char *const links[][2] = {
		{"d/e", "to-e"},      {"d/f", "to-f"},	  {"to-f", "to-link"}, {"loop", "loop"},
		{"d/new", "dangles"}, {"../f", "d/e/up"}, {"d/f/", "slashed"},
	};

	ALIKE("d", mkdir("d", 0777), hadafs_mkdir(fs, at("d"), 0777));
	ALIKE("d/e", mkdir("d/e", 0777), hadafs_mkdir(fs, at("d/e"), 0777));
	open_alike("d/f", O_WRONLY | O_CREAT);
	for (size_t i = 0; i < COUNT(links); i++)
		ALIKE(links[i][1], symlink(links[i][0], links[i][1]),
		      hadafs_symlink(fs, links[i][0], at(links[i][1])));
}

static void change_alike(const char *path, int how)
{
	if (how == 0)
		open_alike(path, O_RDWR | O_CREAT | O_EXCL);
	else if (how == 1)
		open_alike(path, O_RDWR | O_CREAT);
	else if (how == 2)
		ALIKE(path, mkdir(path, 0777), hadafs_mkdir(fs, at(path), 0777));
	else if (how == 3)
		ALIKE(path, link("d/f", path), hadafs_link(fs, at("d/f"), at(path)));
	else if (how == 4)
		ALIKE(path, rename(path, "to-e/moved"),
		      hadafs_rename(fs, at(path), at("to-e/moved"), 0));
	else if (how == 5)
		ALIKE(path, unlink(path), hadafs_unlink(fs, at(path)));
	else
		ALIKE(path, rmdir(path), hadafs_rmdir(fs, at(path)));
}

static void paths_mean_what_they_do_to_the_kernel(void)
{
	static const char *const paths[] = {
		"d/f/",	   "d/f/.",	"d/f/..",  "d/f/x",  "none/..", "none/x",   "d/.",
		"loop/x",  "loop",	"slashed", "to-f/",  "to-e/",	"dangles",  "to-e/up",
		"to-link", "to-e/../g", "to-e/x",  "./d//h", "d/i/",	"d/e/../f", "d/",
	};
	const char *top = directory;

	for (int how = 0; how < 7; how++) {
		char name[] = {(char)('0' + how), '\0'}, own[4096];

		directory = top;
		stpcpy(own, at(name));
		MUST(mkdir(name, 0777) == 0 && chdir(name) == 0 &&
		     hadafs_mkdir(fs, own, 0777) == 0);
		directory = own;
		plant_tree();
		for (size_t i = 0; i < COUNT(paths); i++) {
			look_alike(paths[i]);
			change_alike(paths[i], how);
			look_alike(paths[i]);
		}
		directory = top;
		MUST(chdir("..") == 0);
	}
}

static void paths_stay_inside(void)
{
	char path[5000] = "";
	struct stat status;

	MUST(hadafs_close(create("f")) == 0);
	MUST(hadafs_stat(fs, strrchr(directory, '/') + 1, &status) == 0);
	MUST(hadafs_stat(fs, at(".."), &status) == 0 && S_ISDIR(status.st_mode));
	MUST(hadafs_symlink(fs, at("f"), at("absolute")) == 0 && size_of("absolute") == 0);
	MUST(hadafs_symlink(fs, "/", at("out")) == 0);
	FAILS(hadafs_stat(fs, at("out"), &status), EXDEV);
	FAILS(hadafs_stat(fs, at("../.."), &status), EXDEV);
	FAILS(hadafs_stat(fs, "", &status), ENOENT);
	MUST(hadafs_contains(fs, directory) && !hadafs_contains(fs, "f"));
	stpcpy(strrchr(memcpy(path, directory, strlen(directory)), '/'), "2/f");
	MUST(!hadafs_contains(fs, path));
	FAILS(hadafs_stat(fs, path, &status), EXDEV);
	memset(path, 'x', sizeof(path) - 1);
	FAILS(hadafs_mkdir(fs, path, 0777), ENAMETOOLONG);
	path[256] = '\0';
	FAILS(hadafs_mkdir(fs, at(path), 0777), ENAMETOOLONG);
	MUST(hadafs_mkdir(fs, at(path + 1), 0777) == 0);
}

static void content_comes_back(void)
{
	static char data[3 * 1024 * 1024 + 5], back[sizeof(data) + 1];
	struct hadafs_file *file = create("f"), *log = open_on(fs, "f", O_WRONLY | O_APPEND);
	struct stat status;

	for (size_t i = 0; i < sizeof(data); i++)
		data[i] = (char)(i % 251);
	MUST(hadafs_write(file, data, sizeof(data)) == sizeof(data));
	MUST(hadafs_lseek(file, -(off_t)sizeof(data), SEEK_END) == 0);
	MUST(hadafs_read(file, back, sizeof(back)) == sizeof(data));
	MUST(memcmp(data, back, sizeof(data)) == 0 && hadafs_read(file, back, 1) == 0);
	MUST(hadafs_ftruncate(file, 2) == 0 && hadafs_write(log, "end", 3) == 3);
	MUST(hadafs_lseek(log, 0, SEEK_CUR) == 5 && hadafs_lseek(file, 0, SEEK_HOLE) == 5);
	MUST(hadafs_fallocate(file, 0, 0, PAGE) == 0 && hadafs_fsync(file) == 0);
	MUST(hadafs_unlink(fs, at("f")) == 0);
	MUST(hadafs_fstat(file, &status) == 0 && status.st_size == PAGE && status.st_nlink == 0);
	MUST(hadafs_pread(file, back, 6, 0) == 6 && memcmp(back, "\0\1end", 6) == 0);
	FAILS(hadafs_read(log, back, 1), EBADF);
	FAILS(hadafs_pread(file, back, 1, -1), EINVAL);
	FAILS(hadafs_pwrite(file, data, 2, INT64_MAX), EINVAL);
	FAILS(hadafs_lseek(file, -1, SEEK_SET), EINVAL);
	FAILS(hadafs_read(open_on(fs, ".", O_RDONLY), back, 1), EISDIR);
}

static void attributes_are_kept(void)
{
	const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {1000, 5}};
	struct statvfs space;
	struct stat status;
	char value[16];

	MUST(hadafs_umask(fs, 027) == 022 && hadafs_close(create("f")) == 0);
	MUST(hadafs_symlink(fs, "f", at("l")) == 0 && hadafs_utimens(fs, at("l"), times, 0) == 0);
	MUST(hadafs_chown(fs, at("l"), -1, getgid(), AT_SYMLINK_NOFOLLOW) == 0);
	MUST(hadafs_stat(fs, at("f"), &status) == 0 && status.st_mode == (S_IFREG | 0640));
	MUST(status.st_mtim.tv_sec == 1000 && status.st_mtim.tv_nsec == 5 &&
	     status.st_atime > 1000);
	FAILS(hadafs_rename(fs, at("l"), at("f"), RENAME_NOREPLACE), EEXIST);
	MUST(hadafs_setxattr(fs, at("l"), "user.a", "one", 3, XATTR_CREATE) == 0);
	MUST(hadafs_getxattr(fs, at("f"), "user.a", NULL, 0) == 3);
	MUST(hadafs_getxattr(fs, at("f"), "user.a", value, 16) == 3 && !memcmp(value, "one", 3));
	FAILS(hadafs_getxattr(fs, at("f"), "user.a", value, 2), ERANGE);
	MUST(hadafs_listxattr(fs, at("f"), value, 16) == 7 && strcmp(value, "user.a") == 0);
	MUST(hadafs_removexattr(fs, at("f"), "user.a") == 0);
	FAILS(hadafs_getxattr(fs, at("f"), "user.a", value, 16), ENODATA);
	MUST(hadafs_statvfs(fs, directory, &space) == 0 && space.f_blocks &&
	     space.f_namemax == 255);
}

static void layouts_are_inherited(void)
{
	uint64_t size;
	int layout;

	MUST(hadafs_get_layout(fs, directory, &layout, &size) == 0);
	MUST(layout == HADAFS_LOCAL && size == 0);
	MUST(hadafs_set_layout(fs, directory, HADAFS_STRIPED, 65536) == 0);

	struct hadafs_file *file = create("f");

	put_pages(file, 0, 100);
	check_pages(file, 0, 100);
	MUST(hadafs_set_layout(fs, directory, HADAFS_STRIPED, 0) == 0);
	MUST(hadafs_get_layout(fs, at("f"), &layout, &size) == 0);
	MUST(layout == HADAFS_STRIPED && size == 65536);
	MUST(hadafs_get_layout(fs, directory, &layout, &size) == 0 && size == 1 << 20);
	FAILS(hadafs_set_layout(fs, directory, HADAFS_LOCAL, 65536), EINVAL);
}

static void a_listing_survives_deleting_its_entries(void)
{
	enum {
		FILES = 700
	};
	char name[256];
	int seen = 0;

	for (int i = 0; i < FILES; i++) {
		snprintf(name, sizeof(name), "%0200d", i);
		MUST(hadafs_close(create(name)) == 0);
	}

	struct hadafs_dir *dir = hadafs_opendir(fs, directory);

	MUST(dir);
	for (struct dirent *entry; errno = 0, (entry = hadafs_readdir(dir));)
		seen += entry->d_type == DT_REG && hadafs_unlink(fs, at(entry->d_name)) == 0;
	MUST(errno == 0 && seen == FILES && hadafs_closedir(dir) == 0);
	MUST(hadafs_rmdir(fs, directory) == 0 && !hadafs_opendir(fs, directory) && errno == ENOENT);
}

static void locks_exclude_other_files(void)
{
	struct hadafs_file *one = create("f"), *other = create("f");
	struct flock held = {.l_type = F_WRLCK, .l_start = 30, .l_len = -20};
	struct flock wanted = {.l_type = F_RDLCK, .l_start = 29};

	MUST(hadafs_flock(one, LOCK_EX) == 0 && hadafs_lock(one, F_SETLK, &held) == 0);
	FAILS(hadafs_flock(other, LOCK_SH | LOCK_NB), EWOULDBLOCK);
	FAILS(hadafs_lock(other, F_SETLK, &wanted), EAGAIN);
	MUST(hadafs_lock(other, F_GETLK, &wanted) == 0);
	MUST(wanted.l_type == F_WRLCK && wanted.l_start == 10 && wanted.l_len == 20);
	MUST(hadafs_close(one) == 0);
	MUST(hadafs_flock(other, LOCK_EX | LOCK_NB) == 0 &&
	     hadafs_lock(other, F_SETLK, &held) == 0);
	held.l_len = -31;
	FAILS(hadafs_lock(other, F_SETLK, &held), EINVAL);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(paths_mean_what_they_do_to_the_kernel),
		CASE(paths_stay_inside),
		CASE(content_comes_back),
		CASE(attributes_are_kept),
		CASE(layouts_are_inherited),
		CASE(a_listing_survives_deleting_its_entries),
		CASE(locks_exclude_other_files),
	};

	return run_case(cases, COUNT(cases), argc, argv);
}
