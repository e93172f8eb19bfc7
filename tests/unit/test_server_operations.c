/* Each operation does to the export what its system call would. */
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "tests/unit/rig.h"

static void lookup_describes_the_file_as_stat_does(void **state)
{
	const struct attr *attr = &ME->reply.attr;

	write_file(EXPORT "/f", "12345");
	must(ME, OP_LOOKUP, .file = ROOT, .name = "f");

	struct stat status = status_of(EXPORT "/f");

	assert_int_equal(attr->id.ino, status.st_ino);
	assert_int_equal(attr->mode, status.st_mode);
	assert_int_equal(attr->uid, status.st_uid);
	assert_int_equal(attr->size, 5);
	assert_memory_equal(&attr->mtime, &status.st_mtim, sizeof(status.st_mtim));
	assert_false(attr->flags & ATTR_SETTLED);
	refused(ENOENT, ME, OP_LOOKUP, .file = ROOT, .name = "g");
	refused(ENOTDIR, ME, OP_LOOKUP, .file = ROOT, .name = "f/g");
}

static void made_files_have_their_type_and_the_callers_umask(void **state)
{
	must(ME, OP_MAKE, .file = ROOT, .name = "d", .attr.mode = S_IFDIR | 0777, .umask = 027);
	assert_int_equal(status_of(EXPORT "/d").st_mode, S_IFDIR | 0750);
	must(ME, OP_MAKE, .file = ROOT, .name = "d/pipe", .attr.mode = S_IFIFO | 0666);
	assert_int_equal(ME->reply.attr.mode, S_IFIFO | 0666);
	assert_int_equal(ME->reply.directory.id.ino, status_of(EXPORT "/d").st_ino);
	refused(ENXIO, ME, OP_OPEN, .flags = OPEN_READ, .file = at("d/pipe"));
	refused(EEXIST, ME, OP_MAKE, .file = ROOT, .name = "d", .attr.mode = S_IFDIR);
	refused(ENOTEMPTY, ME, OP_RMDIR, .file = ROOT, .name = "d");
	must(ME, OP_UNLINK, .file = at("d"), .name = "pipe");
	must(ME, OP_RMDIR, .file = ROOT, .name = "d");
	assert_false(exists(EXPORT "/d"));
}

static void links_of_both_kinds_are_made_and_read(void **state)
{
	write_file(EXPORT "/f", "x");
	must(ME, OP_LINK, .file = at("f"), .other_file = ROOT, .other_name = "hard");
	assert_int_equal(ME->reply.attr.nlink, 2);
	must(ME, OP_MAKE, .file = ROOT, .name = "soft", .attr.mode = S_IFLNK, .target = "../a b");
	must(ME, OP_READLINK, .file = at("soft"), .length = PATH_MAX);
	assert_string_equal(ME->data, "../a b");
	refused(EINVAL, ME, OP_READLINK, .file = at("f"), .length = PATH_MAX);
}

static void rename_replaces_refuses_or_swaps(void **state)
{
	write_file(EXPORT "/a", "A");
	write_file(EXPORT "/b", "B");

	struct file_id a = user_find(ME, "a").id;
	struct request rename = {
		.op = OP_RENAME, .file = ROOT, .name = "a", .other_file = ROOT, .other_name = "b"};

	rename.flags = RENAME_NOREPLACE;
	assert_int_equal(user_ask(ME, &rename), -EEXIST);
	rename.flags = RENAME_EXCHANGE;
	assert_int_equal(user_ask(ME, &rename), 0);
	assert_holds(EXPORT "/b", "A");
	rename.flags = 0;
	assert_int_equal(user_ask(ME, &rename), 0);
	assert_true(file_id_equal(ME->reply.displaced.id, a));
	assert_holds(EXPORT "/b", "B");
	assert_false(exists(EXPORT "/a"));
}

static void setattr_changes_only_what_its_flags_name(void **state)
{
	const struct attr wanted = {
		.mode = 0600, .size = 2, .atime = {7, 8}, .mtime = {-86400, 999999999}};

	write_file(EXPORT "/f", "12345");
	must(ME, OP_SETATTR, .flags = SET_SIZE | SET_MTIME, .file = at("f"), .attr = wanted);
	assert_int_equal(ME->reply.attr.mode, S_IFREG | 0644);
	assert_int_equal(ME->reply.attr.size, 2);
	assert_memory_equal(&ME->reply.attr.mtime, &wanted.mtime, sizeof(wanted.mtime));
	assert_int_not_equal(ME->reply.attr.atime.tv_sec, 7);
	must(ME, OP_SETATTR, .flags = SET_MODE, .file = at("f"), .attr = wanted);
	assert_int_equal(status_of(EXPORT "/f").st_mode, S_IFREG | 0600);
}

static void extended_attributes_are_set_sized_listed_and_removed(void **state)
{
	write_file(EXPORT "/f", "");
	if (setxattr(EXPORT, "user.probe", "", 0, 0) < 0)
		skip();
	must(ME, OP_SETXATTR, .file = at("f"), .name = "user.a/b", TEXT("value"));
	refused(EEXIST, ME, OP_SETXATTR, .flags = XATTR_CREATE, .file = at("f"),
		.name = "user.a/b");
	must(ME, OP_GETXATTR, .file = at("f"), .name = "user.a/b");
	assert_int_equal(ME->reply.count, 5);
	refused(ERANGE, ME, OP_GETXATTR, .file = at("f"), .name = "user.a/b", .length = 4);
	must(ME, OP_GETXATTR, .file = at("f"), .name = "user.a/b", .length = 5);
	assert_string_equal(ME->data, "value");
	must(ME, OP_LISTXATTR, .file = at("f"), .length = KIB);
	assert_non_null(memmem(ME->data, ME->reply.data_length, "user.a/b", 9));
	must(ME, OP_REMOVEXATTR, .file = at("f"), .name = "user.a/b");
	refused(ENODATA, ME, OP_GETXATTR, .file = at("f"), .name = "user.a/b");
}

static void statfs_tells_of_the_exports_file_system(void **state)
{
	struct statvfs status;

	assert_int_equal(statvfs(EXPORT, &status), 0);
	must(ME, OP_STATFS, .file = ROOT);
	assert_int_equal(ME->reply.stats.block_size, status.f_frsize);
	assert_int_equal(ME->reply.stats.name_max, status.f_namemax);
}

/* The sizes lie on either side of those at which a copy gives way to a splice, and to pieces. */
static void data_of_any_size_and_alignment_comes_back(void **state)
{
	static const uint32_t sizes[] = {
		0, 1, 32 * KIB - 1, 32 * KIB, 64 * KIB, 256 * KIB + 1, IO_MAX - 1, IO_MAX};
	static char bytes[IO_MAX + 256];
	struct dice dice = dice_start();
	uint64_t token = user_create(ME, "f");

	dice_fill(&dice, bytes, sizeof(bytes));
	for (int round = 0; round < 60; round++) {
		const char *data = bytes + dice_throw(&dice, 256);
		uint32_t size = dice_pick(&dice, sizes);
		uint64_t offset = dice_throw(&dice, 3 * 4096);

		must(ME, OP_WRITE, .token = token, .offset = offset, .data = data,
		     .data_length = size);
		assert_int_equal(ME->reply.count, size);
		must(ME, OP_READ, .token = token, .offset = offset, .length = size);
		assert_int_equal(ME->reply.data_length, size);
		assert_true(memcmp(ME->data, data, size) == 0);
	}
}

static void append_and_write_mix_on_one_open(void **state)
{
	write_file(EXPORT "/f", "abc");
	must(ME, OP_OPEN, .flags = OPEN_READ | OPEN_WRITE | OPEN_APPEND, .file = at("f"));

	uint64_t token = ME->reply.token;

	must(ME, OP_WRITE, .token = token, TEXT("A"));
	must(ME, OP_APPEND, .token = token, TEXT("de"));
	assert_int_equal(ME->reply.offset, 5);
	must(ME, OP_FLUSH, .token = token);
	must(ME, OP_FSYNC, .token = token);
	must(ME, OP_READ, .token = token, .length = IO_MAX);
	assert_string_equal(ME->data, "Abcde");
}

static void refused_write_leaves_the_connection_in_step(void **state)
{
	static const char zeros[IO_MAX];

	write_file(EXPORT "/f", "kept");
	must(ME, OP_OPEN, .flags = OPEN_READ, .file = at("f"));

	uint64_t token = ME->reply.token;

	refused(EBADF, ME, OP_WRITE, .token = token, .data = zeros, .data_length = IO_MAX);
	refused(ENOTOKEN, ME, OP_WRITE, .token = ~token, .data = zeros, .data_length = IO_MAX);
	must(ME, OP_READ, .token = token, .length = IO_MAX);
	assert_string_equal(ME->data, "kept");
}

static void create_opens_truncates_or_refuses_what_exists(void **state)
{
	struct request create = {.op = OP_CREATE, .file = ROOT, .name = "f"};

	write_file(EXPORT "/f", "old");
	create.flags = OPEN_WRITE | OPEN_EXCLUSIVE;
	assert_int_equal(user_ask(ME, &create), -EEXIST);
	create.flags = OPEN_WRITE;
	assert_int_equal(user_ask(ME, &create), 0);
	assert_int_equal(ME->reply.attr.size, 3);
	create.flags = OPEN_WRITE | OPEN_TRUNCATE;
	assert_int_equal(user_ask(ME, &create), 0);
	assert_int_equal(ME->reply.attr.size, 0);
}

/* A create takes two descriptors, and the file exists once it has the first. */
static void create_short_of_descriptors_does_not_blame_its_own_file(void **state)
{
	struct rlimit usual;

	must(ME, OP_GETATTR, .file = ROOT);

	int lowest_free = dup(0);

	close(lowest_free);
	getrlimit(RLIMIT_NOFILE, &usual);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free + 1, usual.rlim_max});

	int error = ask(ME, OP_CREATE, .flags = OPEN_WRITE | OPEN_EXCLUSIVE, .file = ROOT,
			.name = "f", .attr.mode = 0644);

	setrlimit(RLIMIT_NOFILE, &usual);
	assert_int_equal(error, -ENFILE);
}

static void open_file_is_sized_searched_and_copied(void **state)
{
	uint64_t from = user_create(ME, "from");
	uint64_t to = user_create(ME, "to");

	must(ME, OP_WRITE, .token = from, TEXT("0123456789"));
	must(ME, OP_TRUNCATE, .token = from, .length = 6);
	assert_int_equal(ME->reply.attr.size, 6);
	must(ME, OP_SEEK, .flags = SEEK_FOR_HOLE, .token = from);
	assert_int_equal(ME->reply.offset, 6);
	refused(ENXIO, ME, OP_SEEK, .token = from, .offset = 6);
	must(ME, OP_WRITE, .token = to, TEXT("ab"));
	must(ME, OP_COPY, .token = from, .offset = 2, .length = 99, .other_token = to,
	     .other_offset = 1);
	assert_int_equal(ME->reply.count, 4);
	assert_holds(EXPORT "/to", "a2345");
	must(ME, OP_FALLOCATE, .token = to, .offset = 10, .length = 90);
	must(ME, OP_FSTAT, .token = to);
	assert_int_equal(ME->reply.attr.size, 100);
}

static void listing_in_small_pages_gives_each_name_once(void **state)
{
	unsigned seen[200] = {0};
	uint64_t cookie = 0;
	char path[32];

	for (size_t i = 0; i < ARRAY_SIZE(seen); i++) {
		sprintf(path, EXPORT "/%zu", i);
		assert_int_equal(mknod(path, (i % 2 ? S_IFIFO : S_IFREG) | 0600, 0), 0);
	}
	must(ME, OP_OPEN, .flags = OPEN_READ | OPEN_DIRECTORY, .file = ROOT);

	uint64_t token = ME->reply.token;

	refused(EINVAL, ME, OP_READDIR, .flags = READDIR_ATTRS, .token = token, .length = 26);
	do {
		must(ME, OP_READDIR, .flags = READDIR_ATTRS, .token = token, .offset = cookie,
		     .length = 500);
		for (struct wire wire = wire_over(ME->data, ME->reply.data_length);
		     wire_left(&wire);) {
			struct entry entry;

			assert_int_equal(entry_get(&wire, &entry), 0);
			cookie = entry.cookie;

			unsigned long number = strtoul(entry.name, NULL, 10);
			uint32_t mode = (number % 2 ? S_IFIFO : S_IFREG) | 0600;

			assert_int_equal(entry.attr.mode, entry.name[0] == '.' ? 0 : mode);
			seen[number] += entry.name[0] != '.';
		}
	} while (ME->reply.data_length);
	for (size_t i = 0; i < ARRAY_SIZE(seen); i++)
		assert_int_equal(seen[i], 1);
}

static void range_locks_belong_to_their_owner_and_end_with_the_open(void **state)
{
	const struct lock held = {1, 10, 19, LOCK_TYPE_EXCLUSIVE};
	const struct lock wanted = {2, 19, LOCK_END, LOCK_TYPE_SHARED};
	uint64_t first = user_create(ME, "f");
	uint64_t second = user_create(ME, "f");

	must(ME, OP_LOCK, .token = first, .lock = held);
	must(ME, OP_LOCK, .token = second, .lock = held);
	must(ME, OP_LOCK, .token = first, .lock = {2, 0, 9, LOCK_TYPE_EXCLUSIVE});
	refused(EAGAIN, ME, OP_LOCK, .token = second, .lock = wanted);
	must(ME, OP_TEST_LOCK, .token = second, .lock = wanted);
	assert_int_equal(ME->reply.lock.type, LOCK_TYPE_EXCLUSIVE);
	assert_int_equal(ME->reply.lock.first, 10);
	assert_int_equal(ME->reply.lock.last, 19);
	must(ME, OP_CLOSE, .token = first);
	must(ME, OP_LOCK, .token = second, .lock = wanted);
}

static void lock_on_a_file_that_cannot_be_reopened_is_seen(void **state)
{
	struct user *user = geteuid() == 0 ? rig_add_stranger(RIG, 1001) : ME;

	must(user, OP_CREATE, .flags = OPEN_WRITE, .file = ROOT, .name = "f", .attr.mode = 0444);

	uint64_t token = user->reply.token;

	must(user, OP_LOCK, .token = token, .lock = {1, 0, 9, LOCK_TYPE_EXCLUSIVE});
	must(user, OP_TEST_LOCK, .token = token, .lock = {2, 0, 9, LOCK_TYPE_EXCLUSIVE});
	assert_int_equal(user->reply.lock.type, LOCK_TYPE_EXCLUSIVE);
}

static void flock_belongs_to_the_open(void **state)
{
	uint64_t first = user_create(ME, "f");
	uint64_t second = user_create(ME, "f");

	must(ME, OP_FLOCK, .token = first, .lock.type = LOCK_TYPE_SHARED);
	refused(EAGAIN, ME, OP_FLOCK, .token = second, .lock.type = LOCK_TYPE_EXCLUSIVE);
	must(ME, OP_FLOCK, .token = first, .lock.type = LOCK_TYPE_NONE);
	must(ME, OP_FLOCK, .token = second, .lock.type = LOCK_TYPE_EXCLUSIVE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(lookup_describes_the_file_as_stat_does),
		rig_test(made_files_have_their_type_and_the_callers_umask),
		rig_test(links_of_both_kinds_are_made_and_read),
		rig_test(rename_replaces_refuses_or_swaps),
		rig_test(setattr_changes_only_what_its_flags_name),
		rig_test(extended_attributes_are_set_sized_listed_and_removed),
		rig_test(statfs_tells_of_the_exports_file_system),
		rig_test(data_of_any_size_and_alignment_comes_back),
		rig_test(append_and_write_mix_on_one_open),
		rig_test(refused_write_leaves_the_connection_in_step),
		rig_test(create_opens_truncates_or_refuses_what_exists),
		rig_test(create_short_of_descriptors_does_not_blame_its_own_file),
		rig_test(open_file_is_sized_searched_and_copied),
		rig_test(listing_in_small_pages_gives_each_name_once),
		rig_test(range_locks_belong_to_their_owner_and_end_with_the_open),
		rig_test(lock_on_a_file_that_cannot_be_reopened_is_seen),
		rig_test(flock_belongs_to_the_open),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
