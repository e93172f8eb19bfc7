#include "lwfs/fuse/process.h"

#include <signal.h>
#include <stdio.h>

static FILE *open_part(pid_t thread, const char *part)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/%d/%s", thread, part);
	return fopen(path, "re");
}

static const char *after(const char *line, const char *start)
{
	return strncmp(line, start, strlen(start)) == 0 ? line + strlen(start) : NULL;
}

void process_job(pid_t thread, char job[JOB_NAME_SIZE])
{
	FILE *file = open_part(thread, "environ");
	AUTO_FREE char *variable = NULL;
	size_t room = 0;

	job[0] = '\0';
	if (!file)
		return;
	while (getdelim(&variable, &room, '\0', file) > 0) {
		const char *own = after(variable, "SPILLWAY_JOB=");
		const char *name = own ?: after(variable, "SLURM_JOB_ID=");

		if (!name || !name[0])
			continue;
		snprintf(job, JOB_NAME_SIZE, "%s", name);
		if (own)
			break;
	}
	fclose(file);
}

uint64_t process_signals(pid_t thread)
{
	FILE *file = open_part(thread, "status");
	AUTO_FREE char *line = NULL;
	uint64_t pending = 0, blocked = 0;
	size_t room = 0;

	if (!file)
		return 0;
	while (getline(&line, &room, file) > 0) {
		const char *set = after(line, "SigPnd:") ?: after(line, "ShdPnd:");

		if (set)
			pending |= strtoull(set, NULL, 16);
		else if ((set = after(line, "SigBlk:")))
			blocked = strtoull(set, NULL, 16);
	}
	fclose(file);
	return pending & ~blocked;
}

bool process_would_die(pid_t thread, uint64_t signals)
{
	static const int harmless[] = {SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP,
				       SIGTTIN, SIGTTOU, SIGURG,  SIGWINCH};
	FILE *file = open_part(thread, "status");
	AUTO_FREE char *line = NULL;
	size_t room = 0;

	if (!file)
		return true;
	while (getline(&line, &room, file) > 0) {
		const char *set = after(line, "SigIgn:") ?: after(line, "SigCgt:");

		if (set)
			signals &= ~strtoull(set, NULL, 16);
	}
	fclose(file);
	for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
		signals &= ~(UINT64_C(1) << (harmless[i] - 1));
	return signals;
}

pid_t process_name(pid_t thread, char *name, size_t size)
{
	FILE *file = open_part(thread, "status");
	AUTO_FREE char *line = NULL;
	const char *found = NULL;
	size_t room = 0;

	while (file && !found && getline(&line, &room, file) > 0)
		found = after(line, "Tgid:");

	pid_t process = found ? (pid_t)strtol(found, NULL, 10) : thread;

	if (file)
		fclose(file);
	file = open_part(process, "comm");
	if (!file || !fgets(name, (int)size, file))
		name[0] = '\0';
	name[strcspn(name, "\n")] = '\0';
	if (file)
		fclose(file);
	return process;
}
