"""The users that tests act as. The kernel needs only their numbers, so no account is made."""
import os
from typing import NamedTuple


class User(NamedTuple):
    uid: int
    gid: int
    groups: tuple = ()

    def credentials(self):
        """The arguments that make subprocess.Popen start a program as this user."""
        if self.uid == os.geteuid():
            return {}
        return {"user": self.uid, "group": self.gid, "extra_groups": list(self.groups)}


PROJECT_GROUP = 61000

ME = User(os.geteuid(), os.getegid(), tuple(os.getgroups()))
ALICE = User(61001, 61001, (PROJECT_GROUP,))
BOB = User(61002, 61002, (PROJECT_GROUP,))
CAROL = User(61003, 61003)
# fusermount3 serves only users who have a name, so this one also starts clusters.
ORDINARY = User(65534, 65534, (PROJECT_GROUP,)) if ME.uid == 0 else ME
