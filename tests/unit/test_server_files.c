/* Which file a request reaches, and with whose rights. */
#include "lwfs/server/posix/posix.h"
#include "tests/unit/rig.h"

#define ALICE 1001
#define BOB 1002

static void id_follows_its_file_through_a_rename(void **state)
{
	assert_int_equal(mkdir(EXPORT "/d", 0755), 0);
	write_file(EXPORT "/d/f", "");

	struct file_ref directory = user_find(ME, "d");

	assert_int_equal(rename(EXPORT "/d", EXPORT "/e"), 0);
	assert_int_equal(mkdir(EXPORT "/d", 0755), 0);
	must(ME, OP_LOOKUP, .file = directory, .name = "f");
}

static void id_holds_after_a_restart_if_its_path_comes_with_it(void **state)
{
	write_file(EXPORT "/f", "");
	write_file(EXPORT "/g", "");

	struct file_id id = user_find(ME, "f").id;

	rig_restart(RIG);
	refused(ESTALE, ME, OP_GETATTR, .file = {id, NULL});
	refused(ESTALE, ME, OP_GETATTR, .file = {id, "g"});
	refused(ESTALE, ME, OP_GETATTR, .file = {id, "missing"});
	refused(ESTALE, ME, OP_GETATTR, .file = {id, ""});
	must(ME, OP_GETATTR, .file = {id, "f"});
	must(ME, OP_GETATTR, .file = {id, NULL});
}

/* Where the file system does not hand the number out again, the test does. */
static void id_is_stale_once_its_inode_number_is_another_files(void **state)
{
	write_file(EXPORT "/f", "old");

	struct file_ref old = user_find(ME, "f");

	rig_restart(RIG); /* so that no descriptor holds the inode */
	assert_int_equal(unlink(EXPORT "/f"), 0);
	write_file(EXPORT "/f", "new");
	old.id.ino = user_find(ME, "f").id.ino;
	refused(ESTALE, ME, OP_OPEN, .flags = OPEN_WRITE | OPEN_TRUNCATE, .file = old);
	assert_holds(EXPORT "/f", "new");
}

static void open_file_stays_known_while_others_crowd_it_out(void **state)
{
	uint64_t token = user_create(ME, "open");
	struct file_id open = ME->reply.attr.id;
	char name[16];

	write_file(EXPORT "/idle", "");

	struct file_ref idle = user_find(ME, "idle");

	must(ME, OP_UNLINK, .file = ROOT, .name = "open");
	for (int i = 0; i < 300; i++) {
		sprintf(name, "%d", i);
		must(ME, OP_MAKE, .file = ROOT, .name = name, .attr.mode = S_IFIFO);
	}
	refused(ESTALE, ME, OP_GETATTR, .file.id = idle.id);
	must(ME, OP_GETATTR, .file = idle);
	must(ME, OP_WRITE, .token = token, TEXT("abc"));
	must(ME, OP_GETATTR, .file.id = open);
	assert_int_equal(ME->reply.attr.size, 3);
}

static void no_path_leads_through_a_symbolic_link(void **state)
{
	write_file("secret", "kept");
	write_file(EXPORT "/f", "");
	assert_int_equal(symlink("..", EXPORT "/up"), 0);
	refused(ELOOP, ME, OP_LOOKUP, .file = ROOT, .name = "up/secret");
	refused(ENOTDIR, ME, OP_LOOKUP, .file = at("up"), .name = "secret");
	refused(ESTALE, ME, OP_OPEN, .flags = OPEN_READ, .file = at("up/secret"));
	refused(ELOOP, ME, OP_UNLINK, .file = ROOT, .name = "up/secret");
	refused(ELOOP, ME, OP_CREATE, .flags = OPEN_WRITE, .file = ROOT, .name = "up/new");
	refused(ELOOP, ME, OP_MAKE, .file = ROOT, .name = "up/new", .attr.mode = S_IFDIR);
	refused(ELOOP, ME, OP_LINK, .file = at("f"), .other_file = ROOT, .other_name = "up/new");
	refused(ELOOP, ME, OP_RENAME, .file = ROOT, .name = "f", .other_file = ROOT,
		.other_name = "up/new");
	assert_holds("secret", "kept");
	assert_false(exists("new"));
}

static void request_on_a_symbolic_link_never_reaches_its_target(void **state)
{
	write_file("secret", "kept");
	assert_int_equal(symlink("../secret", EXPORT "/link"), 0);
	assert_int_equal(symlink("../new", EXPORT "/dangling"), 0);

	struct stat before = status_of("secret");
	struct file_ref link = user_find(ME, "link");

	refused(ENXIO, ME, OP_OPEN, .flags = OPEN_READ, .file = link);
	refused(ESTALE, ME, OP_CREATE, .flags = OPEN_WRITE | OPEN_TRUNCATE, .file = ROOT,
		.name = "link");
	refused(ESTALE, ME, OP_CREATE, .flags = OPEN_WRITE, .file = ROOT, .name = "dangling");
	refused(EOPNOTSUPP, ME, OP_SETATTR, .flags = SET_MODE, .file = link);
	refused(EINVAL, ME, OP_SETATTR, .flags = SET_SIZE, .file = link);
	refused(EPERM, ME, OP_SETXATTR, .file = link, .name = "user.a");
	must(ME, OP_SETATTR, .flags = SET_MTIME, .file = link);
	must(ME, OP_LINK, .file = link, .other_file = ROOT, .other_name = "twin");
	assert_true(S_ISLNK(status_of(EXPORT "/twin").st_mode));

	struct stat after = status_of("secret");

	assert_memory_equal(&before, &after, sizeof(after));
	assert_false(exists("new"));
}

static void directory_moved_out_of_the_export_is_stale(void **state)
{
	assert_int_equal(mkdir(EXPORT "/d", 0755) || mkdir(EXPORT "/d/e", 0755), 0);

	struct file_ref inner = user_find(ME, "d/e");

	assert_int_equal(rename(EXPORT "/d", EXPORT "-not"), 0);
	refused(ESTALE, ME, OP_CREATE, .flags = OPEN_WRITE, .file = inner, .name = "f");
	assert_false(exists(EXPORT "-not/e/f"));
	assert_int_equal(rename(EXPORT "-not", EXPORT "/back"), 0);
	must(ME, OP_GETATTR, .file = inner);
}

static void export_that_is_itself_renamed_keeps_its_directories(void **state)
{
	assert_int_equal(mkdir(EXPORT "/d", 0755), 0);

	struct file_id id = user_find(ME, "d").id;

	assert_int_equal(rename(EXPORT, "elsewhere"), 0);
	must(ME, OP_GETATTR, .file.id = id);
}

static void each_user_has_their_own_rights_and_groups(void **state)
{
	struct user *alice = rig_add_stranger(RIG, ALICE);
	struct user *bob = rig_add_stranger(RIG, BOB);
	struct user *colleague = rig_add_stranger(RIG, BOB);

	colleague->credential.groups[colleague->credential.group_count++] = ALICE;
	must(alice, OP_MAKE, .file = ROOT, .name = "home", .attr.mode = S_IFDIR | 0750);
	user_create(alice, "home/f");
	assert_int_equal(status_of(EXPORT "/home/f").st_uid, ALICE);
	refused(EACCES, bob, OP_LOOKUP, .file = ROOT, .name = "home/f");
	refused(ESTALE, bob, OP_OPEN, .flags = OPEN_READ, .file = at("home/f"));
	must(colleague, OP_OPEN, .flags = OPEN_READ, .file = at("home/f"));
	refused(EPERM, alice, OP_SETATTR, .flags = SET_UID, .file = at("home"), .attr.uid = BOB);
	refused(EPERM, alice, OP_SETXATTR, .file = at("home"), .name = "trusted.a");
}

static void only_its_owner_reopens_a_read_only_file_for_writing(void **state)
{
	struct user *alice = rig_add_stranger(RIG, ALICE);
	struct user *bob = rig_add_stranger(RIG, BOB);

	must(alice, OP_CREATE, .flags = OPEN_WRITE, .file = ROOT, .name = "f", .attr.mode = 0444);
	refused(EACCES, alice, OP_OPEN, .flags = OPEN_WRITE, .file = at("f"));
	refused(EACCES, bob, OP_OPEN, .flags = OPEN_WRITE | OPEN_AGAIN, .file = at("f"));
	must(alice, OP_OPEN, .flags = OPEN_WRITE | OPEN_AGAIN, .file = at("f"));
	assert_int_equal(status_of(EXPORT "/f").st_mode, S_IFREG | 0444);
}

static void read_only_export_changes_no_mode_for_a_reopening(void **state)
{
	struct user *alice = rig_add_stranger(RIG, ALICE);

	must(alice, OP_CREATE, .flags = OPEN_READ, .file = ROOT, .name = "f", .attr.mode = 0200);
	posix_backend_set_read_only(RIG->posix, true);
	refused(EACCES, alice, OP_OPEN, .flags = OPEN_READ | OPEN_AGAIN, .file = at("f"));
}

static void root_squash_takes_hold_of_a_session_that_is_under_way(void **state)
{
	struct user *root = rig_add_stranger(RIG, 0);

	user_create(root, "before");
	assert_int_equal(root->reply.attr.uid, 0);
	RIG->settings.root_squash = true;
	server_reconfigure(RIG->server, &RIG->settings);
	user_create(root, "after");
	assert_int_equal(root->reply.attr.uid, NOBODY);
	assert_int_equal(root->reply.attr.gid, NOBODY);
	channel_drop(root->client.channels[0]);
	refused(EACCES, root, OP_OPEN, .flags = OPEN_WRITE, .file = at("before"));
}

static void roots_group_is_squashed_for_every_user(void **state)
{
	struct user *alice = rig_add_stranger(RIG, ALICE);

	alice->credential = (struct credential){.uid = ALICE, .group_count = 1};
	RIG->settings.root_squash = true;
	server_reconfigure(RIG->server, &RIG->settings);
	assert_int_equal(mkdir(EXPORT "/wheel", 0750), 0);
	refused(EACCES, alice, OP_LOOKUP, .file = ROOT, .name = "wheel/f");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(id_follows_its_file_through_a_rename),
		rig_test(id_holds_after_a_restart_if_its_path_comes_with_it),
		rig_test(id_is_stale_once_its_inode_number_is_another_files),
		rig_test(open_file_stays_known_while_others_crowd_it_out),
		rig_test(no_path_leads_through_a_symbolic_link),
		rig_test(request_on_a_symbolic_link_never_reaches_its_target),
		rig_test(directory_moved_out_of_the_export_is_stale),
		rig_test(export_that_is_itself_renamed_keeps_its_directories),
		rig_test(each_user_has_their_own_rights_and_groups),
		rig_test(only_its_owner_reopens_a_read_only_file_for_writing),
		rig_test(read_only_export_changes_no_mode_for_a_reopening),
		rig_test(root_squash_takes_hold_of_a_session_that_is_under_way),
		rig_test(roots_group_is_squashed_for_every_user),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
