"""Waiting for an engine's requests in asyncio, without a thread for each."""

import asyncio
import itertools
import weakref

from ._core import Doorbell, Request


class _Waiters:
    """Those of one event loop."""

    def __init__(self) -> None:
        self.bell = Doorbell()
        self.futures: dict[int, asyncio.Future[None]] = {}
        self.numbers = itertools.count()
        asyncio.get_running_loop().add_reader(self.bell.fileno(), self.wake)

    def wake(self) -> None:
        for number in self.bell.take():
            if (future := self.futures.get(number)) and not future.done():
                future.set_result(None)

    async def until_ready(self, request: Request) -> None:
        number = next(self.numbers)
        self.futures[number] = asyncio.get_running_loop().create_future()
        try:
            self.bell.watch(request, number)
            await self.futures[number]
        finally:
            del self.futures[number]


_of_loops: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Waiters] = weakref.WeakKeyDictionary()


async def next_text(request: Request) -> str:
    loop = asyncio.get_running_loop()
    if loop not in _of_loops:
        _of_loops[loop] = _Waiters()
    while True:
        await (_of_loops[loop].until_ready(request) if request.engine.has_thread else asyncio.sleep(0))
        part = request.next_part()
        if part is None:
            raise StopAsyncIteration
        if part.text:
            return part.text
