#include <errno.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "core/setup/daemon.h"
#include "tests/unit/unit.h"

static void pid_file_has_one_holder(void **state UNUSED)
{
	struct problem problem;

	write_file("pid", "a longer line than any process id\n");
	assert_int_equal(daemon_hold_pid_file("pid", NULL), 0);
	assert_int_equal(daemon_pid_file_holder("pid"), getpid());
	assert_int_equal(daemon_hold_pid_file("pid", &problem), -EBUSY);
	assert_contains(problem.text, "already running");
	assert_int_equal(daemon_pid_file_holder("pid"), getpid());
}

static void pid_file_is_free_once_its_holder_has_ended(void **state UNUSED)
{
	pid_t child = fork();
	int status;

	if (child == 0)
		_exit(-daemon_hold_pid_file("pid", NULL));
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	assert_int_equal(daemon_pid_file_holder("pid"), 0);
	assert_int_equal(daemon_hold_pid_file("pid", NULL), 0);
}

static void live_id_without_the_lock_proves_nothing(void **state UNUSED)
{
	write_file("pid", "1\n");
	assert_int_equal(daemon_pid_file_holder("pid"), 0);
	assert_int_equal(daemon_pid_file_holder("missing"), 0);
}

static void assert_notified_at(const char *name)
{
	AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	socklen_t length = offsetof(struct sockaddr_un, sun_path) + strlen(name);
	char notice[16] = "";

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", name);
	if (name[0] == '@')
		address.sun_path[0] = '\0';
	assert_int_equal(bind(listener, (struct sockaddr *)&address, length), 0);
	setenv("NOTIFY_SOCKET", name, true);
	daemon_notify("READY=1");
	recv(listener, notice, sizeof(notice) - 1, 0);
	assert_string_equal(notice, "READY=1");
}

static void notice_reaches_a_path_or_an_abstract_name(void **state UNUSED)
{
	char abstract[32];

	sprintf(abstract, "@spillway-unit-%d", getpid());
	assert_notified_at("socket");
	assert_notified_at(abstract);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(pid_file_has_one_holder),
		scratch_test(pid_file_is_free_once_its_holder_has_ended),
		scratch_test(live_id_without_the_lock_proves_nothing),
		scratch_test(notice_reaches_a_path_or_an_abstract_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
