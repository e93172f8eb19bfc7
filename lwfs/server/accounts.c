#include "lwfs/server/accounts.h"

void accounts_init(struct accounts *accounts)
{
	*accounts = (struct accounts){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

static struct account_user *find_user(struct accounts *accounts, uid_t uid)
{
	struct account_user *user;

	HASH_FIND(hh, accounts->by_uid, &uid, sizeof(uid), user);
	return user;
}

static struct account *find(struct accounts *accounts, uid_t uid, const char *job,
			    struct account_name *name)
{
	struct account *account;

	*name = (struct account_name){.uid = uid};
	memcpy(name->job, job, strnlen(job, sizeof(name->job) - 1));
	HASH_FIND(hh, accounts->by_name, name, sizeof(*name), account);
	return account;
}

static bool has_room(const struct accounts *accounts, const struct account_user *user)
{
	if (!user || user->account_count < ACCOUNTS_ASSURED)
		return true;
	return user->account_count < ACCOUNTS_PER_USER &&
	       HASH_COUNT(accounts->by_name) < ACCOUNTS_MAX;
}

static struct account *add(struct accounts *accounts, const struct account_name *name)
{
	struct account *account = calloc(1, sizeof(*account));
	struct account_user *user = find_user(accounts, name->uid);

	if (account && !user && (user = calloc(1, sizeof(*user)))) {
		user->uid = name->uid;
		HASH_ADD(hh, accounts->by_uid, uid, sizeof(user->uid), user);
	}
	if (!account || !user) {
		free(account);
		return NULL;
	}
	user->account_count++;
	account->name = *name;
	account->user = user;
	HASH_ADD(hh, accounts->by_name, name, sizeof(account->name), account);
	return account;
}

struct account *account_get(struct accounts *accounts, uid_t uid, const char *job)
{
	struct account_name name;

	LOCKED(&accounts->mutex);
	struct account *account = find(accounts, uid, job, &name);
	struct account_user *user = find_user(accounts, uid);

	if (!user && HASH_COUNT(accounts->by_uid) >= ACCOUNT_USERS_MAX)
		account = find(accounts, OVERFLOW_USER, OVERFLOW_JOB, &name);
	else if (!account && !has_room(accounts, user))
		account = find(accounts, uid, OVERFLOW_JOB, &name);
	account = account ?: add(accounts, &name);
	if (account)
		account->references++;
	return account;
}

void account_hold(struct accounts *accounts, struct account *account)
{
	LOCKED(&accounts->mutex);
	account->references++;
}

void account_put(struct accounts *accounts, struct account *account)
{
	LOCKED(&accounts->mutex);
	if (--account->references)
		return;
	HASH_DEL(accounts->by_name, account);
	if (--account->user->account_count == 0) {
		HASH_DEL(accounts->by_uid, account->user);
		free(account->user);
	}
	free(account);
}

bool account_is_shared(struct accounts *accounts, const struct account *account)
{
	LOCKED(&accounts->mutex);
	return account->references > 1;
}
