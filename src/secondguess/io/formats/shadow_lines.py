"""A shadow's predictions in a server's log, which come on later lines of their own.

A row's line is written before its response is sent, and no response waits for the shadow.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator

# The last key of a row's line that the shadow is to predict, and the second of the shadow's line.
SHADOW_KEY, SHADOW_OF = "shadow key", "shadow of"
_AWAITS = re.compile(rf', "(?:new )*{SHADOW_KEY}": "(\w+)"}}\s*$')
_SHADOW = re.compile(
    rf'{{"[a-z ]+": "[^"]+", "(?:new )*{SHADOW_OF}": "(\w+)"(?=, "[a-z ]+ version")'
)
_LONGEST_ENDING = 200
# A server that was killed never writes some lines, and no more text than this waits for them.
_MOST_WAITING = 2**26


def with_shadows(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Each row's numbered line, with the shadow's fields in place of its key."""
    waiting: deque[tuple[int, str, str | None]] = deque()
    endings: dict[str, str | None] = {}
    n_characters = 0

    def is_ready(key: str | None) -> bool:
        return key not in endings or endings[key] is not None

    def release() -> tuple[int, str]:
        number, text, key = waiting.popleft()
        return number, text if key is None else text + (endings.pop(key, None) or "}")

    for number, text in lines:
        if shadow := _SHADOW.match(text):
            if shadow[1] in endings:  # Or else its row is in the file before, since rotated.
                endings[shadow[1]] = text[shadow.end() :]
        else:
            key = None
            if awaits := _AWAITS.search(text, max(len(text) - _LONGEST_ENDING, 0)):
                text, key = text[: awaits.start()], awaits[1]
                endings[key] = None
            waiting.append((number, text, key))
            n_characters += len(text)
        while waiting and (is_ready(waiting[0][2]) or n_characters > _MOST_WAITING):
            n_characters -= len(waiting[0][1])
            yield release()
    while waiting:
        yield release()
