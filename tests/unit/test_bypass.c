/* Messages on the control socket, and the descriptors that travel with them. */
#include <errno.h>
#include <fcntl.h>

#include "lwfs/bypass.h"
#include "tests/unit/unit.h"

/* Nothing here blocks. The pipe's write end is what gets passed. */
struct ends {
	int sender, receiver;
	int pipe_out, pipe_in;
};

static int ends_open(void **state)
{
	struct ends *ends = *state = malloc(sizeof(*ends));
	int sockets[2], pipe[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, sockets) ||
	    pipe2(pipe, O_NONBLOCK))
		return -1;
	*ends = (struct ends){sockets[0], sockets[1], pipe[0], pipe[1]};
	return 0;
}

static int ends_close(void **state)
{
	AUTO_FREE struct ends *ends = *state;

	close_at_exit(&ends->sender);
	close_at_exit(&ends->receiver);
	close_at_exit(&ends->pipe_out);
	close_at_exit(&ends->pipe_in);
	return 0;
}

#define ends_test(test) cmocka_unit_test_setup_teardown(test, ends_open, ends_close)

/* A pipe ends only when every copy of its write end is closed. */
static void assert_is_the_only_copy(struct ends *ends, int fd)
{
	char byte;

	close(take_fd(&ends->pipe_in));
	assert_int_equal(write(fd, "x", 1), 1);
	close(fd);
	assert_int_equal(read(ends->pipe_out, &byte, 1), 1);
	assert_int_equal(read(ends->pipe_out, &byte, 1), 0);
}

static void descriptor_arrives_with_its_own_message_and_closes_on_exec(void **state)
{
	struct ends *ends = *state;
	char message[4];
	int fd = 0;

	assert_int_equal(control_send(ends->sender, "one", 4, -1), 0);
	assert_int_equal(control_send(ends->sender, "two", 4, ends->pipe_in), 0);
	assert_int_equal(control_receive(ends->receiver, message, 4, &fd), 0);
	assert_string_equal(message, "one");
	assert_int_equal(fd, -1);
	assert_int_equal(control_receive(ends->receiver, message, 4, &fd), 0);
	assert_string_equal(message, "two");
	assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
	assert_is_the_only_copy(ends, fd);
}

static void message_of_another_size_is_refused_whole(void **state)
{
	struct ends *ends = *state;
	char message[4];
	int fd;

	assert_int_equal(control_send(ends->sender, "ab", 3, -1), 0);
	assert_int_equal(control_send(ends->sender, "abcd", 5, -1), 0);
	assert_int_equal(control_send(ends->sender, "xyz", 4, -1), 0);
	assert_int_equal(control_receive(ends->receiver, message, 4, &fd), -EPROTO);
	assert_int_equal(control_receive(ends->receiver, message, 4, &fd), -EPROTO);
	assert_int_equal(control_receive(ends->receiver, message, 4, &fd), 0);
	assert_string_equal(message, "xyz");
}

static void descriptor_of_a_refused_message_is_still_the_callers_to_close(void **state)
{
	struct ends *ends = *state;
	char message[4];
	int fd;

	assert_int_equal(control_send(ends->sender, "a", 2, ends->pipe_in), 0);
	assert_int_equal(control_receive(ends->receiver, message, 4, &fd), -EPROTO);
	assert_is_the_only_copy(ends, fd);
}

static void second_descriptor_is_not_leaked(void **state)
{
	struct ends *ends = *state;
	int fds[] = {ends->pipe_in, ends->pipe_in};
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(fds))];
	} passed = {.header = {CMSG_LEN(sizeof(fds)), SOL_SOCKET, SCM_RIGHTS}};
	char message[4] = "two";
	struct msghdr packet = {
		.msg_iov = &(struct iovec){message, 4},
		.msg_iovlen = 1,
		.msg_control = &passed,
		.msg_controllen = sizeof(passed),
	};
	int fd;

	memcpy(CMSG_DATA(&passed.header), fds, sizeof(fds));
	assert_int_equal(sendmsg(ends->sender, &packet, 0), 4);
	assert_int_equal(control_receive(ends->receiver, message, 4, &fd), 0);
	assert_is_the_only_copy(ends, fd);
}

static void peer_that_is_gone_gives_errors(void **state)
{
	struct ends *ends = *state;
	char message[4];
	int fd = 0;

	assert_int_equal(control_receive(ends->receiver, message, 4, &fd), -EAGAIN);
	assert_int_equal(fd, -1);
	close(take_fd(&ends->sender));
	assert_int_equal(control_receive(ends->receiver, message, 4, &fd), -ECONNRESET);
	assert_int_equal(fd, -1);
	assert_int_equal(control_send(ends->receiver, "one", 4, -1), -EPIPE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		ends_test(descriptor_arrives_with_its_own_message_and_closes_on_exec),
		ends_test(message_of_another_size_is_refused_whole),
		ends_test(descriptor_of_a_refused_message_is_still_the_callers_to_close),
		ends_test(second_descriptor_is_not_leaked),
		ends_test(peer_that_is_gone_gives_errors),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
