"""MySQL's compressed protocol, which carries the bytes of the plain one in frames.

A frame has its own length in three bytes, a number, and the length of its content in three more. Then follows the
content, compressed by zlib. If the second length is 0, the content is not compressed.
"""

import socket
import zlib

_HEADER_BYTES = 7
_FRAME_BYTES = 1 << 20
_RECEIVED_BYTES = 1 << 16
_LEAST_COMPRESSED_BYTES = 200


class CompressedSocket:
    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected
        self._frames = bytearray()
        self._content = memoryview(b"")

    @property
    def has_unread(self) -> bool:
        return bool(self._frames or self._content)

    def sendall(self, command: bytes) -> None:
        """It takes a whole command, because the frames of each are numbered from 0."""
        frames = []
        for number, start in enumerate(range(0, len(command), _FRAME_BYTES)):
            body, length = command[start : start + _FRAME_BYTES], 0
            if len(body) >= _LEAST_COMPRESSED_BYTES and len(compressed := zlib.compress(body, 1)) < len(body):
                body, length = compressed, len(body)
            frames += [len(body).to_bytes(3, "little"), bytes([number % 256]), length.to_bytes(3, "little"), body]
        self._socket.sendall(b"".join(frames))

    def recv_into(self, buffer: memoryview) -> int:
        """Waits for the content of one frame at most, and returns 0 at the end of the stream."""
        while not self._content:
            if not self._open_frame():
                if not (received := self._socket.recv(_RECEIVED_BYTES)):
                    return 0
                self._frames += received
        count = min(len(buffer), len(self._content))
        buffer[:count], self._content = self._content[:count], self._content[count:]
        return count

    def _open_frame(self) -> bool:
        """Take the content of the next frame, if all of it has arrived."""
        frames = self._frames
        if len(frames) < (end := _HEADER_BYTES + int.from_bytes(frames[:3], "little")):
            return False
        content: bytes | bytearray = frames[_HEADER_BYTES:end]
        if length := int.from_bytes(frames[4:_HEADER_BYTES], "little"):
            inflater = zlib.decompressobj()
            try:
                content = inflater.decompress(content, length + 1)
            except zlib.error:
                content = b""
            if len(content) != length or not inflater.eof:
                raise ConnectionError("the server sent damaged data")
        del frames[:end]
        self._content = memoryview(content)
        return True
