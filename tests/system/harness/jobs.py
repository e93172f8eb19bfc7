"""`spillway job` on a cluster, as a scheduler would run it."""
import itertools
import json
import os
import secrets

from . import commands
from .users import ALICE, ME

_numbers = itertools.count()


class Jobs:
    def __init__(self, cluster, scratch):
        self.cluster, self.scratch = cluster, scratch

    def run(self, *words, **options):
        return self.cluster.spillway("job", *words, **options)

    def start(self, *words):
        product = self.cluster.product
        return product.start(product.spillway, "-c", self.cluster.config(), "job", *words)

    def refusal(self, *words, status=1, **options):
        ended = self.run(*words, check=False, **options)
        assert (ended.returncode, ended.stderr.count("\n")) == (status, 1), ended
        return ended.stderr

    def script(self, *directives):
        path = self.scratch / f"script-{next(_numbers)}"
        path.write_text("#!/bin/sh\n" + "".join(f"#BB_LUA {line}\n" for line in directives))
        return path

    def setup(self, *directives, capacity="16MiB", user=ALICE, job=None):
        """Gives the job's id."""
        job = job or f"j{secrets.token_hex(4)}"
        script = self.script(f"pool=default capacity={capacity}", *directives)
        self.run("setup", job, "--script", script, "--user", user.uid, "--group", user.gid)
        return job

    def show(self, job, **options):
        return json.loads(self.run("show", "--json", job, **options).stdout)

    def ids(self, **options):
        listed = json.loads(self.run("list", "--json", **options).stdout)
        return [job["id"] for job in listed["jobs"]]

    def directory(self, job, node=0):
        return self.cluster.mount(node, "hadafs") / "spillway-jobs" / job / "data"

    def home(self, user=ALICE):
        """A new directory on the global file system: as the servers see it, and as users do."""
        name = f"home-{secrets.token_hex(4)}"
        (self.cluster.export / name).mkdir(0o700)
        os.chown(self.cluster.export / name, user.uid, user.gid)
        return self.cluster.export / name, self.cluster.mount(0, "lwfs") / name

    def shell(self, job, command, user=ALICE, **options):
        return commands.run(["sh", "-ec", command], user=user, cwd=self.directory(job), **options)

    def pieces(self):
        """The files that hold content, on all servers."""
        return list((self.cluster.directory / "ssd").glob("*/data/*/*"))

    def tear_all_down(self):
        self.run("sweep", "--local", "--alive", "", "--grace", "0")
        for job in self.ids(user=ME):
            self.run("teardown", "--force", job)
