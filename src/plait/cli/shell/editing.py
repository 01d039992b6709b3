"""The shell on a terminal: the prompt, its keys, and the loop that survives failures."""

import contextlib

from prompt_toolkit import PromptSession
from prompt_toolkit.application import create_app_session
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.enums import DEFAULT_BUFFER
from prompt_toolkit.filters import has_completions, has_focus, has_selection
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output

from plait.cli import signals
from plait.cli.shell import history
from plait.cli.shell.completion import Completions
from plait.cli.shell.entries import entries_of, is_complete
from plait.cli.shell.highlighting import Highlighter
from plait.cli.shell.names import Names
from plait.cli.shell.session import Quit, Session
from plait.cli.terminal import explained, reporting_warnings, tell
from plait.frontends.opm.words import words_of
from plait.wording import counted

_PROMPT, _CONTINUATION = "plait> ", "  ...> "
_MENU_LINES = 6


def interact(session: Session, *, keeps_history: bool) -> None:
    count = len(session.connection._runner.catalog.sources)
    sources = f"Plait, with {counted(count, 'source')}." if count else "Plait. Add a source with .attach NAME URL."
    tell(f"{sources} End a query with a semicolon. See .help.")
    with (
        # With the results redirected, the prompt goes to standard error.
        create_app_session(output=create_output(always_prefer_tty=True)),
        contextlib.closing(_Editor(session, keeps_history)) as editor,
        # In an interactive shell, warnings are printed but do not change the exit status.
        reporting_warnings(),
    ):
        while not signals.is_terminating():
            with contextlib.suppress(KeyboardInterrupt):
                _run(session, editor.read())
        raise KeyboardInterrupt


def _run(session: Session, text: str) -> None:
    """A failure drops the entries after it, which may depend on the one that failed."""
    try:
        for entry in entries_of(text):
            session.run(entry)
    except Quit:
        raise
    except KeyboardInterrupt:
        if not signals.is_terminating():
            tell("\nThe query was cancelled.")
    except Exception as error:
        tell(f"Error: {explained(error)}")


class _Editor:
    def __init__(self, session: Session, keeps_history: bool) -> None:
        self._names = Names(session.connection._runner, self._names_arrived)
        self._completions = Completions(self._names)
        self._prompt = PromptSession[str](
            [("bold", _PROMPT)],
            multiline=True,
            prompt_continuation=lambda _width, _line, wraps: "" if wraps else _CONTINUATION,
            lexer=Highlighter(),
            completer=self._completions,
            reserve_space_for_menu=_MENU_LINES,
            history=history.open_history() if keeps_history else InMemoryHistory(),
            key_bindings=_keys(),
            enable_open_in_editor=True,
            tempfile_suffix=".sql",
            enable_suspend=True,
            include_default_pygments_style=False,
        )

    def read(self) -> str:
        self._completions.last = None
        try:
            return self._prompt.prompt()
        except EOFError:
            raise Quit from None

    def close(self) -> None:
        self._names.close()

    def _names_arrived(self) -> None:
        if (loop := self._prompt.app.loop) is not None:
            # The prompt may end at any moment, and its loop with it.
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(self._complete_again, context=self._prompt.app.context)

    def _complete_again(self) -> None:
        """Refreshes the completions, unless the user has typed more or is choosing from the menu."""
        buffer, last = self._prompt.default_buffer, self._completions.last
        is_choosing = buffer.complete_state is not None and buffer.complete_state.complete_index is not None
        if last is not None and last[0] == buffer.document and not is_choosing and not self._prompt.app.is_done:
            buffer.complete_state = None
            buffer.start_completion(insert_common_part=last[1].completion_requested, complete_event=last[1])


def _keys() -> KeyBindings:
    keys, is_editing = KeyBindings(), has_focus(DEFAULT_BUFFER) & ~has_selection

    @keys.add("enter", filter=is_editing)
    def _(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state is not None and buffer.complete_state.current_completion is not None:
            buffer.complete_state = None
        elif is_complete(buffer.text):
            buffer.validate_and_handle()
        else:
            # Copying the margin would change a text that is pasted, or that spans lines.
            buffer.newline(copy_margin=False)

    @keys.add("tab", filter=is_editing & ~has_completions)
    def _(event: KeyPressEvent) -> None:
        """Completion in the background would lose a Tab that comes in one burst with other keys."""
        buffer, request = event.current_buffer, CompleteEvent(completion_requested=True)
        if any(word.kind == "open" and word.text[0] == "'" for word in words_of(buffer.document.text_before_cursor)):
            # Some terminals paste by typing, and a text must keep its tabs.
            buffer.insert_text("\t")
            return
        match list(buffer.completer.get_completions(buffer.document, request)):
            case [only]:
                buffer.apply_completion(only)
            case _:
                buffer.start_completion(insert_common_part=True)

    return keys
