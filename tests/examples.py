"""Follows a page of the manual from top to bottom, as a reader would, and compares what is printed with the page.

| Block | What happens |
| --- | --- |
| `toml` that begins with `# NAME.toml` | The file is written |
| `console` | Each `$` command is run. `cat` of a file that is missing writes the file |
| `python` | It is run. A `text` block straight after it is its output |
| `sql` with a `text` block straight after it | It is given to `plait query` |
| `text` that begins with `plait> ` | The prompted lines are typed into `plait shell` |

Other blocks are not run. In an output, `...` stands for any text, and times, sizes and estimates may differ.
With PLAIT_REGENERATE=1, an output that differs is written into the page, to be reviewed as a diff.
"""

import io
import os
import re
import shlex
from pathlib import Path
from urllib.parse import urlsplit

from plait.cli import main

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```\n(?:\n```text\n(?!plait> )(.*?)^```\n)?", re.MULTILINE | re.DOTALL)
# A command goes on to the next line within double quotes, or after a backslash.
_COMMAND = re.compile(r'^\$ ((?:"[^"]*"|\\\n|[^"\n])*)\n((?:(?!\$ ).*\n)*)', re.MULTILINE)
_TYPED = re.compile(r"^plait> (.*\n(?:  \.\.\.> .*\n)*)((?:(?!plait> ).*\n)*)", re.MULTILINE)
_VARYING = re.compile(r"(?<=estimated)(:| \d).*|[\d.,]+ (s|[kM]?B)\b| +$", re.MULTILINE)


class Reader:
    """`addresses` maps the manual's made-up URLs to those of test servers, with their passwords."""

    def __init__(self, monkeypatch, capsys, addresses):
        self.monkeypatch, self.capsys, self.addresses = monkeypatch, capsys, addresses
        self.names = {"__name__": "manual"}
        self.corrections = []

    def follow(self, page):
        text = page.read_text()
        for block in _BLOCK.finditer(text):
            self._follow_block(block)
        if os.environ.get("PLAIT_REGENERATE"):
            for (start, end), printed in reversed(self.corrections):
                text = text[:start] + printed + text[end:]
            page.write_text(text)
        elif self.corrections:
            (start, end), printed = self.corrections[0]
            raise AssertionError(f"{page.name} shows:\n{text[start:end]}\nBut the example prints:\n{printed}")

    def _follow_block(self, block):
        language, body, shown = block.groups()
        if language == "toml" and (name := re.match(r"# (\S+\.toml)\n", body)):
            Path(name[1]).write_text(self._on_test_servers(body))
        elif language == "console":
            for command in _COMMAND.finditer(block.string, *block.span(2)):
                self._run(shlex.split(self._on_test_servers(command[1].replace("\\\n", ""))), command[2])
                self._compare(command, 2)
        elif language == "text" and body.startswith("plait> "):
            self._type(list(_TYPED.finditer(block.string, *block.span(2))))
        elif language == "python":
            exec(self._on_test_servers(body), self.names)
            self._compare(block, 3)
        elif language == "sql" and shown is not None:
            main(["query", body])
            self._compare(block, 3)

    def _run(self, words, shown):
        match words:
            case ["cd", folder]:
                self.monkeypatch.chdir(folder)
            case ["mkdir", folder]:
                Path(folder).mkdir()
            case ["export", assignment]:
                name = assignment.partition("=")[0]
                database = name.removesuffix("_PASSWORD").lower()
                (url,) = (real for shown, real in self.addresses.items() if shown.endswith(f"/{database}"))
                self.monkeypatch.setenv(name, urlsplit(url).password)
            case ["cat", name]:
                if not (file := Path(name)).exists():
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_text(shown)
                print(file.read_text(), end="")
            case ["plait", *arguments]:
                assert (main(arguments) != 0) == ("Error: " in shown or "partial" in arguments), (
                    self.capsys.readouterr()
                )
            case _:
                raise AssertionError(f"The tests cannot run {words[0]}")

    def _type(self, entries):
        """The shell runs once, so a query that prints a marker separates the outputs of the entries."""
        script = "".join(entry[1].replace("  ...> ", "") + "SELECT 1 AS marker LIMIT 0;\n" for entry in entries)
        self.monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(self._on_test_servers(script).encode())))
        assert main(["shell"]) == 0, self.capsys.readouterr()
        *outputs, _ = self.capsys.readouterr().out.split("marker\n------\n")
        for entry, printed in zip(entries, outputs, strict=True):
            print(printed, end="")
            self._compare(entry, 2)

    def _on_test_servers(self, text):
        for shown, real in self.addresses.items():
            text = text.replace(shown, real)
        assert not re.search(r"@db\d|\.example\b", text), "An example that is run may only name test servers"
        return text

    def _compare(self, match, group):
        printed = "".join(self.capsys.readouterr()).replace(f"{Path.cwd()}/", "")
        for shown, real in self.addresses.items():
            printed = printed.replace(urlsplit(real).path[1:], urlsplit(shown).path[1:])
        if match[group] is None:
            assert printed == "", "The page must show what this example prints"
            return
        pattern = ".*".join(map(re.escape, _VARYING.sub("", match[group]).split("...")))
        if not re.fullmatch(pattern, _VARYING.sub("", printed), re.DOTALL):
            self.corrections.append((match.span(group), printed))
