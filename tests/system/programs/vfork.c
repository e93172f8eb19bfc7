/* What a vfork child does to its descriptors, in its parent's memory, does not touch the parent. */
#include "records.h"

enum {
	ROUNDS = 10
};

static void redirect_and_exec(int first, int second, uint32_t number)
{
	write_record(first, number);
	MUST(dup2(first, second) == second && close(first) == 0);
	MUST(open("/dev/null", O_WRONLY) == first);
	write_record(first, UINT32_MAX);
	MUST(close_range(3, ~0U, 0) == 0);
	execlp("true", "true", NULL);
	_exit(1);
}

static pid_t spawn(int first, int second, uint32_t number)
{
	/* NOLINTBEGIN(clang-analyzer-*vfork,clang-analyzer-unix.Vfork): shells and Python do this
	 */
	pid_t child = vfork();

	if (child == 0)
		redirect_and_exec(first, second, number);
	/* NOLINTEND(clang-analyzer-*vfork,clang-analyzer-unix.Vfork) */
	return child;
}

int main(void)
{
	int first = create_file("first"), second = create_file("second");

	for (uint32_t round = 0; round < ROUNDS; round++) {
		write_record(first, 2 * round);
		expect_success(spawn(first, second, 2 * round + 1));
		write_record(second, round);
	}
	expect_records("first", 2 * ROUNDS);
	expect_records("second", ROUNDS);
	return 0;
}
