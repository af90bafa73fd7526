"""Models the files and links that unpacking a whole archive would leave. Nothing here touches the disk."""

import posixpath

from flavorman._ground.store.archives.members import Member
from flavorman._ground.store.faults import Unavailable

_MOST_LINKS_FOLLOWED = 40  # as in Linux


class Tree:
    def __init__(self) -> None:
        self.files: dict[str, int] = {}  # by real path, the number of the entry that holds the content
        self.links: dict[str, str] = {}  # by real path, the target as it was written

    def add(self, number: int, member: Member) -> str:
        """Adds an entry, and returns its real path. As with tar, it replaces any earlier entry at that path."""
        path = self._real(member.name)
        if member.kind == "folder":
            return path
        content, target = (number, None) if member.kind == "file" else (None, member.link)
        if member.kind == "hard link":
            original = self._real(posixpath.normpath(member.link))
            content, target = self.files.get(original), self.links.get(original)
        self.files.pop(path, None)
        self.links.pop(path, None)
        if content is not None:
            self.files[path] = content
        elif target is not None:
            self.links[path] = target
        return path

    def end_of(self, path: str) -> str:
        """Returns the path that results from following every link in this one, as the kernel does."""
        if not self.links:
            return path
        steps, followed = path.split("/")[::-1], 0
        here = ""
        while steps:
            step = steps.pop()
            if step == "..":
                if not here:
                    raise Unavailable(f"it is not safe: the link '{path}' points outside it")
                here = here.rpartition("/")[0]
            elif step not in ("", "."):
                beyond = f"{here}/{step}" if here else step
                if beyond not in self.links:
                    here = beyond
                    continue
                followed += 1
                if followed > _MOST_LINKS_FOLLOWED:
                    raise Unavailable(f"it is not safe: the link '{path}' leads in a circle")
                steps += self.links[beyond].split("/")[::-1]
        return here

    def _real(self, path: str) -> str:
        folder, name = posixpath.split(path)
        return posixpath.join(self.end_of(folder), name)
