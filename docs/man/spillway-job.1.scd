spillway-job(1)

# NAME

spillway-job - give a job a burst buffer, its input and its images

# SYNOPSIS

*spillway job* _COMMAND_ [_OPTION_...] [_JOBID_]

# DESCRIPTION

A scheduler runs these commands for each job, and so can you. Each can be run
again, also after it was killed. The hooks for Slurm are in
_/usr/share/spillway/slurm_, and _slurm.md_ in the manual sets them up.

A _JOBID_ has up to 127 letters, digits and marks from "\_.-+[]@". *setup*,
*attach* and *detach* take the servers' own user, which is usually root, or
someone who can read the cluster key. The job's user may run the others too.
Copies are always made with the rights of the job's user, and the groups that
this machine knows them to have.

# DIRECTIVES

They stand among the comments at the top of a job's script.

*#BB_LUA pool=*_POOL_ *capacity=*_SIZE_
	A private directory in HADAFS, *$HADAFS_JOB_DIR*, that holds up to _SIZE_.
	_POOL_ is *group* in [hadafs]. _SIZE_ is a whole number with a unit, from 4KiB.
	As in Slurm, G and GiB are powers of 1,024, but GB of 1,000.

*#BB_LUA stage_in source=*_GLOBAL_ *destination=*_PATH_
	Copies into the directory before the job starts.

*#BB_LUA stage_out source=*_PATH_ *destination=*_GLOBAL_
	Copies out of it after the job has ended, in whatever way.

*#BB_LUA rofs image=*_NAME_[:_VERSION_]
	Mounts an image on each node, as *$ROFS_JOB_DIR*/_NAME_ and, if that is free, in
	its usual place. With no version it is the newest at *setup*.

_GLOBAL_ is a whole path under *mount* or *export* of [lwfs]. _PATH_ is from the
job's directory. A copy is as by *rsync -aHSX*, so a source that ends in a slash
stands for what is in it, and a destination that several copies have is a
directory. Directories that lead to the destination are made, for the user alone.
A job has up to 64 copies and 16 images.

No shell reads a directive, so it has no wildcards or "~", and no variable but
*$HADAFS_JOB_DIR* at the start of a _PATH_. Quote a path that has spaces, with
either kind of quote. A word that starts with "#" begins a comment. A backslash
at the end joins the next *#BB_LUA* line.

*%j* stands for the job's id, *%u* for the user's name, *%d* for the working
directory, and *%%* for a percent sign. Slurm also has *%x* for the job's name,
and *%A* and *%a* for an array's id and index. Quote one whose value may have
spaces.

# COMMANDS

*spillway job check* _SCRIPT_
	Fails, with the line and the cause, if a directive has a mistake. It asks no
	server. A _SCRIPT_ of "-" is stdin.

*spillway job setup* _JOBID_ [*--script* _FILE_] [*--capacity* _SIZE_] [*--user* _USER_] [*--group* _GROUP_] [*--verbatim*]
	Makes the job's directory and record, and checks that the user may read its
	images. *--capacity* replaces the script's, or does without one. The user is by
	default you, and the group the user's. *--verbatim* says that the scheduler has
	replaced the symbols. It fails if the job exists with other directives. A job
	that has run starts afresh, unless it has output to stage out: that is _kept_,
	and *stage-in* leaves it alone.

*spillway job stage-in* _JOBID_
	Makes the copies in, in their order, until one fails. Once all have succeeded,
	it does nothing more.

*spillway job env* _JOBID_ [*--script* _FILE_] [*--json*]
	Prints _NAME_=_VALUE_ for each of the job's variables. With *--script* it asks
	no server.

*spillway job start* _JOBID_
	Has the job given its forwarders, as *spillway assign --auto* does, if there
	are several. If that fails it warns, and the job uses the common ones.

*spillway job attach* _JOBID_ [*--node* _NAME_]
	On each node, before the first task: says that the job is there, and mounts its
	images. _NAME_ is by default the host's. For a job that was never set up, this
	and *detach* do nothing.

*spillway job detach* _JOBID_ [*--node* _NAME_]
	On each node, after the last task: undoes that. An image stays while another
	job has it. If one is busy the command fails, and any later *detach* tries again.

*spillway job stage-out* _JOBID_ [*--wait* _TIME_]
	Waits for the job's nodes to detach, for up to 120s or _TIME_, and makes all the
	copies out. If one fails, the directory is _kept_ until a later stage-out
	succeeds. A missing source is no failure if the job has changed no file.

*spillway job teardown* _JOBID_ [*--hurry*] [*--force*] [*--or-keep*] [*--wait* _TIME_]
	Waits as *stage-out* does, ends the job's copies, and removes its directory. It
	fails if that is kept, or has output that a *stage_out* has yet to take; with
	*--or-keep* it only warns. *--hurry* gives up output, unless it is kept.
	*--force* gives up anything, and does not wait.

*spillway job sweep* *--alive* _JOBIDS_ [*--only* _PATTERN_] [*--grace* _TIME_] [*--discard-after* _TIME_] [*--local*] [*--node* _NAME_]
	Stages out and tears down every job but those in _JOBIDS_, which are between
	commas or spaces, or with "-" on stdin. It also spares those whose id does not
	match _PATTERN_, as bash would with *extglob*, and those that changed within 10m
	or the grace. It removes a kept job only after *--discard-after*. With *--local*
	it instead detaches such jobs from this node.

*spillway job list* [*--json*]
	Shows your jobs, or to an administrator all: their state, capacity, bytes in
	use, attached nodes, and progress.

*spillway job show* _JOBID_ [*--json*]
	The same for one, with its directives and why its staging failed.

*spillway job pool* [*--json*]
	Prints the pool's name, and the bytes that capacities may add up to: HADAFS's
	free room, and what the jobs hold that are not kept.

# OPTIONS

A _TIME_ is a number of seconds, or has a unit: 90s, 10m, 12h, 14d.

*-c*, *--config* _FILE_
	The config: see *spillway.conf*(5). The default is *$SPILLWAY_CONF*, else
	_/etc/spillway.conf_.

*--json*
	Prints JSON. *pool* gives _pool_ and _size_, and *list* the list _jobs_. A job has
	_id_, _user_, _uid_, _state_, _directory_, _capacity_, _used_, _nodes_, _copies_,
	_images_, _failure_, and of the present copy _bytes_ and _bytes_done_. Its state is
	*set-up*, *staging-in*, *failed*, *ready*, *running*, *staging-out*, *staged-out*,
	*kept*, *ending*, or after a setup that was cut short *incomplete*.

*-h*, *--help*, *-V*, *--version*
	Print the options, or the version.

# EXIT STATUS

0 on success, 1 on any failure, 2 on bad usage.

# EXAMPLES

A job by hand, on one node:

```
spillway job setup try --script job.sh --user me
spillway job stage-in try
spillway job start try
spillway job attach try
runuser -u me -- env SPILLWAY_JOB=try $(spillway job env try) sh job.sh
spillway job detach try
spillway job stage-out try
spillway job teardown try
```

# SEE ALSO

*spillway*(1), *hadash*(1), *rofs*(1), *sbatch*(1), *burst_buffer.conf*(5)
