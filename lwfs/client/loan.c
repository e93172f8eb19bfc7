#include "lwfs/client/loan.h"

#include <errno.h>
#include <strings.h>
#include <sys/syscall.h>

#include "core/guest.h"
#include "core/random.h"

/* The descriptors come out of the program's own limit. */
#define LOANS_MAX 64

/* A file that takes only a few small transfers is done sooner without. */
#define WORTHY_SIZE (64 * KIB)
#define WORTHY_TRANSFERS 3

#define ALLOWANCE_FIRST MIB
#define ALLOWANCE_LARGEST (64 * MIB)
#define BLOCK (4 * KIB)

/* A killed borrower takes with it the count of what it has not reported. */
#define UNREPORTED_MAX (4 * MIB)

#define ASKING_LIMIT (500 * NS_PER_MS)

#define NEVER UINT64_MAX

static atomic_uint held;

const char *transport_wanted(void)
{
	const char *name = secure_getenv("HADAFS_TRANSPORT");

	return name && *name ? name : "auto";
}

bool loans_are_declined(void)
{
	return strcasecmp(transport_wanted(), "tcp") == 0;
}

/* The program may have closed the number, and opened something else on it. */
static bool is_still_ours(const struct loan *loan)
{
	return syscall(SYS_lseek, loan->fd, (off_t)0, SEEK_CUR) == loan->mark;
}

static void drop(struct loan *loan)
{
	if (is_still_ours(loan))
		syscall(SYS_close, loan->fd);
	held--;
	loan->mark = 0;
	loan->until = loan->allowed = loan->left = loan->quota = 0;
}

static int keep(struct loan *loan, int fd)
{
	off_t mark = (off_t)(random_id() % INT32_MAX) + 1;

	loan->fd = guest_move_aside(fd);
	if (loan->fd < 0)
		return loan->fd;
	if (syscall(SYS_lseek, loan->fd, mark, SEEK_SET) != mark) {
		syscall(SYS_close, loan->fd);
		return -ESPIPE;
	}
	loan->mark = mark;
	held++;
	return 0;
}

/* The usual route knows how to wait for a server that is away. */
static int ask(struct client *client, const struct request *request, struct reply *reply,
	       const struct waiter *waiter)
{
	struct waiter brief = *waiter;

	brief.deadline = clock_now() + ASKING_LIMIT;
	return client_call(client, request, reply, &brief);
}

static struct request report(struct loan *loan, uint32_t flags)
{
	return (struct request){
		.op = OP_BORROW,
		.flags = flags,
		.token = loan->token,
		.position = atomic_exchange(&loan->written, 0),
		.floor = atomic_exchange(&loan->read, 0),
		.epoch = loan->quota,
	};
}

void loan_end(struct loan *loan, struct client *client, struct waiter *waiter)
{
	if (!loan->mark || (client && loan->users))
		return;

	struct request request = report(loan, BORROW_RETURN);

	request.offset = loan->allowed;
	drop(loan);
	loan->users = 0;
	if (client)
		ask(client, &request, &(struct reply){0}, waiter);
}

/* A steady writer asks for twice as much each time that it runs out. */
static uint64_t allowance_to_ask(const struct loan *loan, uint64_t cost)
{
	uint64_t usual = cost > loan->left ? 2 * loan->allowed : loan->allowed;

	if (!cost && !loan->written)
		return 0;
	return max(min(max(usual, (uint64_t)ALLOWANCE_FIRST), (uint64_t)ALLOWANCE_LARGEST), cost);
}

static int renew(struct loan *loan, struct client *client, uint64_t cost, struct waiter *waiter)
{
	AUTO_CLOSE int fd = -1;
	uint64_t asked_at = clock_now(), wanted = allowance_to_ask(loan, cost);
	struct request request = report(loan, BORROW_QUOTA | (loan->mark ? 0 : BORROW_DESCRIPTOR));
	struct reply reply = {.descriptor = loan->mark ? NULL : &fd};

	request.offset = loan->allowed;
	request.length = wanted;
	loan->until = loan->allowed = loan->left = loan->quota = loan->spent = 0;

	int error = ask(client, &request, &reply, waiter);

	if (!error && !loan->mark)
		error = fd < 0 ? -EMFILE : keep(loan, take_fd(&fd));
	if (error)
		return error;
	loan->until = asked_at + LOAN_TIME;
	loan->allowed = loan->left = reply.count;
	loan->quota = reply.offset;
	return cost <= loan->left && loan->quota ? 0 : -ENOSPC;
}

void loan_report(struct loan *loan, struct client *client, struct waiter *waiter)
{
	if (loan->mark && (loan->written || loan->read) && renew(loan, client, 0, waiter))
		loan_end(loan, client, waiter);
}

bool loan_is_worthwhile(struct loan *loan, uint64_t token, size_t size)
{
	if (loan->mark)
		return true;
	if (loan->token != token)
		*loan = (struct loan){.token = token};
	loan->transfers += loan->transfers < WORTHY_TRANSFERS;
	if (loan->retry_at && (loan->retry_at == NEVER || loan->retry_at > clock_now()))
		return false;
	return (size >= WORTHY_SIZE || loan->transfers == WORTHY_TRANSFERS) && held < LOANS_MAX;
}

/* A small write to a hole takes a whole block. */
static uint64_t cost_of(const struct loan_use *use, size_t size)
{
	return use->writes ? max(size, (size_t)BLOCK) : 0;
}

bool loan_enter(struct loan_use *use, size_t size, struct waiter *waiter)
{
	struct loan *loan = use->loan;
	uint64_t cost = cost_of(use, size), now = clock_now();

	if (loan->mark && (loan->token != use->token || !is_still_ours(loan))) {
		loan_end(loan, use->client, waiter);
		return false;
	}
	if (now >= loan->until || cost > loan->left ||
	    loan->spent >= min(loan->quota, (uint64_t)UNREPORTED_MAX)) {
		int error = renew(loan, use->client, cost, waiter);

		if (error) {
			loan->retry_at = error == -EOPNOTSUPP ? NEVER : now + LOAN_TIME;
			loan_end(loan, use->client, waiter);
			return false;
		}
	}
	if (size > loan->quota - loan->spent + IO_MAX) /* the server takes it in pieces */
		return false;
	loan->spent += size;
	loan->left -= cost;
	loan->users++;
	use->fd = loan->fd;
	use->until = loan->until;
	return true;
}

ssize_t loan_transfer(const struct loan_use *use, void *bytes, size_t length, uint64_t offset)
{
	size_t done = 0;

	while (done < length) {
		long moved = syscall(use->writes ? SYS_pwrite64 : SYS_pread64, use->fd,
				     (char *)bytes + done, length - done, offset + done);

		if (moved < 0)
			return -errno;
		if (!moved && use->writes)
			return -EIO;
		if (!moved)
			break;
		done += (size_t)moved;
	}
	atomic_fetch_add_explicit(use->writes ? &use->loan->written : &use->loan->read, done,
				  memory_order_relaxed);
	return (ssize_t)done;
}

/* If the server still has the token, it has not yet taken the file's size as final. */
bool loan_leave(struct loan_use *use, struct waiter *waiter)
{
	struct request request = {.op = OP_BORROW, .token = use->token};

	use->loan->users--;
	return !use->writes || clock_now() < use->until ||
	       ask(use->client, &request, &(struct reply){0}, waiter) == 0;
}

void loan_retract(struct loan *loan, uint64_t bytes)
{
	for (uint64_t known = loan->written;
	     !atomic_compare_exchange_weak(&loan->written, &known, known - min(known, bytes));)
		;
}
