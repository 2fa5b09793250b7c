"""One end of a Wyoming connection, with the bounds that the library lacks."""

import asyncio
import io
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple, cast
from urllib.parse import urlsplit

from wyoming.event import Event, async_read_event, write_event

from edge_runtime.errors import EdgeVerifyError, InputError

MAX_PART_BYTES = 1 << 20  # of a message's data, and of its payload; asyncio bounds its first line
IDLE_SECONDS = 15.0
LINGER_SECONDS = 5.0
LINGER_READS = 1000


class PeerError(EdgeVerifyError):
    """A client or upstream server that breaks the protocol or a limit."""


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, uri: str) -> Address:
        with suppress(ValueError):
            parts = urlsplit(uri if "://" in uri else f"tcp://{uri}")
            if parts.scheme == "tcp" and parts.hostname and parts.port is not None:
                return cls(parts.hostname, parts.port)
        raise InputError(f"{uri!r} is no Wyoming address; write it as tcp://127.0.0.1:10300")

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"tcp://{host}:{self.port}"


class Peer:
    """Whatever goes wrong is a PeerError that begins with `name`."""

    def __init__(
        self, name: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.name, self._reader, self._writer = name, reader, writer
        # A write then ends only when the system has it all, so that closing need not wait.
        writer.transport.set_write_buffer_limits(0)

    @classmethod
    async def connect(cls, name: str, address: Address) -> Peer:
        try:
            async with asyncio.timeout(IDLE_SECONDS):
                return cls(name, *await asyncio.open_connection(*address))
        except (OSError, UnicodeError) as error:
            raise PeerError(
                f"cannot reach {name} at {address} ({str(error) or 'no answer'}); "
                "check that it is running"
            ) from error

    async def read(self, patient: bool = False) -> Event | None:
        """The next event, or None when the peer has finished. A `patient` read has no deadline."""
        with self._blamed():
            async with asyncio.timeout(None if patient else IDLE_SECONDS):
                bounded = _BoundedReader(self._reader)
                event = await async_read_event(cast(asyncio.StreamReader, bounded))
            if event is None and bounded.ended:
                return None
            if not (event and isinstance(event.type, str) and isinstance(event.data, dict)):
                raise ValueError
            return event

    async def write(self, event: Event) -> None:
        # In one piece: the library's own asynchronous writer sends three packets for each event.
        with self._blamed():
            write_event(event, message := io.BytesIO())
            self._writer.write(message.getvalue())
            is_stuck = self._writer.transport.get_write_buffer_size()
            async with asyncio.timeout(IDLE_SECONDS if is_stuck else None):
                await self._writer.drain()

    async def leave(self, last: Event | None = None) -> None:
        """Stop writing, let the peer finish, then close.

        Closing with input unread resets the connection: the peer loses `last`, and a server built
        on the wyoming library logs a traceback.
        """
        with closing(self), suppress(PeerError, OSError):
            async with asyncio.timeout(LINGER_SECONDS):
                if last:
                    await self.write(last)
                self._writer.write_eof()
                for _ in range(LINGER_READS):
                    if not await self._reader.read(1 << 16):
                        break

    def close(self) -> None:
        self._writer.transport.abort()

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError as error:
            raise PeerError(f"{self.name} was idle for {IDLE_SECONDS:g} s") from error
        except (OSError, EOFError) as error:
            raise PeerError(f"{self.name} broke the connection") from error
        except OverflowError as error:
            raise PeerError(f"{self.name} sent a message over {MAX_PART_BYTES} bytes") from error
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise PeerError(f"{self.name} does not follow the Wyoming protocol") from error


class _BoundedReader:
    """The library reads as much as a message declares, and takes a bad message for the end."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        self.ended = False

    async def readline(self) -> bytes:
        line = await self._reader.readline()
        self.ended = not line
        return line

    async def readexactly(self, count: int) -> bytes:
        if count > MAX_PART_BYTES:
            raise OverflowError
        try:
            return await self._reader.readexactly(count)
        except asyncio.IncompleteReadError as error:  # which the library would swallow
            raise ConnectionError from error
