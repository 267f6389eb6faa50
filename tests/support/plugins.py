"""A plugin with `claude plugin eval` case folders, written into a project."""

SAYS_DONE = "type: regex\npattern: done"


def front(keys, body=""):
    return f"---\n{keys}\n---\n{body}\n"


class Plugin:
    def __init__(self, project, at="plugin", name="acme", skills=("tidy",), **manifest):
        self._project = project
        self._at = at
        self.root = project.root / at
        self.write(".claude-plugin/plugin.json", {"name": name, **manifest})
        for skill in skills:
            about = f"name: {skill}\ndescription: Does what {skill} says."
            self.write(f"skills/{skill}/SKILL.md", front(about, f"RULES OF {skill}"))

    def write(self, path, content, executable=False):
        content = content.encode() if isinstance(content, str) else content
        return self._project.write(f"{self._at}/{path}", content, executable)

    def case(self, name, prompt="Say it.", keys="", yaml=None, under="evals", **graders):
        """A grader is its frontmatter, or a pair of frontmatter and body."""
        folder = f"{under}/{name}"
        if prompt is not None:
            self.write(f"{folder}/prompt.md", front(keys, prompt) if keys else f"{prompt}\n")
        if yaml is not None:
            own_name = name.rpartition("/")[2]
            self.write(f"{folder}/case.yaml", f'schema_version: "1.1"\nname: {own_name}\n{yaml}\n')
        for grader, content in (graders or {"says": SAYS_DONE}).items():
            parts = content if isinstance(content, tuple) else (content,)
            self.write(f"{folder}/graders/{grader}.md", front(*parts))
        return self.root / folder
