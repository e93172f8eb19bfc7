#include "libio/unmounted/loans.h"

#include "libio/unmounted/tokens.h"

/* NULL if this call can't borrow. Else the caller unlocks `borrowing`. */
static struct bridge *take_lender(struct shadow *shadow)
{
	struct bridge *bridge = shadow->volume->bridge;

	if (!visit_is_ordinary(shadow->visit) || !bridge || !bridge->may_borrow ||
	    shadow->view == &shadow->passing)
		return NULL;
	return pthread_mutex_trylock(&shadow->view->borrowing) ? NULL : bridge;
}

ssize_t shadow_move_by_loan(struct shadow *shadow, void *bytes, size_t length, uint64_t offset,
			    bool writes)
{
	struct bridge *bridge =
		shadow->record->lost_lock || !shadow_is_kept(shadow) ? NULL : take_lender(shadow);

	if (!bridge)
		return -EAGAIN;

	struct bridge_waiter wait = bridge_waiter(bridge, false);
	struct loan_use use = {
		&shadow->view->loan, &bridge->client, shadow_token(shadow), writes, -1, 0};
	bool is_lent = loan_is_worthwhile(use.loan, use.token, length) &&
		       loan_enter(&use, length, &wait.waiter);

	pthread_mutex_unlock(&shadow->view->borrowing);
	if (!is_lent)
		return -EAGAIN;

	ssize_t moved = loan_transfer(&use, bytes, length, offset);

	return loan_leave(&use, &wait.waiter) && moved >= 0 ? moved : -EAGAIN;
}

void shadow_return_loan(struct shadow *shadow)
{
	struct bridge *bridge = take_lender(shadow);

	if (!bridge)
		return;

	struct bridge_waiter wait = bridge_waiter(bridge, false);

	loan_end(&shadow->view->loan, &bridge->client, &wait.waiter);
	pthread_mutex_unlock(&shadow->view->borrowing);
}

void shadow_report_loan(struct shadow *shadow)
{
	struct bridge *bridge = take_lender(shadow);

	if (!bridge)
		return;

	struct bridge_waiter wait = bridge_waiter(bridge, false);

	loan_report(&shadow->view->loan, &bridge->client, &wait.waiter);
	pthread_mutex_unlock(&shadow->view->borrowing);
}
